# Keyless sign-in. Any job of the repository may read; only a push to its main branch, or a run started
# by hand there, may apply. The event matters too: pull_request_target also runs under the main branch's name.

locals {
  issuers = merge(
    var.github == null ? {} : { github = {
      uri     = "https://token.actions.githubusercontent.com"
      ours    = "assertion.repository_id == '${var.github.repository_id}'"
      applies = "assertion.ref == ${jsonencode("refs/heads/${var.github.branch}")} && assertion.event_name in ['push', 'workflow_dispatch']"
    } },
    var.gitlab == null ? {} : { gitlab = {
      uri     = var.gitlab.url
      ours    = "assertion.project_id == '${var.gitlab.project_id}'"
      applies = "assertion.ref_path == ${jsonencode("refs/heads/${var.gitlab.branch}")} && assertion.pipeline_source in ['push', 'web']"
    } },
  )
  principals = length(local.issuers) == 0 ? {} : { read = "*", apply = "attribute.role/apply" }
}

resource "google_iam_workload_identity_pool" "ci" {
  count = length(local.issuers) == 0 ? 0 : 1

  project                   = var.project
  workload_identity_pool_id = "bqpolicy"
}

resource "google_iam_workload_identity_pool_provider" "ci" {
  for_each = local.issuers

  project                            = var.project
  workload_identity_pool_id          = google_iam_workload_identity_pool.ci[0].workload_identity_pool_id
  workload_identity_pool_provider_id = each.key
  attribute_condition                = each.value.ours
  attribute_mapping = {
    "google.subject" = "assertion.sub"
    "attribute.role" = "(${each.value.applies}) ? 'apply' : 'read'"
  }

  oidc {
    issuer_uri = each.value.uri
  }
}

resource "google_service_account_iam_member" "ci" {
  for_each = local.principals

  service_account_id = google_service_account.this[each.key].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "principalSet://iam.googleapis.com/${google_iam_workload_identity_pool.ci[0].name}/${each.value}"
}

resource "google_service_account_iam_member" "gke" {
  count = var.gke_role == null ? 0 : 1

  service_account_id = google_service_account.this[var.gke_role].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "serviceAccount:${var.project}.svc.id.goog[bqpolicy/bqpolicy]"
}
