//! Finds the secrets in URLs.

use super::extract::Extractor;
use super::findings::Evidence;
use super::formats::{is_object_url, precedes_an_id};
use super::keys::Role;
use super::places::Place;
use super::shapes::{Shape, is_random_segment, shape};

impl Extractor<'_> {
    /// The passwords of URLs, and the tokens in the paths of confidential ones.
    pub(super) fn urls(&mut self, text: &str, place: Place) {
        if !text.contains(':') {
            return;
        }
        for (before, rest) in text.split("://").zip(text.split("://").skip(1)) {
            let rest =
                rest.split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default();
            let mut location = rest;
            if let Some((account, after)) = rest.rsplit_once('@') {
                let (user, password) = account.split_once(':').unwrap_or((account, ""));
                // In `host:443/a@b` the colon starts a port.
                let is_port =
                    password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
                if !user.contains('/') && !is_port {
                    location = after;
                    self.escaped(password, place.with(Role::Password));
                    if place.matters() && password.is_empty() && is_random_segment(user) {
                        self.add(user.as_bytes(), Evidence::Strong);
                    }
                }
            }
            if place.matters() {
                let mut segments = location.split(['/', '?', '&', '#', ';', ',', '\'', ')']);
                let host = segments.next().unwrap_or_default();
                self.add_weak(host, place);
                if is_object_url(before, location) {
                    continue;
                }
                // The address of a Key Vault secret ends in its version.
                let is_vault = host.contains(".vault.")
                    && ["/secrets/", "/keys/", "/certificates/"]
                        .iter()
                        .any(|kind| location.contains(kind));
                let may_hold_ids = !place.is_called_secret();
                let mut previous = "";
                let segments = segments.filter(|segment| {
                    let follows_a_kind = precedes_an_id(std::mem::replace(&mut previous, *segment));
                    !(((follows_a_kind && may_hold_ids) || is_vault)
                        && segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
                });
                let is_token = |part: &&str| {
                    let is_opaque = || {
                        place.evidence(Shape::Opaque, part) == Some(Evidence::Strong)
                            && part.len() >= 32
                            && shape(part) == Shape::Opaque
                    };
                    !part.contains('=') && (is_random_segment(part) || is_opaque())
                };
                for token in segments.filter(is_token) {
                    self.add(token.as_bytes(), Evidence::Strong);
                }
            }
        }
    }
}

pub fn is_url(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+:-".contains(&byte))
    };
    // A search for one character is much quicker to set up.
    text.contains(':')
        && text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
        && !text.contains(' ')
}
