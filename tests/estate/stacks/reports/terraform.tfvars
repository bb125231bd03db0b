bucket = "acme-tfstate"
