//! The console's sign-in, as far as it goes without a person.

use super::{Doctor, Examination, Report};
use crate::auth::oidc::{self, Directory, Provider};
use crate::connect::secret;
use crate::policy::Policy;

impl Doctor {
    pub(super) async fn console(&self, policy: &Policy, report: Report<'_>) {
        let Some((client, issuer, callback)) = oidc::settings(policy) else { return };
        let examine = async |found: &mut Examination| {
            if let Some(source) = &client.client_secret
                && let Err(why) = secret::reveal(source).await
            {
                found.problems.push(format!("`client_secret`: {why}"));
            }
            Provider::discover(&self.http, &Directory::default(), issuer, client, callback).await?;
            found.summary = Some("the provider answers; no sign-in was tried".into());
            Ok(())
        };
        self.attempt(report, "console", "sign-in".into(), examine).await;
    }
}
