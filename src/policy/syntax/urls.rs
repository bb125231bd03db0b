//! The one judge of the URLs in a policy. It looks only at the text: names are filtered when they
//! are resolved.

use url::Url;

use crate::address;

/// What a URL must be, besides what all must: HTTP or HTTPS, with no credentials and no link-local
/// or metadata address.
#[derive(Debug, Clone, Copy)]
pub struct UrlRule {
    /// Plain HTTP is allowed only on loopback.
    needs_https: bool,
    /// It names a server, with no path, query or fragment.
    needs_origin: bool,
}

/// Why a URL is refused. The text says what it must be, and never repeats it: a URL can hold a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum UrlFault {
    #[error("an http:// or https:// URL without a user name or password")]
    Malformed,
    #[error("a URL whose host is no link-local address: cloud metadata services live there")]
    LinkLocal,
    #[error("an https:// URL (http:// only on loopback)")]
    NotHttps,
    #[error("a server's address, with no path or query")]
    NotAnOrigin,
}

impl UrlRule {
    pub const ANY: Self = Self { needs_https: false, needs_origin: false };
    pub const HTTPS: Self = Self { needs_https: true, needs_origin: false };
    pub const ANY_ORIGIN: Self = Self { needs_https: false, needs_origin: true };
    pub const HTTPS_ORIGIN: Self = Self { needs_https: true, needs_origin: true };

    pub fn judge(self, text: &str) -> Result<Url, UrlFault> {
        let url = Url::parse(text).map_err(|_| UrlFault::Malformed)?;
        let has_credentials = !url.username().is_empty() || url.password().is_some();
        let is_origin = url.path() == "/" && url.query().is_none() && url.fragment().is_none();
        if has_credentials || !matches!(url.scheme(), "http" | "https") {
            Err(UrlFault::Malformed)
        } else if address::names_forbidden_address(&url) {
            Err(UrlFault::LinkLocal)
        } else if self.needs_https && !address::is_protected(&url) {
            Err(UrlFault::NotHttps)
        } else if self.needs_origin && !is_origin {
            Err(UrlFault::NotAnOrigin)
        } else {
            Ok(url)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::UrlFault::{LinkLocal, Malformed, NotAnOrigin, NotHttps};
    use super::*;

    #[test]
    fn rules_differ_only_in_https_and_in_paths() {
        let rules = [UrlRule::ANY, UrlRule::HTTPS, UrlRule::ANY_ORIGIN, UrlRule::HTTPS_ORIGIN];
        let (not_https, not_an_origin) = (Some(NotHttps), Some(NotAnOrigin));
        for (text, expected) in [
            ("https://a.example", [None; 4]),
            ("HTTPS://a.example:8443/", [None; 4]),
            ("https://10.0.0.1", [None; 4]),
            ("http://localhost:8500", [None; 4]),
            ("http://127.0.0.1", [None; 4]),
            ("http://[::1]", [None; 4]),
            ("http://a.example", [None, not_https, None, not_https]),
            ("http://10.0.0.1", [None, not_https, None, not_https]),
            ("http://localhost.example", [None, not_https, None, not_https]),
            ("http://a.example/b", [None, not_https, not_an_origin, not_https]),
            ("https://a.example/b", [None, None, not_an_origin, not_an_origin]),
            ("https://a.example?b", [None, None, not_an_origin, not_an_origin]),
            ("https://a.example#b", [None, None, not_an_origin, not_an_origin]),
            ("http://169.254.0.1/b", [Some(LinkLocal); 4]),
            ("https://0xA9FE0001", [Some(LinkLocal); 4]),
            ("https://[::ffff:169.254.0.1]", [Some(LinkLocal); 4]),
            ("https://[fe80::1]", [Some(LinkLocal); 4]),
            ("https://[fd00:ec2::254]", [Some(LinkLocal); 4]),
            ("", [Some(Malformed); 4]),
            ("a.example", [Some(Malformed); 4]),
            ("ftp://localhost", [Some(Malformed); 4]),
            ("https://user@a.example", [Some(Malformed); 4]),
            ("https://:password@a.example", [Some(Malformed); 4]),
        ] {
            assert_eq!(rules.map(|rule| rule.judge(text).err()), expected, "{text}");
        }
    }
}
