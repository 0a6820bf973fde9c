# Plan on merge requests, apply on the default branch, drift on a schedule; all without a key.
# It needs these CI/CD variables:
#   BQPOLICY_IMAGE              your build of deploy/Dockerfile with --target ci
#   BQPOLICY_IDENTITY_PROVIDER, BQPOLICY_READ_ACCOUNT, BQPOLICY_APPLY_ACCOUNT   outputs of deploy/terraform
#   BQPOLICY_WEBHOOK            optional, masked
# To consent to a hazard, run a pipeline by hand with BQPOLICY_ALLOW, such as deletes-data=logs.requests.

.bqpolicy:
  image: $BQPOLICY_IMAGE
  id_tokens:
    BQPOLICY_ID_TOKEN:
      aud: https://iam.googleapis.com/$BQPOLICY_IDENTITY_PROVIDER
  variables:
    BQPOLICY_ACCOUNT: $BQPOLICY_READ_ACCOUNT
  before_script:
    - |
      secrets=$(mktemp -d)
      printf %s "$BQPOLICY_ID_TOKEN" >"$secrets/token"
      export GOOGLE_APPLICATION_CREDENTIALS="$secrets/credentials.json"
      cat >"$GOOGLE_APPLICATION_CREDENTIALS" <<JSON
      {
        "type": "external_account",
        "audience": "//iam.googleapis.com/$BQPOLICY_IDENTITY_PROVIDER",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "service_account_impersonation_url": "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/$BQPOLICY_ACCOUNT:generateAccessToken",
        "credential_source": {"file": "$secrets/token"}
      }
      JSON

bqpolicy-plan:
  extends: .bqpolicy
  stage: test
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: [policies/**/*]
  script:
    - bqpolicy plan --format markdown >plan.md
  artifacts:
    when: always
    expose_as: bqpolicy plan
    paths: [plan.md]

# Turn on "Prevent outdated deployment jobs" and turn off its rollback retries, so that an old
# commit's shorter expiration cannot come back. That setting acts on jobs with an environment.
bqpolicy-apply:
  extends: .bqpolicy
  stage: deploy
  resource_group: bqpolicy
  environment: bigquery
  variables:
    BQPOLICY_ACCOUNT: $BQPOLICY_APPLY_ACCOUNT
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "web"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "push"
      changes: [policies/**/*]
  script:
    - bqpolicy apply --auto-approve ${BQPOLICY_ALLOW:+"--allow=$BQPOLICY_ALLOW"}
  allow_failure:
    exit_codes: [2]

bqpolicy-drift:
  extends: .bqpolicy
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - bqpolicy drift
