//! Tells the names and settings of infrastructure from the passwords that people choose.

use super::keys::one_of;
use super::shapes::{is_digits, is_hex};

const MAX_SETTING_BYTES: usize = 160;

pub fn is_setting(text: &str) -> bool {
    text.len() <= MAX_SETTING_BYTES
        && (is_version(text)
            || is_schedule(text)
            || is_quantity(text)
            || is_algorithm(text)
            || is_made_of_terms(text))
}

/// As `orders-db-credentials`.
pub fn names_a_secret(text: &str) -> bool {
    let last = text.rsplit(['-', '_', '/']).next().unwrap_or_default();
    one_of!(last, "credentials" "creds" "tls" "cert") && is_setting(text)
}

/// As `v1.2.3-rc.1+build.7`.
fn is_version(text: &str) -> bool {
    let mut parts = text.trim_start_matches(['v', '~', '^', '>', '=', ' ']).split(['.', '-', '+']);
    let is_number = |part: &str| (1..=4).contains(&part.len()) && is_digits(part);
    let is_tag = |part: &str| part.len() <= 12 && part.bytes().all(|b| b.is_ascii_alphanumeric());
    text.len() <= 48
        && text.contains('.')
        && parts.by_ref().take(2).filter(|part| is_number(part)).count() == 2
        && parts.all(is_tag)
}

fn is_schedule(text: &str) -> bool {
    let is_field = |field: &str| {
        field.len() <= 12 && !field.contains(|c: char| c.is_ascii_lowercase()) && !field.is_empty()
    };
    let is_call = text.starts_with("cron(") || text.starts_with("rate(");
    (is_call && text.ends_with(')'))
        || (text.contains('*') && text.split(' ').count() >= 5 && text.split(' ').all(is_field))
}

/// An amount with its unit, an account or phone number, or a colour.
fn is_quantity(text: &str) -> bool {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    (unit.len() < text.len()
        && one_of!(unit, "ms" "s" "m" "h" "Mi" "Gi" "MB" "GB" "MiB" "GiB"
        "m0s" "m30s" "h0m0s" "h30m" "h30m0s"))
        || (text.len() == 12 && unit.is_empty())
        || text.strip_prefix('+').is_some_and(|number| number.len() >= 10 && is_digits(number))
        || text.strip_prefix('#').is_some_and(|colour| colour.len() == 6 && is_hex(colour))
}

/// As `SHA256` and `HS512`.
fn is_algorithm(text: &str) -> bool {
    let name = text.trim_end_matches(|c: char| c.is_ascii_digit());
    one_of!(&text[name.len()..], "128" "256" "384" "512" "2048" "4096")
        && one_of!(name, "SHA" "sha" "HS" "RS" "ES" "PS" "AES" "aes" "RSA" "HmacSHA")
}

/// Words, of which about half are the trade's own, with at most a short random suffix.
fn is_made_of_terms(text: &str) -> bool {
    let text = text.strip_prefix('#').unwrap_or(text);
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:,|".contains(&byte)) {
        return false;
    }
    let parts = || text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
    let part_count = parts().count();
    let (mut words, mut terms, mut weight) = (0, 0, 0);
    let mut has_a_sure_term = false;
    for (index, part) in parts().enumerate() {
        if !is_readable(part) {
            // As AWS ends a secret's name, and `random_id` a bucket's.
            let longest = if is_hex(part) { 8 } else { 6 };
            if index >= 2 && index + 1 == part_count && part.len() <= longest {
                continue;
            }
            return false;
        }
        for word in camel_words(part).filter(|word| word.len() >= 2) {
            let word = word.to_ascii_lowercase();
            if one_of!(word.as_str(), "pass" "password" "passwd" "pwd" "pw" "secret" "key" "token")
                && !text.contains('/')
            {
                return false;
            }
            words += 1;
            let singular = word.strip_suffix('s').map_or(0, weight_of);
            let found = weight_of(&word).max(singular);
            (terms, weight) = (terms + found.min(1), weight + found);
            // Short terms such as `db` turn up inside random text.
            let shortest = if camel_words(part).count() == 1 { 3 } else { 4 };
            has_a_sure_term |= found > 0 && word.len() >= shortest;
        }
    }
    // `Backup2031` and `Winter-Backup-77` are how people make passwords.
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    let is_numbered_word = has_digit
        && (words < 2 || (part_count == 1 && text.ends_with(|c: char| c.is_ascii_digit())));
    let is_dated = text.contains(|c: char| c.is_ascii_uppercase())
        && text.contains(|c: char| c.is_ascii_lowercase())
        && text.bytes().rev().take_while(u8::is_ascii_digit).count() >= 2
        && terms * 3 <= words * 2;
    has_a_sure_term && weight * 2 >= words && !is_numbered_word && !is_dated
}

