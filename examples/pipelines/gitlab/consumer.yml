# .gitlab-ci.yml of acme/payments, a stack with examples/consumer/remote_state.tf.
# Its own state is in S3. GitLab-managed state needs TF_HTTP_PASSWORD for itself: such a stack reads
# Outcrop with backend = "remote", as `outcrop migrate` writes it, and keeps these commands.

workflow:
  rules:
    # Outcrop's `gitlab` trigger.
    - if: $CI_PIPELINE_SOURCE == "trigger"
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

stages: [plan, apply]

variables:
  OUTCROP_URL: https://outcrop.acme.example
  TF_VAR_outcrop_url: https://outcrop.acme.example
  TF_INPUT: "0"
  AWS_REGION: eu-central-1
  AWS_WEB_IDENTITY_TOKEN_FILE: /tmp/aws-token

default:
  # A CI/CD variable: an image of yours with a shell, `terraform` and `outcrop`.
  # Outcrop's install script adds the last: see docs/installing.md.
  image: { name: "$TERRAFORM_IMAGE", entrypoint: [""] }
  before_script:
    - echo "$AWS_ID_TOKEN" > "$AWS_WEB_IDENTITY_TOKEN_FILE"

plan:
  stage: plan
  resource_group: state
  id_tokens:
    OUTCROP_TOKEN: { aud: outcrop }
    AWS_ID_TOKEN: { aud: sts.amazonaws.com }
  variables:
    # For this stack's own state and resources. Neither role can read the producer's state.
    AWS_ROLE_ARN: arn:aws:iam::123456789012:role/payments-plan
  script:
    - terraform init
    # PREVIEW is empty, unless the pipeline is for another stack's merge request.
    - outcrop exec --preview "$PREVIEW" -- terraform plan -out=tfplan
    # A plan with nothing to apply writes no state, and the stacks below would wait for one.
    - |
      if [ -n "$PREVIEW" ]; then
        terraform show -json tfplan | outcrop preview - --of "$PREVIEW"
      elif [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ]; then
        terraform show -json tfplan | outcrop verify - --report
      fi
  artifacts:
    paths: [tfplan, .terraform.lock.hcl]
    # A plan holds this stack's own secrets.
    access: none
    expire_in: 1 week

apply:
  stage: apply
  resource_group: state
  rules:
    - if: $PREVIEW
      when: never
    # A plan that Outcrop started waits for a person.
    - if: $CI_PIPELINE_SOURCE == "trigger" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  id_tokens:
    OUTCROP_TOKEN: { aud: outcrop }
    AWS_ID_TOKEN: { aud: sts.amazonaws.com }
  variables:
    AWS_ROLE_ARN: arn:aws:iam::123456789012:role/payments-apply
  script:
    - terraform init
    # The plan may be days old by now.
    - terraform show -json tfplan | outcrop verify -
    # A data source may be read during the apply.
    - outcrop exec -- terraform apply tfplan
