# .github/workflows/terraform.yml of acme/network, a stack such as examples/network.
name: Terraform

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  id-token: write

concurrency: terraform-${{ github.ref }}

env:
  OUTCROP_URL: https://outcrop.acme.example
  TF_INPUT: "0"

jobs:
  terraform:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_version: 1.15.5
          terraform_wrapper: false
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          # A pull request gets a role that can only plan.
          role-to-assume: arn:aws:iam::123456789012:role/network-${{ github.event_name == 'push' && 'apply' || 'plan' }}
          aws-region: eu-central-1
      - name: Install Outcrop
        # Outcrop's repository, or your copy of it. The tag is the version that is installed.
        uses: acme/outcrop@v0.2.0
      - name: Plan
        run: |
          terraform init
          terraform plan -lock-timeout=10m -out=tfplan
      # Fails if the change would break a consumer. The run's summary says which.
      - name: Impact
        if: github.event_name == 'pull_request'
        run: |
          terraform show -json tfplan |
            outcrop exec -- outcrop impact network-prod - --markdown >> "$GITHUB_STEP_SUMMARY"
      # Has the stacks below plan with this change, and fails if one of those plans does.
      - name: Preview
        if: github.event_name == 'pull_request'
        run: |
          id=$(terraform show -json tfplan | outcrop exec -- outcrop preview network-prod -)
          outcrop exec -- outcrop impact --preview "$id" --wait --timeout 4m --markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Apply
        if: github.event_name == 'push'
        run: terraform apply -lock-timeout=10m tfplan
      # Fails if Outcrop holds the new state back or a mirror is failing, so the author hears of it.
      - name: Publish
        if: github.event_name == 'push'
        # The token lasts about five minutes.
        run: outcrop exec -- outcrop refresh network-prod --wait --timeout 4m
