//! Formats that their issuers document: as credentials, or as public.

use super::keys::one_of;
use super::shapes::{fits_a_name, is_digits, is_hex};

/// Whether one of the space-separated prefixes starts the text.
fn starts(text: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| text.starts_with(prefix))
}

/// A token or a password's hash. No key or name makes one harmless.
pub fn is_credential(text: &str) -> bool {
    let kind = text.split_inclusive(['_', '-', '.']).next().unwrap_or_default();
    let has_prefix = one_of!(kind, "ghp_" "gho_" "ghs_" "ghu_" "ghr_" "github_" "glpat-" "glrt-"
        "gldt-" "glsa_" "glc_" "xoxb-" "xoxp-" "xapp-" "sk_" "sk-" "rk_" "whsec_" "hvs." "hvb."
        "SG." "npm_" "pypi-" "dop_" "dckr_" "shpat_" "hf_" "GOCSPX-" "ya29." "tskey-" "NRAK-");
    text.len() >= 24
        && (has_prefix
            || one_of!(text.get(..4).unwrap_or_default(), "AIza" "dapi" "$2a$" "$2b$" "$2y$")
            || (text.starts_with("eyJ") && text.contains('.')))
}

/// An id, a digest or a public key.
pub fn is_public(text: &str) -> bool {
    let (kind, rest) = text.split_once(['_', '-', '.', ':', '/', '=']).unwrap_or_default();
    let is_alphanumeric = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_sized = |start: &str, length| text.starts_with(start) && text.len() == length;
    is_image(text)
        || match kind {
            "sha1" | "sha256" | "sha384" | "sha512" | "md5" | "MD5" | "h1" => rest.len() >= 24,
            "ocid1" | "serviceAccount" => fits_a_name(rest.as_bytes()) && rest.contains('.'),
            "organizations" | "folders" => is_digits(rest),
            "system" if rest.starts_with("serviceaccount:") => true,
            // Stripe's and Mapbox's keys for browsers, and the ids of Stripe's objects.
            "pk" => starts(rest, "live_ test_ eyJ"),
            "acct" | "price" | "cus" => matches!(rest.len(), 14 | 16 | 24) && is_alphanumeric(rest),
            // Auth0's connections, roles and organizations.
            "con" | "rol" | "org" => rest.len() == 16 && is_alphanumeric(rest),
            // KMS's keys for several regions, and SendGrid's templates.
            "mrk" | "d" => rest.len() == 32 && is_hex(rest),
            // GitHub's client ids and node ids.
            "phc" | "nodekey" => rest.len() >= 40,
            "Iv1" => rest.len() == 16 && is_hex(rest),
            "R" | "O" | "U" | "T" => starts(rest, "kgD kwD"),
            "v" => starts(rest, "DKIM1 DMARC1 spf1"),
            "google" => rest.starts_with("site-verification="),
            "us" | "eu" | "ap" | "ca" | "sa" => is_user_pool(text) || is_identity_pool(text),
            // The ids of Okta, the client ids of GitHub, Datadog and Google, age's recipients, Twilio's SIDs.
            "" if is_alphanumeric(text) => {
                ["0oa", "00u", "00g", "Iv23", "Ov23"].iter().any(|start| is_sized(start, 20))
                    || is_sized("age1", 62)
                    || (is_sized("pub", 35) && text.get(3..).is_some_and(is_lower_hex))
                    || (["AC", "SK", "MG", "VA"].iter().any(|start| is_sized(start, 34))
                        && text.get(2..).is_some_and(is_lower_hex))
                    || (is_sized("1", 21) && is_digits(text))
            }
            _ => false,
        }
}

/// What PGP, AWS KMS, Vault or Sealed Secrets have encrypted, and which is made to be shared.
pub fn is_ciphertext(text: &str) -> bool {
    text.len() >= 100
        && starts(
            text,
            "wcBMA wcDMA wcFMA wV4D hQEMA hQGMA hQIMA hF4D AQICAH AQIDAH AQECAH vault:v",
        )
        || (text.len() >= 300 && starts(text, "AgA AgB AgC AgD"))
}

/// A container image that is pinned to a digest or a commit.
fn is_image(text: &str) -> bool {
    let Some((name, pin)) = text.rsplit_once(':') else { return false };
    let is_commit = || name.contains('/') && !name.contains([':', '@']) && pin.len() == 40;
    (name.ends_with("@sha256") || is_commit()) && is_lower_hex(pin) && fits_a_name(name.as_bytes())
}

/// Whether a URL is of a kind whose path only names something.
pub fn is_object_url(up_to_scheme: &str, location: &str) -> bool {
    let scheme = up_to_scheme.rsplit(|c: char| !c.is_ascii_alphanumeric()).next();
    one_of!(scheme.unwrap_or_default(), "s3" "gs" "oci" "spiffe" "op")
        && !location.contains(['?', ',', ';'])
}

fn is_lower_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_region(text: &str) -> bool {
    text.len() <= 16 && text.split('-').count() == 3 && text.ends_with(|c: char| c.is_ascii_digit())
}

fn is_user_pool(text: &str) -> bool {
    text.split_once('_').is_some_and(|(region, id)| is_region(region) && id.len() == 9)
}

fn is_identity_pool(text: &str) -> bool {
    text.split_once(':').is_some_and(|(region, id)| is_region(region) && id.len() == 36)
}

/// Says where a secret is kept, in the syntax of a tool that fetches it.
pub fn is_reference(text: &str) -> bool {
    let is_variable = |name: &str| {
        name.contains('_') && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let is_template = |open| text.starts_with(open) && text.ends_with(" }}");
    let (kind, rest) = text.split_once([':', '/']).unwrap_or_default();
    let is_location = || {
        rest.contains('/')
            && rest.bytes().all(|byte| byte.is_ascii_lowercase() || b"/-_#.".contains(&byte))
    };
    (one_of!(kind, "vault" "secret" "kv" "ssm" "file") && is_location())
        || (one_of!(kind, "env" "os.environ") && is_variable(rest))
        || text.strip_prefix('%').and_then(|rest| rest.strip_suffix('%')).is_some_and(is_variable)
        || is_template("${{ secrets.")
        || is_template("{{ .")
}

/// In a URL's path, what follows one of these names an object and opens nothing.
pub fn precedes_an_id(segment: &str) -> bool {
    one_of!(segment, "id" "accounts" "zones" "tenants" "projects" "organizations" "versions"
        "commit" "commits" "clusters" "applications" "realms")
}
