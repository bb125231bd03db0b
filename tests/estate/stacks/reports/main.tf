terraform {
  backend "s3" {
    key    = "reports/terraform.tfstate"
    region = "eu-central-1"
  }
}

variable "bucket" {
  type = string
}

variable "workspace_prefix" {
  type    = string
  default = null
}

variable "with_dns" {
  default = true
}

locals {
  access = {
    bucket     = var.bucket
    region     = "eu-central-1"
    access_key = "canary-access-key"
    secret_key = "canary-Pw38kTe1-secret-key"
  }
  dns = merge(local.access, { key = "dns/terraform.tfstate" })

  tags   = { Team = "finance", Team = "reports" }
  script = <<END
END IF
END
}

data "terraform_remote_state" "network" {
  backend   = "s3"
  workspace = terraform.workspace
  config = {
    bucket               = var.bucket
    key                  = "network/terraform.tfstate"
    region               = "eu-central-1"
    workspace_key_prefix = var.workspace_prefix
    profile              = null
  }
}

data "terraform_remote_state" "each" {
  for_each = { default = "a", prod = "b" }

  backend   = "s3"
  workspace = each.key
  config    = merge(local.access, { key = "network/terraform.tfstate" })
}

data "terraform_remote_state" "dns" {
  count   = var.with_dns ? 1 : 0
  backend = "s3"
  config  = local.dns
}

data "terraform_remote_state" "forgotten" {
  backend = "s3"
  config  = merge(local.access, { key = "database/terraform.tfstate" })
}

resource "terraform_data" "report" {
  input = {
    vpc    = data.terraform_remote_state.network.outputs.vpc_id
    vpcs   = { for name, state in data.terraform_remote_state.each : name => state.outputs.vpc_id }
    zone   = try(data.terraform_remote_state.dns[0].outputs.zone_id, "none")
    domain = data.terraform_remote_state.generated.outputs.domain
    tags   = local.tags
    script = local.script
  }
}
