//! Tells tainted instances apart without keeping their addresses, whose keys can be secrets.

use std::collections::BTreeSet;

use super::observer::Resource;
use super::{Json, Kind};
use crate::digest;

const MAX_TAINTS: usize = 1000;
const MAX_INDEX_BYTES: usize = 1024;

/// A bounded set of texts. It keeps the lowest, so the order of the file does not matter.
#[derive(Default)]
pub struct Lowest(pub BTreeSet<String>);

impl Lowest {
    pub fn insert(&mut self, text: String) {
        self.0.insert(text);
        if self.0.len() > MAX_TAINTS {
            self.0.pop_last();
        }
    }
}

/// The end of an instance's address: `[0]`, `["key"]` or nothing.
pub fn index_text(index: Option<Json>) -> String {
    match index.map(|index| (index.kind(), index.text())) {
        Some((_, text)) if text.len() > MAX_INDEX_BYTES => format!("[{}]", digest::of(text)),
        Some((Kind::Number, text)) => format!("[{text}]"),
        Some((Kind::String, text)) => format!("[{}]", serde_json::Value::from(text)),
        _ => String::new(),
    }
}

/// The digest of an instance's whole address, such as `module.a["x"].aws_instance.web[0]`.
pub fn digest_of(resource: &Resource, index_text: &str) -> String {
    let Resource { module, is_data, ty, name } = resource;
    let dot = if module.is_empty() { "" } else { "." };
    let mode = if *is_data { "data." } else { "" };
    digest::of(format!("{module}{dot}{mode}{ty}.{name}{index_text}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::guard::{Findings, Rules, screen};

    fn taints(state: Value) -> BTreeSet<String> {
        let (rules, earlier) = (Rules::default(), Findings::default());
        screen(state.to_string().as_bytes(), u64::MAX, &rules, &earlier).unwrap().taints
    }

    /// Its keys are sorted, so the instances come before the rest of their address.
    fn with_instances(instances: Value) -> Value {
        let resource = json!({"module": "module.a[\"x\"]", "mode": "managed", "type": "t",
            "name": "n", "instances": instances});
        json!({"version": 4, "resources": [resource]})
    }

    #[test]
    fn a_taint_is_the_digest_of_an_instances_address() {
        let state = with_instances(json!([
            {"status": "tainted"},
            {"status": "tainted", "index_key": 1},
            {"status": "tainted", "index_key": "1"},
            {"index_key": 2},
            {"index_key": 3, "deposed": "00000001"},
        ]));
        let digest = |index| digest::of(format!("module.a[\"x\"].t.n{index}"));
        assert_eq!(taints(state), BTreeSet::from(["", "[1]", "[\"1\"]"].map(digest)));
        assert!(taints(with_instances(json!([{"index_key": 2}]))).is_empty());
    }

    #[test]
    fn old_formats_give_the_same_digests() {
        let expected = BTreeSet::from([digest::of("module.a.t.n[1]")]);
        for (version, tainted, sound) in [
            (3, json!({"primary": {"tainted": true}}), json!({"primary": {"tainted": false}})),
            (1, json!({"tainted": [{"id": "a"}]}), json!({"tainted": []})),
        ] {
            let resources = json!({"t.n.0": sound, "t.n.1": tainted});
            let module = json!({"path": ["root", "a"], "resources": resources});
            assert_eq!(taints(json!({"version": version, "modules": [module]})), expected);
        }
    }

    #[test]
    fn taints_are_bounded_whatever_their_order() {
        let instance = |index: usize| json!({"status": "tainted", "index_key": index});
        let forwards = taints(with_instances((0..1500).map(instance).collect()));
        assert_eq!(forwards.len(), MAX_TAINTS);
        assert_eq!(taints(with_instances((0..1500).rev().map(instance).collect())), forwards);
    }
}
