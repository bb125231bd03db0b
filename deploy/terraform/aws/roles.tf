data "aws_iam_policy_document" "service_account" {
  count = var.service_account == null ? 0 : 1

  statement {
    actions = ["sts:AssumeRoleWithWebIdentity"]

    principals {
      type        = "Federated"
      identifiers = [var.service_account.oidc_provider_arn]
    }

    dynamic "condition" {
      for_each = {
        aud = "sts.amazonaws.com"
        sub = "system:serviceaccount:${var.service_account.namespace}:${var.service_account.name}"
      }
      content {
        test     = "StringEquals"
        variable = "${split(":oidc-provider/", var.service_account.oidc_provider_arn)[1]}:${condition.key}"
        values   = [condition.value]
      }
    }
  }
}

data "aws_iam_policy_document" "pod_identity" {
  count = var.pod_identity ? 1 : 0

  statement {
    actions = ["sts:AssumeRole", "sts:TagSession"]

    principals {
      type        = "Service"
      identifiers = ["pods.eks.amazonaws.com"]
    }
  }
}

resource "aws_iam_role" "server" {
  count = var.service_account == null && var.trust_policy == null && !var.pod_identity ? 0 : 1

  name                 = var.name
  description          = "Outcrop. It reads whole states, secrets included."
  assume_role_policy   = coalesce(var.trust_policy, one(data.aws_iam_policy_document.service_account[*].json), one(data.aws_iam_policy_document.pod_identity[*].json))
  permissions_boundary = var.permissions_boundary

  lifecycle {
    precondition {
      condition     = contains([for it in local.permissions : it.attach_to], "${local.role_prefix}${var.name}")
      error_message = "No document is for this role. Make them with --principal ${local.role_prefix}${var.name}"
    }
  }
}

# The roles that sources, mirrors and queues name in `assume_role`.
resource "aws_iam_role" "assumed" {
  for_each = local.trust

  name                 = basename(each.value.attach_to)
  path                 = regex(":role(/|/.*/)[^/]+$", each.value.attach_to)[0]
  assume_role_policy   = jsonencode(each.value.policy)
  permissions_boundary = var.permissions_boundary

  # IAM refuses to trust a role that does not exist yet.
  depends_on = [aws_iam_role.server]
}
