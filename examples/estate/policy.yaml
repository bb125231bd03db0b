# 150 stacks in three environments, preview environments, and a team that looks after its own.
issuers:
  github:
    url: https://token.actions.githubusercontent.com
    audience: outcrop
    claims: { repository_owner_id: "4711" }
  sso: { url: "https://sso.acme.example", audience: outcrop }

producers:
  "{env}-{stack}": # {env} is listed, so each has its own bucket. {stack} is discovered
    for_each:
      - { env: dev, account: "111111111111" }
      - { env: stage, account: "222222222222" }
      - { env: prod, account: "333333333333" }
    owner: "team-{stack}"
    source:
      s3:
        bucket: "acme-{env}-tfstate"
        key: "{stack}/terraform.tfstate"
        region: eu-central-1
        assume_role: { role_arn: "arn:aws:iam::{account}:role/outcrop-reader" }
    identities:
      - { issuer: github, claims: { repository: "acme/{stack}", environment: "{env}" } }
    listed: true
    overrides:
      "prod-*": { holds: [emptied, missing, lineage, rollback, breaking] }
      prod-database: { trust: [db_user] }
  "preview-{stack}.{number}":
    source:
      s3: { bucket: acme-previews, key: "{number}/{stack}/terraform.tfstate", region: eu-central-1 }
    identities:
      - { issuer: github, claims: { repository: "acme/{stack}", environment: preview } }
    ephemeral: true

consumers:
  "{env}-{stack}":
    for_each:
      env: [dev, stage, prod]
      stack: &stacks [
          network, cluster, database, dns, registry, monitoring, accounts-api, accounts-web,
          accounts-worker, accounts-data, accounts-queue, accounts-cache, analytics-api,
          analytics-web, analytics-worker, analytics-data, analytics-queue, analytics-cache,
          billing-api, billing-web, billing-worker, billing-data, billing-queue, billing-cache,
          cart-api, cart-web, cart-worker, cart-data, cart-queue, cart-cache, catalog-api,
          catalog-web, catalog-worker, catalog-data, catalog-queue, catalog-cache, checkout-api,
          checkout-web, checkout-worker, checkout-data, checkout-queue, checkout-cache,
          delivery-api, delivery-web, delivery-worker, delivery-data, delivery-queue,
          delivery-cache, fraud-api, fraud-web, fraud-worker, fraud-data, fraud-queue, fraud-cache,
          identity-api, identity-web, identity-worker, identity-data, identity-queue,
          identity-cache, inventory-api, inventory-web, inventory-worker, inventory-data,
          inventory-queue, inventory-cache, invoices-api, invoices-web, invoices-worker,
          invoices-data, invoices-queue, invoices-cache, ledger-api, ledger-web, ledger-worker,
          ledger-data, ledger-queue, ledger-cache, loyalty-api, loyalty-web, loyalty-worker,
          loyalty-data, loyalty-queue, loyalty-cache, mail-api, mail-web, mail-worker, mail-data,
          mail-queue, mail-cache, media-api, media-web, media-worker, media-data, media-queue,
          media-cache, orders-api, orders-web, orders-worker, orders-data, orders-queue,
          orders-cache, partners-api, partners-web, partners-worker, partners-data, partners-queue,
          partners-cache, payments-api, payments-web, payments-worker, payments-data,
          payments-queue, payments-cache, pricing-api, pricing-web, pricing-worker, pricing-data,
          pricing-queue, pricing-cache, returns-api, returns-web, returns-worker, returns-data,
          returns-queue, returns-cache, reviews-api, reviews-web, reviews-worker, reviews-data,
          reviews-queue, reviews-cache, search-api, search-web, search-worker, search-data,
          search-queue, search-cache, support-api, support-web, support-worker, support-data,
          support-queue, support-cache, tax-api, tax-web, tax-worker, tax-data, tax-queue,
          tax-cache,
        ]
    identities:
      - { issuer: github, claims: { repository: "acme/{stack}", environment: "{env}" } }
    reads:
      "{env}-network": [vpc_id, private_subnet_ids]
      "{env}-cluster": [cluster_name]
    produces: ["{env}-{stack}"]
  "preview-{stack}":
    for_each: { stack: *stacks }
    identities:
      - { issuer: github, claims: { repository: "acme/{stack}", environment: preview } }
    reads:
      dev-network: [vpc_id, private_subnet_ids]
      "preview-cluster.*": [cluster_name]

operators:
  platform:
    identities: [{ issuer: sso, claims: { groups: platform } }]
  "team-{stack}":
    for_each: { stack: *stacks }
    identities: [{ issuer: sso, claims: { groups: "team-{stack}" } }]
    producers: ["dev-{stack}", "stage-{stack}", "prod-{stack}", "preview-{stack}.*"]
    consumers: ["dev-{stack}", "stage-{stack}", "prod-{stack}", "preview-{stack}"]

alerts:
  network:
    producers: ["*-network"]
    webhook: { url: "https://alerts.acme.example/network", secret: { env: NETWORK_HOOK } }

tests:
  "{env}-{stack}-keeps-out-of-{other}":
    for_each:
      - { env: dev, other: [stage, prod, preview], stack: *stacks }
      - { env: stage, other: [dev, prod, preview], stack: *stacks }
      - { env: prod, other: [dev, stage, preview], stack: *stacks }
    issuer: github
    claims: { repository_owner_id: "4711", repository: "acme/{stack}", environment: "{env}" }
    can_read: { "{env}-network": [vpc_id] }
    cannot_read: { "{other}-*": ["*"] }
  "preview-{stack}-keeps-out-of-stage-and-prod":
    for_each: { stack: *stacks }
    issuer: github
    claims: { repository_owner_id: "4711", repository: "acme/{stack}", environment: preview }
    cannot_read: { "stage-*": ["*"], "prod-*": ["*"] }
