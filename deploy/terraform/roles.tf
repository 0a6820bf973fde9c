# Three roles in each governed project: two for service accounts, and migrate for people.

locals {
  permissions = jsondecode(file("${path.module}/roles.json"))
  projects    = coalesce(var.governed_projects, [var.project])
  accounts    = toset(["read", "apply"])
}

resource "google_project_iam_custom_role" "this" {
  for_each = { for pair in setproduct(local.projects, keys(local.permissions)) : join("/", pair) => pair }

  project     = each.value[0]
  role_id     = "bqpolicy_${each.value[1]}"
  title       = "bqpolicy ${each.value[1]}"
  permissions = local.permissions[each.value[1]]
}

resource "google_service_account" "this" {
  for_each = local.accounts

  project      = var.project
  account_id   = "bqpolicy-${each.key}"
  display_name = "bqpolicy ${each.key}"
}

resource "google_project_iam_member" "account" {
  for_each = { for pair in setproduct(local.projects, local.accounts) : join("/", pair) => pair }

  project = each.value[0]
  role    = google_project_iam_custom_role.this[each.key].name
  member  = google_service_account.this[each.value[1]].member
}

resource "google_project_iam_member" "migrator" {
  for_each = { for pair in setproduct(local.projects, var.migrators) : join("/", pair) => pair }

  project = each.value[0]
  role    = google_project_iam_custom_role.this["${each.value[0]}/migrate"].name
  member  = each.value[1]
}
