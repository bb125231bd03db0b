//! The schema of a consumer, with its mirrors and triggers.

use serde_json::Value;

use super::shapes::*;
use crate::policy::sources::pasted;

pub fn consumer() -> Value {
    let keys = [
        ("identities", "Who may read as this consumer", named("identities")),
        ("reads", "Output patterns by producer pattern", map(named("outputs"))),
        ("produces", "The producers whose states it writes. This grants no read", list(text())),
        (
            "apply_within",
            "A change that it has not applied after this long needs attention",
            duration(),
        ),
        ("previews", "Lets changes that are not merged yet steer its plans", flag()),
        (
            "placeholders",
            "Stand-ins for values that are not known yet, by producer and output",
            map(map(serde_json::json!({}))),
        ),
        ("mirrors", "Stores that get a copy of what it may read", list(named("mirror"))),
        (
            "triggers",
            "Calls that start its plan when what it reads changes",
            list(named("trigger")),
        ),
        super::waiver(),
    ];
    record(&[], keys)
}

fn name() -> Key {
    ("name", "Unique within the consumer. Default: the kind", matching(super::NAME))
}

pub fn mirror() -> Value {
    let layout = || {
        [
            ("prefix", "The start of each entry's name", text()),
            ("encoding", "With json, strings are JSON too", choice(["plain", "json"])),
            ("adopt", "Take over entries that Outcrop did not create", flag()),
        ]
        .into_iter()
    };
    let tags = || ("tags", "Further tags for each entry", map(text()));
    let ssm = [
        (
            "tier",
            "auto uses the advanced tier above 4 KB",
            choice(["auto", "standard", "advanced"]),
        ),
        tags(),
    ];
    let consul = [
        ("address", "The Consul server", url()),
        ("datacenter", "Default: the server's own", text()),
        ("token", "An ACL token", secret()),
    ];
    let azure = [
        ("endpoint", "The store's URL", url()),
        ("label", "The label of each entry", text()),
        ("connection_string", "In place of Entra ID", secret()),
        tags(),
    ];
    let azure = accepting(
        &[&pasted::ENTRA],
        record(&["prefix", "endpoint"], layout().chain(azure).chain(entra())),
    );
    let s3 = layout().filter(|(key, ..)| *key != "encoding").chain([
        ("bucket", "Best one that has no states", text()),
        ("use_path_style", "Put the bucket in the path", flag()),
        ("kms_key_id", "The key for SSE-KMS", text()),
    ]);
    let maps = [
        ("namespace", "Where the ConfigMaps go", text()),
        ("labels", "For each ConfigMap", map(text())),
    ];
    let kinds = [
        ("ssm", "AWS Parameter Store", aws(&["prefix"], layout().chain(ssm), &["ssm"])),
        (
            "consul",
            "Consul's key-value store",
            record(&["prefix", "address"], layout().chain(consul)),
        ),
        ("azure_app_configuration", "Azure App Configuration", azure),
        (
            "s3",
            "A state with only outputs, for each producer",
            aws(&["bucket", "prefix"], s3, &["s3"]),
        ),
        (
            "kubernetes",
            "A ConfigMap for each producer",
            record(&["namespace", "prefix"], layout().chain(maps).chain(kubernetes())),
        ),
    ];
    variant(&[], kinds, [name()])
}

pub fn trigger() -> Value {
    let kinds = [
        ("webhook", "A signed webhook", named("webhook")),
        ("github", "A dispatch in GitHub Actions", github()),
        ("gitlab", "A GitLab pipeline", gitlab()),
        ("atlantis", "A plan in Atlantis", atlantis()),
        ("hcp", "A run in HCP Terraform", hcp()),
    ];
    let others = [
        name(),
        (
            "on",
            "Output patterns by producer pattern. Default: all that is granted",
            map(named("outputs")),
        ),
        ("debounce", "How long to wait for further changes", duration()),
        (
            "after_upstream",
            "How long to wait, at most, for the stacks between a change and this consumer",
            duration(),
        ),
        ("previews", "Also fire for previews, with the preview's id", flag()),
        ("max_per_hour", "For one producer. One more pauses the trigger", number()),
    ];
    variant(&[], kinds, others)
}

pub fn webhook() -> Value {
    let keys = [
        ("url", "The receiver", url()),
        ("secret", "The signing secret, or two during a rotation", list(secret())),
    ];
    record(&["url", "secret"], keys)
}

fn git_ref() -> Key {
    ("ref", "The branch or tag to run on", text())
}

fn github() -> Value {
    let app = [
        ("id", "The app's ID or client ID", text()),
        ("installation_id", "Its installation on the repository", number()),
        ("private_key", "The app's key, in PEM", secret()),
    ];
    let credentials = [
        ("token", "An access token", secret()),
        ("app", "A GitHub App", record(&["id", "installation_id", "private_key"], app)),
    ];
    let others = [
        ("api_url", "Default: https://api.github.com", url()),
        ("repository", "Such as acme/payments", text()),
        ("event_type", "For repository_dispatch. Default: outcrop", text()),
        ("workflow", "For workflow_dispatch: the workflow's file name", text()),
        git_ref(),
        ("inputs", "The workflow's inputs", map(text())),
    ];
    needing("workflow", "ref", variant(&["repository"], credentials, others))
}

fn gitlab() -> Value {
    let keys = [
        ("url", "Default: https://gitlab.com", url()),
        ("project", "The project's number or path", text()),
        git_ref(),
        ("token", "A pipeline trigger token", secret()),
        ("variables", "The pipeline's variables", map(text())),
        ("inputs", "The pipeline's inputs", map(text())),
    ];
    record(&["project", "ref", "token"], keys)
}

fn atlantis() -> Value {
    let path = [
        ("directory", "Within the repository", text()),
        ("workspace", "The Terraform workspace", text()),
    ];
    let keys = [
        ("url", "The Atlantis server", url()),
        ("token", "Its API secret", secret()),
        ("repository", "Such as acme/payments", text()),
        git_ref(),
        ("base_branch", "The branch that a tag or commit is on", text()),
        ("vcs", "Where the repository is. Default: github", choice(["github", "gitlab"])),
        ("projects", "The projects to plan", list(text())),
        ("paths", "The directories to plan", list(record(&["directory"], path))),
    ];
    record(&["url", "token", "repository", "ref"], keys)
}

fn hcp() -> Value {
    let keys = [
        ("url", "Default: https://app.terraform.io", url()),
        ("token", "An API token", secret()),
        ("workspace_id", "Starts with ws-", matching("^ws-")),
        ("plan_only", "Start a run that cannot be applied", flag()),
    ];
    record(&["token", "workspace_id"], keys)
}
