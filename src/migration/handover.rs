//! Decides which variables carry a token to Terraform, so that no other server gets it and no
//! other password reaches Outcrop.

use std::ffi::OsString;

use url::Url;

use super::{Destination, Stack, Target, Transport};

pub const PASSWORD: &str = "TF_HTTP_PASSWORD";

#[derive(Default)]
pub struct Handover {
    pub variables: Vec<String>,
    pub note: Option<String>,
    /// An Outcrop that a block names, and that is not the destination.
    pub other_server: Option<String>,
}

impl Handover {
    /// `variable` gives the value of an environment variable, unless that is empty.
    pub fn decide(
        stack: Option<&Stack>,
        destination: Option<&Destination>,
        token: &str,
        variable: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, String> {
        let mut handover = Self::default();
        let host = destination.and_then(Destination::host);
        let for_host =
            host.map(|it| format!("TF_TOKEN_{}", it.replace('-', "__").replace('.', "_")));
        handover.variables.extend(for_host.filter(|name| variable(name).is_none()));

        let blocks_by = |wanted| {
            let reads = stack.into_iter().flat_map(|stack| &stack.reads);
            reads.filter(move |read| matches!(read.target, Target::Outcrop(_, by) if by == wanted))
        };
        let instances = blocks_by(Transport::Http).flat_map(|read| &read.instances);
        let addresses = instances.map(|it| it.config.get("address"));
        let mut servers =
            addresses.filter_map(|it| Url::parse(it.pattern().split_once("/v1/")?.0).ok());
        let is_other = |url: &Url| {
            !url.as_str().contains('*') && destination.is_some_and(|own| !own.has_origin_of(url))
        };
        handover.other_server =
            servers.find(is_other).map(|url| url.origin().ascii_serialization());

        let reads_by = |wanted| blocks_by(wanted).next().is_some();
        let signs = [PASSWORD, "TF_HTTP_ADDRESS", "TF_HTTP_USERNAME"];
        let obstacle = match signs.into_iter().find(|name| variable(name).is_some()) {
            Some(name) => Some(format!("{name} is set, as for an http backend")),
            None if stack.is_some_and(|stack| stack.has_own_http_password) => {
                Some("this stack has an http backend that would receive the token".to_owned())
            }
            // The file that was not understood may be the one with the backend.
            None => stack.and_then(|stack| stack.faults.first()).map(|fault| {
                format!("whether this stack has an http backend is not known: {fault}")
            }),
        };
        // Whoever has put the token there already has decided.
        match obstacle.filter(|_| variable(PASSWORD) != Some(token.into())) {
            None => handover.variables.push(PASSWORD.to_owned()),
            // Those blocks would send the backend's password to Outcrop.
            Some(obstacle) if reads_by(Transport::Http) => {
                return Err(format!(
                    "{PASSWORD} cannot carry the token: {obstacle}. A stack with an http backend \
                     of its own must read Outcrop with backend = \"remote\""
                ));
            }
            Some(_) if reads_by(Transport::Remote) => {}
            Some(obstacle) => {
                handover.note = Some(format!("{PASSWORD} is left as it is: {obstacle}"))
            }
        }
        if host.is_none() && reads_by(Transport::Remote) {
            let cause = "this stack reads Outcrop with backend = \"remote\"";
            return Err(format!("{cause}: set OUTCROP_URL to its https URL"));
        }
        Ok(handover)
    }
}
