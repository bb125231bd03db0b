//! Policies: their model, how they are read and validated, and the views that they grant. Pure.
//!
//! Each part imports only those before it: `syntax`, `sources`, `mirrors`, `triggers`, `model`,
//! `discovery`, `checks`, `entries`, `parse`, `schema`. The rest of the crate uses the flat names below.

mod checks;
#[cfg(test)]
mod digest_tests;
mod discovery;
mod entries;
mod mirrors;
mod model;
mod parse;
mod schema;
mod sources;
mod syntax;
#[cfg(test)]
mod template_tests;
#[cfg(test)]
mod tests;
mod triggers;

pub use checks::CaseResult;
pub use discovery::{Binding, FamilyListing, Occupancy, Roster, Scope, Unshared};
pub use entries::{PolicyFile, expanded};
pub use mirrors::{
    AppConfigurationAccess, AppConfigurationMirror, ConsulMirror, Encoding, KubernetesMirror,
    Layout, Mirror, MirrorKind, S3Mirror, Shape, SsmMirror, Tier,
};
pub use model::{
    ClaimRule, Claims, Console, Consumer, Deprecation, Difference, Family, Grant, Identity, Issuer,
    KeySource, NearMiss, OidcClient, Output, Policy, Principal, Producer, Readership, State, View,
    claim_holds,
};
pub use parse::parse;
pub use schema::schema;
pub use sources::{
    AssumeRole, AwsAccess, AwsKeys, AzureCloud, AzureKey, AzureSource, BaoKey, BlobCredential,
    ClientTls, ConsulSource, Encryption, EntraAccess, EntraProof, EventQueue, GcsSource,
    GitLabState, GoogleAccess, GoogleCredential, GoogleKey, HcpSource, HttpSource, KeyProvider,
    KeyService, KmsKey, KubernetesAccess, KubernetesSource, LocalSource, PgSource, S3Source,
    Source, StateKey, Whereabouts, plain_path,
};
pub use syntax::{Diagnostic, MAX_ERRORS, Remit, Secret, advice, is_name, quoted};
pub use triggers::{
    ALERTS, Atlantis, Dispatch, Github, GithubApp, GithubCredential, Gitlab, Hcp, Trigger,
    TriggerKind, Webhook,
};

/// Stands for a name that an operator may not see.
pub const ANOTHER_TEAMS: &str = "(another team's)";
