//! The issuers that all customers of a platform share, and the claims that name one customer.

use crate::pattern::Pattern;

/// Which part of a claim names the owner.
pub enum Pin {
    Whole,
    /// What follows the text, up to one of the characters.
    Between(&'static str, &'static [char]),
    /// An address, or all those of a domain that is not open to everyone.
    Mailbox,
}

pub type Pins = &'static [(&'static str, Pin)];

impl Pin {
    pub fn is_met_by(&self, pattern: &Pattern) -> bool {
        let literal_start = pattern.as_str().split('*').next().unwrap_or_default();
        match self {
            Self::Whole => pattern.is_literal(),
            Self::Mailbox => {
                let domain = pattern.as_str().rsplit_once('@').map(|(_, domain)| domain);
                pattern.is_literal()
                    || domain.is_some_and(|it| {
                        !it.contains('*')
                            && ![
                                "gmail.com",
                                "googlemail.com",
                                "developer.gserviceaccount.com",
                                "appspot.gserviceaccount.com",
                            ]
                            .contains(&it)
                    })
            }
            Self::Between(start, ends) => literal_start
                .strip_prefix(start)
                .and_then(|rest| rest.find(*ends).or(pattern.is_literal().then_some(rest.len())))
                .is_some_and(|owner_length| owner_length > 0),
        }
    }
}

/// For the issuers where an identity without an owner is an error.
pub fn owner_pins(issuer: &str) -> Option<Pins> {
    use Pin::{Between, Whole};
    Some(match issuer.to_ascii_lowercase().trim_end_matches('/') {
        // Not `job_workflow_ref`: anyone can call a public reusable workflow.
        "https://token.actions.githubusercontent.com" => &[
            ("repository_owner_id", Whole),
            ("repository_owner", Whole),
            ("repository_id", Whole),
            ("enterprise", Whole),
            ("enterprise_id", Whole),
            ("repository", Between("", &['/'])),
            ("workflow_ref", Between("", &['/'])),
            // Any repository can choose what its subject is made of, as in `environment:prod`.
            ("sub", Between("repo:", &['/'])),
            ("sub", Between("repository:", &['/'])),
            ("sub", Between("repository_id:", &[':'])),
            ("sub", Between("repository_owner:", &[':'])),
            ("sub", Between("repository_owner_id:", &[':'])),
        ],
        "https://gitlab.com" => &[
            ("namespace_id", Whole),
            ("project_id", Whole),
            ("namespace_path", Between("", &['/'])),
            ("project_path", Between("", &['/'])),
            ("sub", Between("project_path:", &['/'])),
            ("sub", Between("project_id:", &[':'])),
        ],
        "https://app.terraform.io" | "https://app.eu.terraform.io" => &[
            ("terraform_organization_id", Whole),
            ("terraform_organization_name", Whole),
            ("terraform_project_id", Whole),
            ("terraform_workspace_id", Whole),
            ("terraform_full_workspace", Between("organization:", &[':'])),
            ("sub", Between("organization:", &[':'])),
        ],
        _ => return None,
    })
}

/// For those where it is a warning, since such policies used to load: the rest of AWS's list of shared
/// providers, and Google. `aud` counts where the platform, and not the caller, sets it.
pub fn advised_pins(issuer: &str) -> Option<Pins> {
    use Pin::{Between, Mailbox, Whole};
    let issuer = issuer.to_ascii_lowercase();
    let issuer = issuer.trim_start_matches("https://").trim_end_matches('/');
    let is_turbonomic = issuer.starts_with("rh-oidc.s3.us-east-1.amazonaws.com/2")
        || issuer.starts_with("oidc.op1.openshiftapps.com/2");
    Some(match issuer {
        "agent.buildkite.com" => &[
            ("organization_id", Whole),
            ("organization_slug", Whole),
            ("pipeline_id", Whole),
            ("cluster_id", Whole),
            ("sub", Between("organization:", &[':'])),
        ],
        "accounts.google.com" => &[("hd", Whole), ("sub", Whole), ("email", Mailbox)],
        "oidc.codefresh.io" => &[
            ("account_id", Whole),
            ("account_name", Whole),
            ("pipeline_id", Whole),
            ("sub", Between("account:", &[':'])),
        ],
        "scalr.io" => &[
            ("scalr_account_id", Whole),
            ("scalr_account_name", Whole),
            ("scalr_environment_id", Whole),
            ("scalr_workspace_id", Whole),
            ("sub", Between("account:", &[':'])),
        ],
        "api.pulumi.com/oidc" => &[
            ("org", Whole),
            ("sub", Between("pulumi:deploy:org:", &[':'])),
            ("sub", Between("pulumi:environments:org:", &[':'])),
            ("aud", Between("aws:", &[])),
            ("aud", Between("azure:", &[])),
            ("aud", Between("gcp:", &[])),
            ("aud", Between("vault:", &[])),
        ],
        "oidc.vercel.com" => &[
            ("owner_id", Whole),
            ("owner", Whole),
            ("project_id", Whole),
            ("sub", Between("owner:", &[':'])),
            ("aud", Between("https://vercel.com/", &[])),
        ],
        "studio.datachain.ai/api" => &[("sub", Between("credentials:", &['/']))],
        "proidc.upbound.io" => &[("sub", Between("mcp:", &['/']))],
        "tokens.cloud.shisho.dev" => &[("sub", Between("job:", &[':']))],
        "vstoken.actions.githubusercontent.com" => {
            return owner_pins("https://token.actions.githubusercontent.com");
        }
        "cognito-identity.amazonaws.com" => &[
            ("sub", Whole),
            ("aud", Between("us-", &[':'])),
            ("aud", Between("eu-", &[':'])),
            ("aud", Between("ap-", &[':'])),
            ("aud", Between("ca-", &[':'])),
            ("aud", Between("sa-", &[':'])),
            ("aud", Between("me-", &[':'])),
        ],
        "oidc-configuration.audit-log.githubusercontent.com"
        | "sandboxes.cloud"
        | "sts.windows.net/33e01921-4d64-4f8c-a055-5bdaffd5e33d" => &[("sub", Whole)],
        _ if is_turbonomic => &[("sub", Between("system:serviceaccount:", &[':']))],
        _ => return None,
    })
}
