# Applies the main branch, one run at a time. Run it by hand to consent to a hazard.
name: bqpolicy apply

on:
  push:
    branches: [main]
    paths: [policies/**]
  workflow_dispatch:
    inputs:
      allow:
        description: Consents, separated by commas, such as deletes-data=logs.requests
        type: string

permissions:
  contents: read
  id-token: write

concurrency:
  group: bqpolicy-apply
  cancel-in-progress: false

jobs:
  apply:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      # A merge applies the branch's tip, so that rerunning an old job cannot bring back an old, shorter expiration.
      - uses: actions/checkout@v6
        with:
          ref: main
          persist-credentials: false
      - name: Refuse consent that was given for another commit
        if: inputs.allow != ''
        run: |
          if [[ $(git rev-parse HEAD) != "$GITHUB_SHA" ]]; then
            echo "::error::main has moved since this run was started. Review it and start a new run."
            exit 1
          fi
      - uses: ./tools/bqpolicy/deploy/github/action
        with:
          command: apply
          allow: ${{ inputs.allow }}
          workload-identity-provider: ${{ vars.BQPOLICY_IDENTITY_PROVIDER }}
          service-account: ${{ vars.BQPOLICY_APPLY_ACCOUNT }}
