apiVersion: v2
name: outcrop
description: Shares Terraform and OpenTofu outputs between stacks without sharing the state
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
