//! A token that asks for a preview or for placeholders. Terraform passes on nothing but a token, so the wish is
//! put around one. It grants nothing.

use super::session_key::PREFIX;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rehearsal {
    pub preview: Option<PreviewId>,
    pub placeholders: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PreviewId(u128);

impl PreviewId {
    pub fn random() -> Self {
        let digest = crate::digest::of(super::random_key());
        digest.get(..32).and_then(|hex| hex.parse().ok()).unwrap_or(Self(0))
    }
}

impl std::fmt::Display for PreviewId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}

impl std::str::FromStr for PreviewId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = u128::from_str_radix(text.trim(), 16).ok().filter(|_| text.trim().len() == 32);
        id.map(Self)
            .ok_or("a preview's id is 32 hexadecimal digits, as `outcrop preview` prints it")
    }
}

impl Rehearsal {
    /// It looks like a session, which no command trades or sends to another server.
    pub fn around(self, token: &str) -> String {
        let preview = self.preview.map(|id| id.to_string()).unwrap_or_default();
        format!(
            "{PREFIX}.{preview}.{}.{}",
            if self.placeholders { "p" } else { "" },
            Self::split(token).1
        )
    }

    /// With the token inside. Text that is neither stays whole, and is then no valid token.
    pub fn split(token: &str) -> (Option<Self>, &str) {
        let parsed = || {
            let (preview, rest) = token.strip_prefix(PREFIX)?.strip_prefix('.')?.split_once('.')?;
            let (flags, inner) = rest.split_once('.')?;
            let preview = if preview.is_empty() { None } else { Some(preview.parse().ok()?) };
            Some((Some(Self { preview, placeholders: flags == "p" }), inner))
        };
        parsed().unwrap_or((None, token))
    }
}
