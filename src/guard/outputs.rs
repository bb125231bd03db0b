//! What the guard lets through. Its fields are private, so later stages can narrow a set of
//! outputs, and add to one only the stand-ins of `invented.rs`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// Why an output is not shared.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Sensitive,
    SuspectedSecret,
    Policy,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A value that may be shared, with its Terraform type. Both are compact JSON with sorted keys.
#[derive(Debug, Clone, Serialize)]
pub struct Shareable {
    value: Arc<RawValue>,
    #[serde(rename = "type")]
    ty: Arc<RawValue>,
}

impl Shareable {
    pub(super) fn new(value: Box<RawValue>, ty: Box<RawValue>) -> Self {
        Self { value: value.into(), ty: ty.into() }
    }

    /// Reads back what the store wrote. This bypasses the guard, so no other module may call it.
    pub fn restore(value: &str, ty: &str) -> serde_json::Result<Self> {
        Ok(Self::new(serde_json::from_str(value)?, serde_json::from_str(ty)?))
    }

    pub fn value(&self) -> &RawValue {
        &self.value
    }

    pub fn ty(&self) -> &RawValue {
        &self.ty
    }

    /// `string`, `list`, `object` and so on: the first word of the type.
    pub fn kind_of_type(&self) -> Option<&str> {
        self.ty.get().split('"').nth(1)
    }

    /// The contents, if the value is a string.
    pub fn as_string(&self) -> Option<String> {
        serde_json::from_str(self.value.get()).ok()
    }
}

impl PartialEq for Shareable {
    fn eq(&self, other: &Self) -> bool {
        self.value.get() == other.value.get() && self.ty.get() == other.ty.get()
    }
}

/// A state's root outputs after the guard: each is either shared or withheld.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Outputs {
    pub(super) shared: BTreeMap<String, Shareable>,
    pub(super) withheld: BTreeMap<String, Reason>,
}

impl Outputs {
    pub fn shared(&self) -> &BTreeMap<String, Shareable> {
        &self.shared
    }

    pub fn withheld(&self) -> &BTreeMap<String, Reason> {
        &self.withheld
    }

    pub fn is_empty(&self) -> bool {
        self.shared.is_empty() && self.withheld.is_empty()
    }

    /// Drops an output's value and type. Returns whether it was shared.
    pub fn withhold(&mut self, name: &str, reason: Reason) -> bool {
        let was_shared = self.shared.remove(name).is_some();
        if was_shared {
            self.withheld.insert(name.to_owned(), reason);
        }
        was_shared
    }

    /// Puts together what the store has read back. Nothing else may call this.
    pub fn from_stored(
        shared: BTreeMap<String, Shareable>,
        withheld: BTreeMap<String, Reason>,
    ) -> Self {
        Self { shared, withheld }
    }

    /// Reads the serialized form, in which the store keeps previews and older databases kept releases.
    /// Nothing else may call this: it bypasses the guard.
    pub fn restore(stored: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct StoredOutput {
            value: Box<RawValue>,
            #[serde(rename = "type")]
            ty: Box<RawValue>,
        }
        #[derive(Deserialize)]
        struct Stored {
            shared: BTreeMap<String, StoredOutput>,
            withheld: BTreeMap<String, Reason>,
        }
        let Stored { shared, withheld } = serde_json::from_str(stored)?;
        let restore =
            |(name, output): (_, StoredOutput)| (name, Shareable::new(output.value, output.ty));
        Ok(Self { shared: shared.into_iter().map(restore).collect(), withheld })
    }
}
