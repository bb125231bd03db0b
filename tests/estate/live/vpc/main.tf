variable "id" {}

output "id" {
  value = var.id
}

output "key" {
  value     = "canary-Ux74hGb2-vpn"
  sensitive = true
}
