name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --component clippy,rustfmt --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: docker build --file deploy/Dockerfile --tag bqpolicy . && docker run --rm bqpolicy --version
      - run: docker build --file deploy/Dockerfile --tag bqpolicy-ci --target ci . && docker run --rm bqpolicy-ci bqpolicy --version
