# Plans each pull request with the read-only identity, and keeps one comment on it up to date.
name: bqpolicy plan

on:
  pull_request:
    paths: [policies/**]

permissions:
  contents: read
  id-token: write
  pull-requests: write

concurrency:
  group: bqpolicy-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    # GitHub gives a fork's pull request no identity token.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./tools/bqpolicy/deploy/github/action
        with:
          command: plan
          workload-identity-provider: ${{ vars.BQPOLICY_IDENTITY_PROVIDER }}
          service-account: ${{ vars.BQPOLICY_READ_ACCOUNT }}
