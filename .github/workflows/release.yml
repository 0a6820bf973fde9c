# A tag such as v1.2.3 becomes a draft release with a binary for each platform.
name: Release

on:
  push:
    tags: [v*]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-latest, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo build --release --locked
      - name: Check that the tag is the version
        run: test "$(target/release/bqpolicy --version)" = "bqpolicy ${GITHUB_REF_NAME#v}"
      - run: tar -czf "bqpolicy-$GITHUB_REF_NAME-$TARGET.tar.gz" LICENSE README.md -C target/release bqpolicy
        env:
          TARGET: ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: bqpolicy-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes --verify-tag ./*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
