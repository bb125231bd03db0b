//! The building blocks of the schema. They take what the parser takes: any scalar as text, and one
//! item for a list of one.

use serde_json::{Map, Value, json};

use crate::policy::sources::pasted::{self, Pasted};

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

/// Adds the keys that a pasted block may have, which an editor should accept and not offer.
pub fn accepting(lists: &[&Pasted], mut record: Value) -> Value {
    let keys = Vec::from_iter(lists.iter().flat_map(|list| list.keys()));
    record["patternProperties"] = json!({format!("^({})$", keys.join("|")): {}});
    record
}

/// A record with these keys and those that reach AWS.
pub fn aws(
    required: &[&str],
    own: impl IntoIterator<Item = Key>,
    services: &[&'static str],
) -> Value {
    let endpoints =
        services.iter().chain(&["sts"]).map(|service| (*service, "The service's URL", url()));
    let keys = [
        ("region", "Default: the AWS SDK's own setting", text()),
        ("sts_region", "Where roles are assumed", text()),
        ("profile", "A profile of the AWS configuration files", text()),
        ("access_key", "With `secret_key`, in place of the server's credentials", secret()),
        ("secret_key", "With `access_key`", secret()),
        ("token", "A session token, with those two", secret()),
        ("assume_role", "A role to make the calls as", named("assume_role")),
        (
            "assume_role_with_web_identity",
            "A role to take with an OIDC token",
            named("web_identity"),
        ),
        (
            "endpoints",
            "URLs in place of AWS's own",
            accepting(&[&pasted::AWS_ENDPOINTS], record(&[], endpoints)),
        ),
        ("allowed_account_ids", "No call is made from another account", list(text())),
        ("forbidden_account_ids", "No call is made from these", list(text())),
        ("use_fips_endpoint", "Use FIPS endpoints", flag()),
        ("use_dualstack_endpoint", "Use endpoints that have IPv6", flag()),
    ];
    // The parser takes these too. They go into a regular expression.
    let older = Pasted {
        unneeded: "endpoint [a-z]+_endpoint force_path_style role_arn external_id session_name \
            assume_role_duration_seconds key_spec",
        refused: &[],
    };
    accepting(&[&pasted::AWS, &older], record(required, own.into_iter().chain(keys)))
}

pub fn role(own: impl IntoIterator<Item = Key>) -> Value {
    let keys = [
        ("role_arn", "The role's ARN", matching("^arn:.*:role/")),
        ("session_name", "Default: outcrop", text()),
        ("duration", "From 15m to 12h. A session is renewed after an hour at most", duration()),
        ("policy", "A session policy, as JSON text", text()),
        ("policy_arns", "Managed session policies", list(text())),
    ];
    record(&["role_arn"], keys.into_iter().chain(own))
}

pub fn google() -> [Key; 5] {
    [
        ("credentials", "A service account's key, or a federated identity's settings", secret()),
        ("access_token", "An OAuth token", secret()),
        ("impersonate_service_account", "A service account to act as", text()),
        ("impersonate_service_account_delegates", "Those on the way to it", list(text())),
        ("iam_credentials_custom_endpoint", "The root of that API", url()),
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
        ("client_secret_file_path", "A file with the application's secret", text()),
        ("use_msi", "Use the machine's managed identity", flag()),
        ("msi_endpoint", "Where its tokens are. Default: the platform's own", url()),
    ];
    keys.into_iter()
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
