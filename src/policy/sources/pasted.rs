//! The arguments of Terraform's blocks that Outcrop does not use, so that a block can be pasted.

use crate::policy::syntax::{Field, Record};

/// Keys have spaces between them.
pub struct Pasted {
    /// They concern writing, or say what a credential says by itself.
    pub unneeded: &'static str,
    /// Ignoring these would not do what they ask. `false` asks for nothing.
    pub refused: &'static [(&'static str, &'static str)],
}

const ONLY_WITH_TRUST: &str = "Outcrop always checks certificates. Name the CA in OUTCROP_CA_FILE";
const BY_PROXY_VARIABLES: &str = "give the server HTTPS_PROXY and NO_PROXY";

pub const AWS: Pasted = Pasted {
    unneeded: "acl max_retries retry_mode skip_credentials_validation skip_metadata_api_check skip_region_validation \
        skip_requesting_account_id skip_s3_checksum iam_endpoint lock_tags state_tags",
    refused: &[
        ("insecure", ONLY_WITH_TRUST),
        ("custom_ca_bundle", "give the server AWS_CA_BUNDLE or OUTCROP_CA_FILE"),
        ("http_proxy https_proxy no_proxy", BY_PROXY_VARIABLES),
        (
            "shared_config_files shared_credentials_file shared_credentials_files",
            "give the server AWS_CONFIG_FILE or AWS_SHARED_CREDENTIALS_FILE",
        ),
        (
            "ec2_metadata_service_endpoint ec2_metadata_service_endpoint_mode",
            "give the server the variable of that name, after AWS_",
        ),
        (
            "assume_role_policy assume_role_policy_arns assume_role_tags assume_role_transitive_tag_keys",
            "move it into `assume_role`, as Terraform has since 1.6",
        ),
    ],
};
pub const AWS_ENDPOINTS: Pasted = Pasted { unneeded: "iam sso", refused: &[] };
pub const ENTRA: Pasted = Pasted {
    unneeded: "use_azuread_auth use_oidc use_aks_workload_identity use_cli subscription_id",
    refused: &[
        (
            "client_certificate client_certificate_path client_certificate_password",
            "use a managed identity, a federated token or `client_secret`",
        ),
        (
            "oidc_request_url oidc_request_token ado_pipeline_service_connection_id ado_service_connection_id",
            "only a CI job has that. Give the server an identity of its own",
        ),
        ("client_id_file_path", "give `client_id`"),
        ("metadata_host", "give `environment`, or `endpoint` and `authority_host`"),
    ],
};
pub const AZURERM: Pasted = Pasted {
    unneeded: "resource_group_name snapshot timeout_seconds encryption_scope",
    refused: &[
        ("lookup_blob_endpoint", "give the account's blob service as `endpoint`"),
        (
            "customer_provided_key",
            "Outcrop cannot read such blobs. An `encryption_scope` needs no key",
        ),
    ],
};
pub const GCS: Pasted = Pasted {
    unneeded: "kms_encryption_key",
    refused: &[("universe_domain", "give `storage_custom_endpoint`")],
};
pub const HTTP: Pasted = Pasted {
    unneeded: "",
    refused: &[(
        "skip_cert_verification",
        "Outcrop always checks certificates. Give `client_ca_certificate_pem`",
    )],
};
pub const PG: Pasted = Pasted {
    unneeded: "skip_schema_creation skip_table_creation skip_index_creation index_name",
    refused: &[],
};
pub const CONSUL: Pasted = Pasted { unneeded: "gzip lock", refused: &[] };
pub const KUBERNETES: Pasted = Pasted {
    unneeded: "load_config_file labels",
    refused: &[
        ("insecure", "Outcrop always checks certificates. Give `cluster_ca_certificate`"),
        ("username password", "Kubernetes has dropped Basic authentication. Give `token`"),
        (
            "exec",
            "a policy starts no program. Put the plugin in a kubeconfig, and give `config_path`",
        ),
        (
            "config_context_auth_info config_context_cluster",
            "define such a context, and give `config_context`",
        ),
        ("proxy_url", BY_PROXY_VARIABLES),
    ],
};
pub const HCP_WORKSPACES: Pasted = Pasted {
    unneeded: "project",
    refused: &[(
        "tags",
        "a producer is one workspace. Give its `name`, with `for_each` for several",
    )],
};
pub const KEY_PROVIDER: Pasted = Pasted {
    unneeded: "key_spec key_length symmetric symmetric_key_size associated_data",
    refused: &[],
};

impl Pasted {
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        let lists = self.refused.iter().map(|(keys, _)| *keys).chain([self.unneeded]);
        lists.flat_map(str::split_whitespace)
    }

    pub(in crate::policy) fn settle(&self, record: &mut Record) {
        for key in self.keys() {
            let asks = |field: &Field| !field.is_null() && field.node.to_json() != "false";
            let reason = self.refused.iter().find(|(keys, _)| keys.split(' ').any(|it| it == key));
            if let Some((field, (_, reason))) = record.take(key).filter(asks).zip(reason) {
                field.report(format!("`{key}` is not supported: {reason}"));
            }
        }
    }
}
