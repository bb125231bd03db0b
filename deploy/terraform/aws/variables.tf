variable "documents" {
  description = "What `outcrop policy iam --json` printed. The documents for this account are applied."
  type        = string

  validation {
    condition     = can(keys(jsondecode(var.documents).documents))
    error_message = "Give the text that `outcrop policy iam --json` prints, as in file(\"iam.json\")."
  }
}

variable "name" {
  description = "Names the server's role and the queue, and begins the names of the policies."
  type        = string
  default     = "outcrop"

  validation {
    condition     = can(regex("^[\\w-]{1,64}$", var.name))
    error_message = "Use up to 64 letters, digits, _ and -."
  }
}

variable "service_account" {
  description = "Creates the server's role, for this Kubernetes service account and its cluster's OIDC provider."
  type        = object({ oidc_provider_arn = string, namespace = string, name = string })
  default     = null

  validation {
    condition     = var.service_account == null || can(regex("^arn:.*:oidc-provider/.", var.service_account.oidc_provider_arn))
    error_message = "oidc_provider_arn must be the ARN of an IAM OIDC provider, not its URL."
  }
}

variable "trust_policy" {
  description = "Creates the server's role with this trust policy, for a server that runs elsewhere, such as on ECS."
  type        = string
  default     = null

  validation {
    condition     = var.trust_policy == null || var.service_account == null
    error_message = "Set only one of service_account and trust_policy."
  }
}

variable "existing_roles" {
  description = "The ARNs of roles in `assume_role` that you keep yourself. They get their permissions, but no trust policy."
  type        = set(string)
  default     = []
}

variable "permissions_boundary" {
  description = "The ARN of a permissions boundary for every role that is created."
  type        = string
  default     = null
}

variable "event_buckets" {
  description = "The state buckets of this account and region that may notify the queue. With none, there is no queue."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for bucket in var.event_buckets : can(regex("^[\\w.-]+$", bucket))])
    error_message = "Give the names of buckets, not ARNs or patterns."
  }
}

variable "replace_bucket_notifications" {
  description = "Whether to point those buckets at the queue. A bucket has one set of notifications, so this removes any others."
  type        = bool
  default     = false

  validation {
    condition     = !var.replace_bucket_notifications || length(var.event_buckets) > 0
    error_message = "Name the buckets in event_buckets."
  }
}

variable "pod_identity" {
  description = "Create the server's role for EKS Pod Identity, in place of `service_account` or `trust_policy`."
  type        = bool
  default     = false
}
