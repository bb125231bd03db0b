# .github/workflows/terraform.yml of acme/payments, a stack with examples/consumer/remote_state.tf.
name: Terraform

on:
  push:
    branches: [main]
  pull_request:
  # Outcrop's `github` trigger. It gives a plan; to apply that change, run the workflow by hand.
  repository_dispatch:
    types: [outcrop]
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

# By event too: a group keeps one waiting run, and a plan must not push out a waiting apply.
concurrency: terraform-${{ github.ref }}-${{ github.event_name }}-${{ github.event.client_payload.preview }}

env:
  OUTCROP_URL: https://outcrop.acme.example
  TF_VAR_outcrop_url: https://outcrop.acme.example
  TF_INPUT: "0"
  # Empty, unless the run is for another stack's pull request.
  PREVIEW: ${{ github.event.client_payload.preview }}
  STAGE: ${{ github.ref == 'refs/heads/main' && github.event_name != 'repository_dispatch' && 'apply' || 'plan' }}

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
          # For this stack's own state and resources. Neither role can read the producer's state.
          role-to-assume: arn:aws:iam::123456789012:role/payments-${{ env.STAGE }}
          aws-region: eu-central-1
      - name: Install Outcrop
        # Outcrop's repository, or your copy of it. The tag is the version that is installed.
        uses: acme/outcrop@v0.2.0
      # Each `exec` asks GitHub for a token, which lasts about five minutes. With the issuer's
      # `session_lifetime` in the policy, it is traded for a session that outlasts the command.
      - name: Plan
        run: |
          terraform init
          outcrop exec --preview "$PREVIEW" -- terraform plan -lock-timeout=3m -out=tfplan
      - name: Answer the preview
        if: env.PREVIEW != ''
        run: terraform show -json tfplan | outcrop exec -- outcrop preview - --of "$PREVIEW"
      # A plan with nothing to apply writes no state, and the stacks below would wait for one.
      - name: Report
        if: env.PREVIEW == '' && github.ref == 'refs/heads/main'
        run: terraform show -json tfplan | outcrop exec -- outcrop verify - --report
      # A data source may be read during the apply, so that needs a token too.
      - name: Apply
        if: env.STAGE == 'apply'
        run: |
          terraform show -json tfplan | outcrop exec -- outcrop verify -
          outcrop exec -- terraform apply -lock-timeout=10m tfplan
