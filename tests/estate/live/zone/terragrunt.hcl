generate "backend" {
  path      = "backend.tf"
  if_exists = "overwrite"
  contents  = <<-END
    terraform {
      backend "s3" {
        bucket                      = "acme-tfstate"
        key                         = "live/zone/terraform.tfstate"
        region                      = "eu-central-1"
        endpoints                   = { s3 = "${get_env("S3_OF_zone")}" }
        use_path_style              = true
        skip_credentials_validation = true
        skip_requesting_account_id  = true
      }
    }
  END
}
