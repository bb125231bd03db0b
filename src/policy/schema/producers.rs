//! The schema of a producer, with its source and its keys.

use serde_json::Value;
use strum::VariantArray;

use super::shapes::*;
use crate::guard::Mode;
use crate::policy::sources::{IGNORED_HTTP_KEYS, pasted};
use crate::release::HoldKind;

pub fn producer() -> Value {
    let keys = [
        ("source", "Where the state is", source()),
        (
            "overrides",
            "Other settings for some of the entry's producers, by name or pattern",
            map(record(&[], settings())),
        ),
        super::waiver(),
    ];
    record(&["source"], keys.into_iter().chain(settings()))
}

fn settings() -> Vec<Key> {
    vec![
        ("encryption", "The keys to a state that OpenTofu encrypts", list(named("state_key"))),
        ("owner", "Whom to ask about it", text()),
        ("withhold", "Outputs that are never shared", named("outputs")),
        ("trust", "Outputs that the leak guard lets pass", named("outputs")),
        (
            "leak_guard",
            "Which evidence of a leak withholds an output",
            choice(Mode::VARIANTS.iter().map(|mode| mode.as_str())),
        ),
        (
            "holds",
            "Which holds apply. A list replaces the default",
            list(choice(HoldKind::OPTIONAL.map(HoldKind::as_str))),
        ),
        ("deprecated", "Messages by output pattern, for outputs on their way out", map(text())),
        ("identities", "The producer's own pipeline", named("identities")),
        ("listed", "Show its outputs' names and types in the catalog", flag()),
        ("ephemeral", "It is meant to be destroyed, and then leaves nothing behind", flag()),
    ]
}

pub fn state_key() -> Value {
    let id = [("kms_key_id", "The key's id, alias or ARN", text())];
    let gcp = [
        ("kms_encryption_key", "The key's whole name", text()),
        ("additional_authenticated_data", "In base64", text()),
        ("kms_custom_endpoint", "The root of the API", url()),
    ];
    let azure = [("vault_uri", "The vault", url()), ("vault_key_name", "The key", text())];
    let bao = [
        ("address", "The OpenBao or Vault server", url()),
        ("key_name", "The transit key", text()),
        ("transit_engine_path", "Default: transit", text()),
        ("token", "Default: the variable BAO_TOKEN", secret()),
    ];
    let provider = |keys| accepting(&[&pasted::KEY_PROVIDER, &pasted::ENTRA], keys);
    let kinds = [
        ("passphrase", "For the pbkdf2 key provider", secret()),
        ("aws_kms", "For the aws_kms key provider", aws(&[], id, &["kms"])),
        (
            "gcp_kms",
            "For the gcp_kms key provider",
            provider(record(&["kms_encryption_key"], gcp.into_iter().chain(google()))),
        ),
        (
            "azure_vault",
            "For the azure_vault key provider",
            provider(record(&["vault_uri", "vault_key_name"], entra().chain(azure))),
        ),
        (
            "openbao",
            "For the openbao key provider",
            provider(record(&["address", "key_name"], bao)),
        ),
        ("unencrypted", "Also read a state that is not encrypted", flag()),
    ];
    let others = [
        ("aad", "The method's aad, as bytes", list(number())),
        ("encrypted_metadata_alias", "The one entry of the state's metadata to use", text()),
    ];
    variant(&[], kinds, others)
}

fn source() -> Value {
    let kinds = [
        ("local", "A file", local()),
        ("s3", "Amazon S3, or a store like it", s3()),
        ("azurerm", "Azure Blob Storage", azurerm()),
        ("gcs", "Google Cloud Storage", gcs()),
        ("http", "An http backend, such as GitLab's", http()),
        ("pg", "PostgreSQL", pg()),
        ("hcp", "HCP Terraform or Terraform Enterprise", hcp()),
        ("consul", "Consul's key-value store", consul()),
        ("kubernetes", "Secrets in a cluster", secrets()),
    ];
    variant(&[], kinds, [])
}

fn workspace() -> Key {
    ("workspace", "The Terraform workspace", text())
}

fn local() -> Value {
    let keys = [
        ("path", "The state file, from this file's folder", text()),
        ("workspace_dir", "The folder of named workspaces", text()),
        workspace(),
    ];
    record(&["path"], keys)
}

