output "name" {
  value = "acme.example"
}

output "ttl" {
  value = 300
}
