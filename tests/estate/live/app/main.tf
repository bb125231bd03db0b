variable "place" {}

output "place" {
  value = var.place
}

output "own_secret" {
  value     = "known-to-app"
  sensitive = true
}
