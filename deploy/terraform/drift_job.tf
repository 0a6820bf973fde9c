# A scheduled `bqpolicy drift` on Cloud Run, with the read role, on a copy of the policies in a bucket.

locals {
  drift_jobs      = var.drift_job == null ? 0 : 1
  webhook_secrets = toset(compact([try(var.drift_job.webhook_secret, null)]))
}

resource "google_storage_bucket" "policies" {
  count = local.drift_jobs

  project                     = var.project
  name                        = "${var.project}-bqpolicy"
  location                    = var.drift_job.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
}

resource "google_storage_bucket_iam_member" "policies" {
  for_each = var.drift_job == null ? {} : { read = "roles/storage.objectViewer", apply = "roles/storage.objectUser" }

  bucket = google_storage_bucket.policies[0].name
  role   = each.value
  member = google_service_account.this[each.key].member
}

resource "google_secret_manager_secret_iam_member" "webhook" {
  for_each = local.webhook_secrets

  project   = var.project
  secret_id = each.key
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.this["read"].member
}

resource "google_cloud_run_v2_job" "drift" {
  count = local.drift_jobs

  project             = var.project
  name                = "bqpolicy-drift"
  location            = var.drift_job.region
  deletion_protection = false

  template {
    template {
      service_account = google_service_account.this["read"].email
      timeout         = "1800s"
      # Drift fails the execution, and another try would only repeat the alert.
      max_retries = 0

      containers {
        image = var.drift_job.image
        args  = ["drift", "--policies=/policies"]

        dynamic "env" {
          for_each = local.webhook_secrets
          content {
            name = "BQPOLICY_WEBHOOK"
            value_source {
              secret_key_ref {
                secret  = env.key
                version = "latest"
              }
            }
          }
        }

        volume_mounts {
          name       = "policies"
          mount_path = "/policies"
        }
      }

      volumes {
        name = "policies"
        gcs {
          bucket    = google_storage_bucket.policies[0].name
          read_only = true
        }
      }
    }
  }

  depends_on = [google_secret_manager_secret_iam_member.webhook, google_storage_bucket_iam_member.policies]
}

resource "google_cloud_run_v2_job_iam_member" "scheduler" {
  count = local.drift_jobs

  project  = var.project
  location = var.drift_job.region
  name     = google_cloud_run_v2_job.drift[0].name
  role     = "roles/run.invoker"
  member   = google_service_account.this["read"].member
}

resource "google_cloud_scheduler_job" "drift" {
  count = local.drift_jobs

  project  = var.project
  name     = "bqpolicy-drift"
  region   = var.drift_job.region
  schedule = var.drift_job.schedule

  http_target {
    http_method = "POST"
    uri         = "https://run.googleapis.com/v2/${google_cloud_run_v2_job.drift[0].id}:run"

    oauth_token {
      service_account_email = google_service_account.this["read"].email
    }
  }
}
