//! Every key of the files that the other parts do not compare. A new key is reported here unless it is
//! listed below, so none can be overlooked.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use url::Url;

use super::Setting;
use crate::pattern::Pattern;

/// Paths, with all that is below them.
const COMPARED_ELSEWHERE: &str = "issuer/url issuer/audience issuer/claims issuer/jwks_url issuer/jwks_file issuer/session_lifetime \
    consumer/reads consumer/identities operator/identities operator/producers operator/consumers \
    producer/identities producer/withhold producer/trust producer/leak_guard producer/listed producer/ephemeral \
    producer/source/s3/endpoints consumer/mirrors/*/ssm/endpoints consumer/mirrors/*/*/prefix \
    consumer/mirrors/*/*/encoding consumer/mirrors/*/*/adopt consumer/mirrors/*/ssm/region";
const LOCATING: &str = "bucket key path prefix workspace workspace_key_prefix workspace_dir storage_account_name container_name \
    address schema_name table_name hostname organization workspaces secret_suffix namespace";
const ORDERED: [&str; 3] = ["aad", "config_paths", "impersonate_service_account_delegates"];
const OF_NO_BEARING: &str = "test producer/owner producer/deprecated */allow_broad";

/// Each is a policy's files as JSON, with `for_each` expanded.
pub fn changed(old: &Value, new: &Value) -> Vec<Setting> {
    let (old, new) = (leaves(old), leaves(new));
    let places: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = places
        .into_iter()
        .filter(|place| old.get(*place) != new.get(*place) && !is_left_out(place.0, &place.2));
    let setting = |place: &Place| Setting {
        section: place.0,
        name: place.1.clone(),
        key: place.2.join(" > "),
        old: old.get(place).cloned(),
        new: new.get(place).cloned(),
    };
    changed.map(setting).collect()
}

fn is_left_out(section: &str, path: &[String]) -> bool {
    // An override has the keys of a producer.
    let path = if path.len() > 2 && path[0] == "overrides" { &path[2..] } else { path };
    let steps = Vec::from_iter([section].into_iter().chain(path.iter().map(String::as_str)));
    let is_below = |listed: &str| {
        listed.split('/').count() <= steps.len()
            && listed.split('/').zip(&steps).all(|(one, step)| Pattern::new(one).matches(step))
    };
    matches!(steps[..], ["producer", "source", _, key, ..] if LOCATING.split_whitespace().any(|it| it == key))
        || [COMPARED_ELSEWHERE, OF_NO_BEARING]
            .into_iter()
            .flat_map(str::split_whitespace)
            .any(is_below)
}

/// A section, an entry's name, and the keys that lead to a value.
type Place = (&'static str, String, Vec<String>);

fn leaves(files: &Value) -> BTreeMap<Place, String> {
    let members = |map: &Value| map.as_object().cloned().into_iter().flatten();
    let mut leaves = BTreeMap::new();
    for (section, entries) in members(files).flat_map(|(_, file)| members(&file)) {
        let known =
            ["issuer", "producer", "consumer", "operator", "event", "alert", "test", "console"];
        let section = known.into_iter().find(|it| section.starts_with(it)).unwrap_or("section");
        let entries = if section == "console" {
            vec![("settings".to_owned(), entries)]
        } else {
            members(&entries).collect()
        };
        for (name, entry) in entries {
            walk(&entry, &mut Vec::new(), &mut |path, text| {
                drop(leaves.insert((section, name.clone(), path.to_vec()), text))
            });
        }
    }
    leaves
}

fn walk(value: &Value, path: &mut Vec<String>, found: &mut impl FnMut(&[String], String)) {
    // A lone item stands for a list of one.
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let is_named = path.len() == 1 && matches!(&*path[0], "mirrors" | "triggers");
    if !items.iter().any(Value::is_object) {
        let mut texts = Vec::from_iter(items.iter().filter_map(Value::as_str).map(shown));
        if !path.last().is_some_and(|key| ORDERED.contains(&key.as_str())) {
            texts.sort();
            texts.dedup();
        }
        return match (value.is_null(), texts.is_empty()) {
            (true, _) => {}
            (_, true) if is_named => {}
            (_, true) => found(path, "[]".into()),
            _ => found(path, texts.join(", ")),
        };
    }
    for (index, item) in items.iter().enumerate() {
        let members = || item.as_object().into_iter().flatten();
        let kind = || {
            members()
                .find(|(key, value)| value.is_object() && *key != "on")
                .map(|(key, _)| key.clone())
        };
        let label = if is_named {
            item["name"].as_str().map(str::to_owned).or_else(kind)
        } else {
            (items.len() > 1).then(|| (index + 1).to_string())
        };
        let depth = path.len();
        if depth > 1 && members().next().is_none() {
            found(path, "{}".into());
        }
        for (key, member) in members() {
            path.extend(label.iter().chain([key]).cloned());
            walk(member, path, found);
            path.truncate(depth);
        }
    }
}

/// The path of a URL can be a secret, and a comparison is posted to pull requests.
fn shown(text: &str) -> String {
    match Url::parse(text).ok().filter(|url| {
        url.has_host()
            && (url.path().len() > 1 || url.query().is_some() || url.password().is_some())
    }) {
        Some(url) => format!(
            "{}://{}/… ({:.8})",
            url.scheme(),
            &url[url::Position::BeforeHost..url::Position::AfterPort],
            crate::digest::of(text)
        ),
        None => text.to_owned(),
    }
}