/// Neither random, nor a word with digits for some of its letters.
fn is_readable(part: &str) -> bool {
    let bytes = part.as_bytes();
    let digits_in_words = bytes.windows(2).any(|pair| matches!(pair, [b'0'..=b'9', b'a'..=b'z']));
    let is_code = part.len() <= 4 && !bytes.iter().any(u8::is_ascii_uppercase);
    let is_size = one_of!(part.trim_start_matches(|c: char| c.is_ascii_digit()), "xlarge" "th");
    let stray_letters = || camel_words(part).filter(|word| word.len() <= 2).count();
    let has_vowel = |word: &str| word.len() <= 5 || word.contains(|c| "aeiouyAEIOUY".contains(c));
    is_code
        || is_size
        || (!digits_in_words
            && stray_letters() <= 2
            && camel_words(part).all(|word| word.len() <= 15 && has_vowel(word))
            && part.split(|c: char| !c.is_ascii_digit()).all(|number| number.len() <= 12))
}

/// `ELBSecurityV2` gives `ELB`, `Security` and `V`.
fn camel_words(part: &str) -> impl Iterator<Item = &str> {
    let mut rest = part;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
        let capitals = rest.bytes().take_while(u8::is_ascii_uppercase).count();
        let small = rest.bytes().skip(capitals).take_while(u8::is_ascii_lowercase).count();
        let length = if capitals > 1 && small > 0 { capitals - 1 } else { capitals + small };
        let (word, after) = rest.split_at_checked(length).filter(|_| length > 0)?;
        rest = after;
        Some(word)
    })
}

/// How surely a word belongs to a name. Some are also the everyday words of passphrases.
fn weight_of(word: &str) -> usize {
    let is_stage = one_of!(word, "prod" "prd" "production" "staging" "stg" "dev" "development" "qa"
        "uat" "sandbox" "preview" "canary" "primary" "secondary" "replica" "main" "shared" "stable"
        "internal" "external" "public" "private" "default" "standard" "premium" "legacy" "release");
    let is_place = one_of!(word, "us" "eu" "ap" "east" "west" "north" "south" "central" "northeast"
        "southeast" "europe" "america" "asia" "australia" "africa" "pacific" "utc" "westeurope"
        "northeurope" "eastus" "westus" "centralus" "uksouth" "global" "regional" "zone");
    let is_thing = one_of!(word, "app" "api" "web" "svc" "service" "server" "cluster" "node" "pool"
        "worker" "runner" "agent" "db" "database" "sql" "cache" "queue" "topic" "bucket" "storage"
        "log" "metric" "event" "alert" "backup" "archive" "artifact" "asset" "upload" "config"
        "network" "vpc" "vnet" "subnet" "gateway" "ingress" "proxy" "dns" "cdn" "lb" "rg" "kv" "sa"
        "role" "policy" "group" "team" "ops" "oncall" "platform" "infra" "deploy" "deployer" "ci"
        "build" "pipeline" "job" "task" "function" "lambda" "registry" "repo" "reader" "writer"
        "readonly" "analytics" "monitoring" "billing" "payment" "order" "report" "data" "index"
        "stream" "bot" "backend" "frontend" "tenant" "stack" "instance" "credential" "creds" "cert");
    let is_product = one_of!(word, "aws" "gcp" "azure" "eks" "aks" "gke" "ecs" "rds" "iam" "kms"
        "elb" "kube" "helm" "vault" "postgres" "postgresql" "mysql" "aurora" "redis" "kafka" "nginx"
        "linux" "windows" "ubuntu" "debian" "alpine" "python" "nodejs" "java" "dotnet" "docker"
        "terraform" "github" "datadog" "grafana" "prometheus" "letsencrypt" "oidc" "oauth" "saml");
    let is_option = one_of!(word, "tls" "ssl" "http" "tcp" "grpc" "json" "yaml" "utf" "sha" "aes"
        "gcm" "rsa" "sasl" "scram" "gzip" "nano" "micro" "small" "medium" "large" "xlarge" "debug"
        "info" "warn" "warning" "error" "verbose" "strict" "require" "verify" "full" "enable"
        "disable" "allow" "deny" "always" "never" "auto" "automatic" "manual" "active" "inactive"
        "read" "write" "only" "hourly" "daily" "weekly" "monthly" "mon" "tue" "wed" "thu" "fri"
        "sat" "sun" "gen" "ssd" "lrs" "zrs" "spot" "encrypted" "managed");
    if is_stage || is_product || (is_thing && word.len() <= 3) {
        2
    } else {
        usize::from(is_place || is_thing || is_option)
    }
}
