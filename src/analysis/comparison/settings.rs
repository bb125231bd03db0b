//! The settings that decide who is believed or what a grant yields, and which of them differ.

use std::collections::{BTreeMap, BTreeSet};

use super::Setting;
use crate::guard::Mode;
use crate::pattern::{Pattern, Patterns};
use crate::policy::{AwsAccess, Encoding, KeySource, Mirror, MirrorKind, Policy, Source};

pub fn changed(old: &Policy, new: &Policy) -> Vec<Setting> {
    let (old, new) = (settings(old), settings(new));
    let places: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = places.into_iter().filter(|place| old.get(place) != new.get(place));
    let setting = |place @ (section, name, key): &(&'static str, &str, String)| Setting {
        section,
        name: (*name).to_owned(),
        key: key.clone(),
        old: old.get(place).cloned(),
        new: new.get(place).cloned(),
    };
    changed.map(setting).collect()
}

/// Values by section, name and key. Defaults are left out.
fn settings(policy: &Policy) -> BTreeMap<(&'static str, &str, String), String> {
    fn listed<'a>(texts: impl Iterator<Item = &'a str>) -> String {
        Vec::from_iter(texts.collect::<BTreeSet<_>>()).join(", ")
    }
    let patterns = |patterns: &Patterns| listed(patterns.iter().map(Pattern::as_str));
    let mut settings = BTreeMap::new();
    let mut set =
        |section, name, key: &str, value| settings.insert((section, name, key.to_owned()), value);
    for (name, issuer) in &policy.issuers {
        set("issuer", name.as_str(), "url", issuer.url.clone());
        set("issuer", name, "audience", listed(issuer.audiences.iter().map(String::as_str)));
        if let Some(lifetime) = issuer.session_lifetime {
            set("issuer", name, "session_lifetime", format!("{}s", lifetime.as_secs()));
        }
        match &issuer.keys {
            KeySource::Discovery { .. } | KeySource::Cluster(_) => None,
            KeySource::Url(url) => set("issuer", name, "jwks_url", url.to_string()),
            KeySource::File(path) => set("issuer", name, "jwks_file", path.display().to_string()),
        };
        for rule in &issuer.claims {
            set("issuer", name, &format!("claims > {}", rule.name()), patterns(&rule.any_of));
        }
    }
    for producer in policy.producer_entries() {
        let (name, rules) = (&producer.name, &producer.rules);
        set("producer", name, "source", producer.source.location());
        if let Source::S3(s3) = &producer.source {
            for (key, value) in endpoint_settings(&s3.access) {
                set("producer", name, &key, value);
            }
        }
        for (key, listed) in [("withhold", &rules.withhold), ("trust", &rules.trust)] {
            if !listed.0.is_empty() {
                set("producer", name, key, patterns(listed));
            }
        }
        if rules.mode != Mode::default() {
            set("producer", name, "leak_guard", rules.mode.as_str().to_owned());
        }
        for (key, is_set) in [("listed", producer.listed), ("ephemeral", producer.ephemeral)] {
            if is_set {
                set("producer", name, key, "true".into());
            }
        }
        // A later one counts over an earlier.
        if producer.overrides.len() > 1 {
            set(
                "producer",
                name,
                "order of overrides",
                Vec::from_iter(producer.overrides.iter().map(|one| one.names.to_string()))
                    .join("; "),
            );
        }
        for one in producer.overrides.iter() {
            let given = &one.settings;
            for (key, value) in [
                ("withhold", given.withhold.as_ref().map(patterns)),
                ("trust", given.trust.as_ref().map(patterns)),
                ("leak_guard", given.mode.map(|mode| mode.as_str().to_owned())),
                ("listed", given.listed.map(|flag| flag.to_string())),
                ("ephemeral", given.ephemeral.map(|flag| flag.to_string())),
            ] {
                let key = format!("overrides > {} > {key}", one.names);
                value.and_then(|value| set("producer", name, &key, value));
            }
        }
    }
    for (name, operator) in policy.operators.iter().filter(|(_, one)| !one.remit.is_everything()) {
        set("operator", name, "producers", patterns(&operator.remit.producers));
        set("operator", name, "consumers", patterns(&operator.remit.consumers));
    }
    for (name, consumer) in &policy.consumers {
        for Mirror { name: mirror, layout, kind, .. } in &consumer.mirrors {
            if let MirrorKind::Ssm(ssm) = kind {
                for (key, value) in endpoint_settings(&ssm.access) {
                    set("consumer", name, &format!("{mirror} > {key}"), value);
                }
            }
            if layout.encoding == Encoding::Json && !matches!(kind, MirrorKind::S3(_)) {
                set("consumer", name, &format!("{mirror} > encoding"), "json".into());
            }
            if layout.adopt {
                set("consumer", name, &format!("{mirror} > adopt"), "true".into());
            }
        }
    }
    settings
}

/// Custom endpoints send calls to another server, which no location shows.
fn endpoint_settings(access: &AwsAccess) -> impl Iterator<Item = (String, String)> {
    let endpoints = access.endpoints.iter();
    endpoints.map(|(service, url)| (format!("endpoints > {service}"), url.clone()))
}
