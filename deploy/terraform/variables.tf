variable "project" {
  description = "The project that holds the service accounts, the identity pool and the drift job."
  type        = string
}

variable "governed_projects" {
  description = "The projects whose tables the policies name. The default is `project` alone."
  type        = set(string)
  default     = null
}

variable "github" {
  description = "Lets this repository's workflows sign in. The ID, unlike the name, never passes to another owner."
  type        = object({ repository_id = number, branch = optional(string, "main") })
  default     = null
}

variable "gitlab" {
  description = "Lets this project's pipelines sign in."
  type = object({
    project_id = number
    branch     = optional(string, "main")
    url        = optional(string, "https://gitlab.com")
  })
  default = null
}

variable "gke_role" {
  description = "The account, read or apply, that the pods of deploy/kubernetes act as, from any GKE cluster of `project`."
  type        = string
  default     = null

  validation {
    condition     = contains(["read", "apply"], coalesce(var.gke_role, "read"))
    error_message = "gke_role is read or apply."
  }
}

variable "migrators" {
  description = "Who may run migrations, such as group:data-platform@example.com. This role can read and delete rows."
  type        = set(string)
  default     = []
}

variable "drift_job" {
  description = "Runs `bqpolicy drift` on Cloud Run. `webhook_secret` is the ID of a Secret Manager secret in `project`."
  type = object({
    image          = string
    region         = string
    schedule       = optional(string, "17 6 * * *")
    webhook_secret = optional(string)
  })
  default = null
}
