include "root" {
  path = find_in_parent_folders("root.hcl")
}

inputs = {
  id = get_env("VPC_ID", "vpc-1")
}
