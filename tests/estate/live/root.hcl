remote_state {
  backend = "s3"
  generate = {
    path      = "backend.tf"
    if_exists = "overwrite"
  }
  config = {
    bucket                      = "acme-tfstate"
    key                         = "live/${path_relative_to_include()}/terraform.tfstate"
    region                      = "eu-central-1"
    endpoints                   = { s3 = get_env("S3_OF_${path_relative_to_include()}") }
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