fn s3() -> Value {
    let keys = [
        ("bucket", "The bucket's name", text()),
        ("key", "The state's key in the default workspace", text()),
        workspace(),
        ("workspace_key_prefix", "Where named workspaces are. Default: env:", text()),
        ("use_path_style", "For stores that are like S3", flag()),
        ("use_lockfile", "Whether to look for a .tflock object. Default: true", flag()),
        ("dynamodb_table", "The lock table", text()),
        ("sse_customer_key", "The key for SSE-C", secret()),
        ("encrypt", "Makes AWS_SSE_CUSTOMER_KEY count, if that is set", flag()),
        ("kms_key_id", "The key of SSE-KMS, for `outcrop policy iam`", text()),
    ];
    aws(&["bucket", "key"], keys, &["s3", "dynamodb"])
}

fn azurerm() -> Value {
    let keys = [
        ("storage_account_name", "The storage account", text()),
        ("container_name", "The container", text()),
        ("key", "The blob in the default workspace", text()),
        workspace(),
        ("endpoint", "The account's blob service", url()),
        ("access_key", "The account's key", secret()),
        ("sas_token", "A shared access signature", secret()),
    ];
    let source = record(&["storage_account_name", "container_name", "key"], entra().chain(keys));
    accepting(&[&pasted::ENTRA, &pasted::AZURERM], source)
}

fn gcs() -> Value {
    let keys = [
        ("bucket", "The bucket's name", text()),
        ("prefix", "The folder of the workspaces' states", text()),
        workspace(),
        ("storage_custom_endpoint", "The root of the JSON API", url()),
        ("encryption_key", "A customer-supplied key", secret()),
    ];
    accepting(&[&pasted::GCS], record(&["bucket"], keys.into_iter().chain(google())))
}

fn http() -> Value {
    let keys = [
        ("address", "The state's URL", url()),
        ("username", "For Basic authentication", text()),
        ("password", "For Basic authentication", secret()),
        ("headers", "Secrets by header name", map(secret())),
        ("client_ca_certificate_pem", "Replaces the system's root certificates", secret()),
        ("client_certificate_pem", "For mutual TLS", secret()),
        ("client_private_key_pem", "For mutual TLS", secret()),
        ("gitlab_lock", "Whether to ask GitLab for the lock. Default: true", flag()),
    ];
    let ignored = |key| (key, "Accepted so that a block can be copied. It has no effect", text());
    let keys = keys.into_iter().chain(IGNORED_HTTP_KEYS.map(ignored));
    let [certificate, key] = ["client_certificate_pem", "client_private_key_pem"];
    let source =
        needing("password", "username", accepting(&[&pasted::HTTP], record(&["address"], keys)));
    needing(certificate, key, needing(key, certificate, source))
}

fn pg() -> Value {
    let keys = [
        ("conn_str", "The connection string", secret()),
        ("schema_name", "Default: terraform_remote_state", text()),
        ("table_name", "Default: states", text()),
        workspace(),
    ];
    accepting(&[&pasted::PG], record(&["conn_str"], keys))
}

fn hcp() -> Value {
    let kinds = [
        ("name", "The workspace's name", text()),
        ("prefix", "What comes before `workspace` in its name", text()),
    ];
    let keys = [
        ("hostname", "Default: app.terraform.io", text()),
        ("organization", "The organization's name", text()),
        (
            "workspaces",
            "Which workspace to read",
            accepting(&[&pasted::HCP_WORKSPACES], variant(&[], kinds, [])),
        ),
        workspace(),
        ("token", "An API token", secret()),
    ];
    record(&["organization", "workspaces", "token"], keys)
}

fn consul() -> Value {
    let keys = [
        ("address", "An agent's host and port", text()),
        ("scheme", "Default: http", choice(["http", "https"])),
        ("path", "The state's key in the default workspace", text()),
        workspace(),
        ("datacenter", "Default: the agent's", text()),
        ("access_token", "An ACL token", secret()),
        ("http_auth", "USER:PASSWORD, for a proxy", secret()),
        ("ca_file", "Replaces the system's root certificates", text()),
        ("cert_file", "For mutual TLS", text()),
        ("key_file", "For mutual TLS", text()),
    ];
    accepting(&[&pasted::CONSUL], record(&["address", "path"], keys))
}

fn secrets() -> Value {
    let keys = [
        ("secret_suffix", "The end of the Secret's name", text()),
        ("namespace", "Default: default", text()),
        workspace(),
    ];
    accepting(
        &[&pasted::KUBERNETES],
        record(&["secret_suffix"], keys.into_iter().chain(kubernetes())),
    )
}
