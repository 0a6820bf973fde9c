name: bqpolicy
description: Plan, apply or check BigQuery table policies, signing in to Google Cloud without a key

inputs:
  command:
    description: plan, apply or drift
    required: true
  workload-identity-provider:
    description: The provider's full name. Leave it empty if an earlier step has signed in
  service-account:
    description: The service account to act as
  policies:
    description: The folder that holds the whole policy set
    default: policies
  allow:
    description: Consents for plan and apply, separated by commas, such as deletes-data=logs.requests
  args:
    description: More arguments, one a line. No shell reads them
  comment:
    description: Whether a plan keeps one comment on its pull request up to date
    default: "true"
  webhook:
    description: The URL that drift reports to. Pass it from a secret
  github-token:
    description: The token that comments
    default: ${{ github.token }}

outputs:
  exit-code:
    description: 0 when nothing differs, 2 when differences remain, 1 on an error
    value: ${{ steps.run.outputs.exit-code }}
  report:
    description: The path of the Markdown report
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: '"$GITHUB_ACTION_PATH/install.sh" key'

    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/bqpolicy
        key: ${{ steps.source.outputs.key }}

    - shell: bash
      run: '"$GITHUB_ACTION_PATH/install.sh" build'

    # Saved now, not after the job, because a job that finds drift fails.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/bqpolicy
        key: ${{ steps.source.outputs.key }}

    - if: inputs.workload-identity-provider != ''
      uses: google-github-actions/auth@v3
      with:
        workload_identity_provider: ${{ inputs.workload-identity-provider }}
        service_account: ${{ inputs.service-account }}

    - id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run.sh"'
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_POLICIES: ${{ inputs.policies }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_ARGS: ${{ inputs.args }}
        PULL_REQUEST: ${{ inputs.comment == 'true' && github.event.pull_request.number || '' }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        BQPOLICY_WEBHOOK: ${{ inputs.webhook }}
