# Fails, and tells the webhook if there is one, when live tables differ from the main branch.
name: bqpolicy drift

on:
  schedule:
    - cron: 17 6 * * *
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./tools/bqpolicy/deploy/github/action
        with:
          command: drift
          webhook: ${{ secrets.BQPOLICY_WEBHOOK }}
          workload-identity-provider: ${{ vars.BQPOLICY_IDENTITY_PROVIDER }}
          service-account: ${{ vars.BQPOLICY_READ_ACCOUNT }}
