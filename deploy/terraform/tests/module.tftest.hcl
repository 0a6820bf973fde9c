mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      name   = "projects/acme-prod/serviceAccounts/bqpolicy@acme-prod.iam.gserviceaccount.com"
      member = "serviceAccount:bqpolicy@acme-prod.iam.gserviceaccount.com"
    }
  }
  mock_resource "google_iam_workload_identity_pool" {
    defaults = { name = "projects/1/locations/global/workloadIdentityPools/bqpolicy" }
  }
}

variables {
  project = "acme-prod"
}

run "by_default_nobody_can_sign_in" {
  assert {
    condition     = length(google_project_iam_custom_role.this) == 3
    error_message = "A project has three roles."
  }
  assert {
    condition     = length(google_service_account_iam_member.ci) + length(google_service_account_iam_member.gke) + length(google_project_iam_member.migrator) == 0
    error_message = "Access is given only on request."
  }
}

run "only_the_main_branch_applies_and_the_drift_job_only_reads" {
  variables {
    governed_projects = ["acme-prod", "acme-logs"]
    github            = { repository_id = 1234567890 }
    gitlab            = { project_id = 7, branch = "trunk" }
    gke_role          = "read"
    migrators         = ["group:data@example.com"]
    drift_job         = { image = "registry.example.com/bqpolicy", region = "us-central1", webhook_secret = "alerts" }
  }

  assert {
    condition     = google_iam_workload_identity_pool_provider.ci["github"].attribute_condition == "assertion.repository_id == '1234567890'"
    error_message = "Other repositories must not sign in."
  }
  assert {
    condition     = google_iam_workload_identity_pool_provider.ci["github"].attribute_mapping["attribute.role"] == "(assertion.ref == \"refs/heads/main\" && assertion.event_name in ['push', 'workflow_dispatch']) ? 'apply' : 'read'"
    error_message = "A pull request must not get the apply role."
  }
  assert {
    condition     = endswith(google_service_account_iam_member.ci["apply"].member, "/bqpolicy/attribute.role/apply")
    error_message = "The apply account must ask for the apply role."
  }
  assert {
    condition     = google_cloud_run_v2_job.drift[0].template[0].template[0].service_account == google_service_account.this["read"].email
    error_message = "The drift job acts as the read account."
  }
  assert {
    condition     = length(google_project_iam_member.account) == 4 && length(google_project_iam_member.migrator) == 2
    error_message = "Each governed project gets each grant."
  }
}
