//! The building blocks of the schema. They take what the parser takes: any scalar as text, and one
//! item for a list of one.

use serde_json::{Map, Value, json};

/// A key, what it means, and the shape of its value.
pub type Key = (&'static str, &'static str, Value);

/// Whatever `for_each` fills can only be judged afterwards.
const PLACEHOLDER: &str = r"\{[A-Za-z0-9_]+\}";

fn or_placeholder(pattern: &str) -> String {
    format!("{pattern}|{PLACEHOLDER}")
}

pub fn named(definition: &str) -> Value {
    json!({"$ref": format!("#/definitions/{definition}")})
}

pub fn text() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

pub fn matching(pattern: &str) -> Value {
    json!({"type": ["string", "number", "boolean"], "pattern": or_placeholder(pattern)})
}

pub fn flag() -> Value {
    json!({"type": ["boolean", "string"], "pattern": or_placeholder("^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee])$")})
}

pub fn number() -> Value {
    json!({"type": ["integer", "string"], "minimum": 0, "pattern": or_placeholder("^[0-9]+$")})
}

pub fn duration() -> Value {
    json!({"type": "string", "pattern": or_placeholder("[0-9]"), "examples": ["30s", "15m", "1h"]})
}

pub fn url() -> Value {
    json!({"type": "string", "pattern": or_placeholder("^[Hh][Tt][Tt][Pp][Ss]?://")})
}

pub fn secret() -> Value {
    named("secret")
}

pub fn choice<'a>(values: impl IntoIterator<Item = &'a str>) -> Value {
    json!({"anyOf": [{"type": "string", "pattern": PLACEHOLDER}, {"enum": Vec::from_iter(values)}]})
}

pub fn list(item: Value) -> Value {
    json!({"anyOf": [{"type": ["array", "null"], "items": item}, item]})
}

/// A map whose keys the author chooses.
pub fn map(value: Value) -> Value {
    json!({"type": ["object", "null"], "additionalProperties": value})
}

pub fn record(required: &[&str], keys: impl IntoIterator<Item = Key>) -> Value {
    let property = |(key, meaning, shape): Key| {
        // Beside a reference, this draft ignores everything else.
        let mut shape = if shape.get("$ref").is_some() { json!({"allOf": [shape]}) } else { shape };
        shape["description"] = meaning.into();
        (key.to_owned(), shape)
    };
    let properties: Map<_, _> = keys.into_iter().map(property).collect();
    let mut record = json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false});
    if !required.is_empty() {
        record["type"] = "object".into();
        record["required"] = json!(required);
    }
    record
}

/// A record with exactly one of `kinds`, and any of `others`.
pub fn variant(
    required: &[&str],
    kinds: impl IntoIterator<Item = Key>,
    others: impl IntoIterator<Item = Key>,
) -> Value {
    let kinds = Vec::from_iter(kinds);
    let one_of: Value = kinds.iter().map(|(key, ..)| json!({"required": [key]})).collect();
    let mut record = record(required, kinds.into_iter().chain(others));
    record["type"] = "object".into();
    record["oneOf"] = one_of;
    record
}

/// `key` may only be given together with `other`.
pub fn needing(key: &str, other: &str, mut record: Value) -> Value {
    record["dependencies"][key] = json!([other]);
    record
}

/// Keys that are accepted so that a block can be copied from Terraform.
pub fn unused<const N: usize>(keys: [&'static str; N], shape: fn() -> Value) -> [Key; N] {
    keys.map(|key| (key, "Accepted so that a block can be copied. It has no effect", shape()))
}

pub fn aws(services: &[&'static str]) -> [Key; 4] {
    let endpoints =
        services.iter().chain(&["sts"]).map(|service| (*service, "The service's URL", url()));
    [
        ("region", "Default: the AWS SDK's own setting", text()),
        ("profile", "A profile of the AWS configuration files", text()),
        ("assume_role", "A role to make the calls as", named("assume_role")),
        ("endpoints", "URLs in place of AWS's own", record(&[], endpoints)),
    ]
}

pub fn entra() -> impl Iterator<Item = Key> {
    let keys = [
        ("environment", "The Azure cloud", choice(["public", "usgovernment", "china"])),
        ("authority_host", "Where to sign in", url()),
        ("tenant_id", "The Entra ID tenant", text()),
        ("client_id", "The application's ID", text()),
        ("client_secret", "The application's secret", secret()),
        ("oidc_token", "A token of an issuer that the application trusts", secret()),
        ("oidc_token_file_path", "A file with such a token", text()),
    ];
    keys.into_iter()
        .chain(unused(["use_azuread_auth", "use_oidc", "use_aks_workload_identity"], flag))
}

pub fn kubernetes() -> [Key; 9] {
    [
        (
            "config_path",
            "A kubeconfig. Default: KUBECONFIG, or the pod's service account",
            list(text()),
        ),
        ("config_paths", "Several kubeconfigs", list(text())),
        ("config_context", "Default: the current one", text()),
        ("in_cluster_config", "Use the pod's service account, whatever KUBECONFIG says", flag()),
        ("host", "The API server", url()),
        ("token", "A bearer token", secret()),
        ("cluster_ca_certificate", "The server's CA, in PEM", secret()),
        ("client_certificate", "In PEM, with `client_key`", secret()),
        ("client_key", "In PEM", secret()),
    ]
}
