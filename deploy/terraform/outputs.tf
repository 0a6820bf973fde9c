output "ci_variables" {
  description = "The variables to set in the repository, under `github` or `gitlab`. None is a secret."
  value = {
    for host, provider in google_iam_workload_identity_pool_provider.ci : host => {
      BQPOLICY_IDENTITY_PROVIDER = provider.name
      BQPOLICY_READ_ACCOUNT      = google_service_account.this["read"].email
      BQPOLICY_APPLY_ACCOUNT     = google_service_account.this["apply"].email
    }
  }
}

output "accounts" {
  description = "The addresses of the read and apply service accounts."
  value       = { for role, account in google_service_account.this : role => account.email }
}

output "policy_bucket" {
  description = "Where the drift job reads its policies."
  value       = one(google_storage_bucket.policies[*].url)
}
