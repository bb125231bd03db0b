# Outcrop's side of the two workflows beside this file.

issuers:
  ci:
    url: https://token.actions.githubusercontent.com
    audience: outcrop
    claims: { repository_owner_id: "4711" }

producers:
  network-prod:
    source:
      s3: { bucket: acme-tfstate, key: network/terraform.tfstate, region: eu-central-1 }
    # These may call `impact`, `preview`, `refresh` and `rollout`, and read no value.
    identities:
      - issuer: ci
        claims: { repository: acme/network, ref: [refs/heads/main, "refs/pull/*"] }
  payments-prod:
    source:
      s3: { bucket: acme-tfstate, key: payments/terraform.tfstate, region: eu-central-1 }

consumers:
  payments:
    identities:
      - issuer: ci
        claims: { repository: acme/payments, ref: [refs/heads/main, "refs/pull/*"] }
    reads:
      network-prod: [vpc_id, private_subnet_ids]
    produces: payments-prod
    previews: true
    triggers:
      - github: { repository: acme/payments, event_type: outcrop, token: { env: PAYMENTS_TRIGGER } }
        after_upstream: 30m
        previews: true
