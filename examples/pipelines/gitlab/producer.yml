# .gitlab-ci.yml of acme/network, a stack such as examples/network.

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

stages: [terraform, publish]

variables:
  OUTCROP_URL: https://outcrop.acme.example
  TF_INPUT: "0"
  AWS_REGION: eu-central-1
  AWS_WEB_IDENTITY_TOKEN_FILE: /tmp/aws-token

default:
  # A CI/CD variable: an image of yours with a shell, `terraform` and `outcrop`.
  # Outcrop's install script adds the last: see docs/installing.md.
  image: { name: "$TERRAFORM_IMAGE", entrypoint: [""] }

.terraform:
  stage: terraform
  resource_group: state
  id_tokens:
    OUTCROP_TOKEN: { aud: outcrop }
    AWS_ID_TOKEN: { aud: sts.amazonaws.com }
  before_script:
    - echo "$AWS_ID_TOKEN" > "$AWS_WEB_IDENTITY_TOKEN_FILE"

plan:
  extends: .terraform
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    AWS_ROLE_ARN: arn:aws:iam::123456789012:role/network-plan
  script:
    - terraform init
    - terraform plan -out=tfplan
    # Fails if the change would break a consumer.
    - terraform show -json tfplan | outcrop impact network-prod -
    # Has the stacks below plan with this change, and fails if one of those plans does.
    - id=$(terraform show -json tfplan | outcrop preview network-prod -)
    - outcrop impact --preview "$id" --wait --timeout "${PREVIEW_TIMEOUT:-10m}"

apply:
  extends: .terraform
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    AWS_ROLE_ARN: arn:aws:iam::123456789012:role/network-apply
  script:
    - terraform init
    - terraform apply -auto-approve

# Fails if Outcrop holds the new state back or a mirror is failing, so the author hears of it.
publish:
  stage: publish
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  # The token lasts as long as the job may.
  timeout: 15m
  id_tokens:
    OUTCROP_TOKEN: { aud: outcrop }
  script:
    - outcrop refresh network-prod --wait
