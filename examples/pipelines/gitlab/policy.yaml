# Outcrop's side of the two pipelines beside this file.

issuers:
  ci:
    url: https://gitlab.com
    audience: outcrop
    # `namespace_id` would be that of a project's own subgroup.
    claims: { project_path: "acme/*" }

producers:
  network-prod:
    source:
      s3: { bucket: acme-tfstate, key: network/terraform.tfstate, region: eu-central-1 }
    # These may call `impact`, `preview`, `refresh` and `rollout`, and read no value.
    identities:
      - issuer: ci
        claims: { project_path: acme/network }
  payments-prod:
    source:
      s3: { bucket: acme-tfstate, key: payments/terraform.tfstate, region: eu-central-1 }

consumers:
  payments:
    identities:
      - issuer: ci
        claims: { project_path: acme/payments }
    reads:
      network-prod: [vpc_id, private_subnet_ids]
    produces: payments-prod
    previews: true
    triggers:
      - gitlab:
          project: acme/payments
          ref: main
          token: { env: PAYMENTS_TRIGGER }
          variables: { PREVIEW: "{preview}" }
        after_upstream: 30m
        previews: true
