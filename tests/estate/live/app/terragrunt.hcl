include "root" {
  path = find_in_parent_folders("root.hcl")
}

dependency "vpc" {
  config_path  = "../vpc"
  mock_outputs = { id = "mock-vpc" }
}

dependency "zone" {
  config_path  = "../zone"
  mock_outputs = { name = "mock-zone" }
}

inputs = {
  place = "${dependency.vpc.outputs.id}.${dependency.zone.outputs.name}/${try(dependency.zone.outputs.ttl, 0)}"
}
