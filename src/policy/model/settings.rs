//! What an entry says of a producer besides its source, and the `overrides` that change it for some.

use strum::VariantArray;

use super::{Deprecated, Identity, Producer};
use crate::guard::Mode;
use crate::pattern::{Pattern, Patterns};
use crate::policy::sources::Encryption;
use crate::policy::syntax::{Field, Record, quoted};
use crate::release::HoldKind;

pub type ReadIdentities<'r> = &'r dyn Fn(Field) -> Vec<Identity>;

/// The keys that are given.
#[derive(Debug, Clone)]
pub struct Settings {
    pub withhold: Option<Patterns>,
    pub trust: Option<Patterns>,
    pub mode: Option<Mode>,
    pub encryption: Option<Encryption>,
    pub identities: Option<Vec<Identity>>,
    pub listed: Option<bool>,
    pub ephemeral: Option<bool>,
    holds: Option<Vec<HoldKind>>,
    owner: Option<String>,
    deprecated: Option<Deprecated>,
}

#[derive(Debug, Clone)]
pub struct Override {
    pub names: Pattern,
    pub settings: Settings,
    pub(super) digest: String,
}

impl Settings {
    pub(super) fn read(record: &mut Record, identities: ReadIdentities) -> Self {
        Self {
            holds: record.get("holds").map(|field| {
                field.stated_items().filter_map(|item| item.choice(&HoldKind::OPTIONAL)).collect()
            }),
            owner: record.optional("owner", Field::text),
            withhold: record.get("withhold").map(Field::patterns),
            trust: record.get("trust").map(Field::patterns),
            mode: record.optional("leak_guard", |field| field.choice(Mode::VARIANTS)),
            encryption: record.optional("encryption", Encryption::read),
            deprecated: record.optional("deprecated", Deprecated::read),
            identities: record.get("identities").map(identities),
            listed: record.optional("listed", Field::flag),
            ephemeral: record.optional("ephemeral", Field::flag),
        }
    }

    /// The first of these to match wins, and a definition has lost their order.
    pub(super) fn ordered_patterns(&self) -> Vec<&str> {
        self.deprecated.iter().flat_map(Deprecated::wildcards).collect()
    }

    pub(super) fn apply_to(self, producer: &mut Producer) {
        fn set<T>(place: &mut T, given: Option<T>) {
            given.into_iter().for_each(|value| *place = value);
        }
        set(&mut producer.rules.withhold, self.withhold);
        set(&mut producer.rules.trust, self.trust);
        set(&mut producer.rules.mode, self.mode);
        set(&mut producer.encryption, self.encryption.map(Some));
        set(&mut producer.identities, self.identities);
        set(&mut producer.listed, self.listed);
        set(&mut producer.ephemeral, self.ephemeral);
        set(&mut producer.holds, self.holds);
        set(&mut producer.owner, self.owner.map(Some));
        set(&mut producer.deprecated, self.deprecated);
    }
}

impl Override {
    /// In the order in which they apply: patterns as written, and then names.
    pub(super) fn read_all(field: Field, identities: ReadIdentities) -> Vec<Self> {
        let read = |entry: Field| {
            // Here it would take away what the entry says, which a commented-out list must not do.
            for key in entry.entries().into_iter().filter(|key| key.is_null()) {
                key.report(format!(
                    "{} is empty: write [] for none, or remove it",
                    quoted(key.key)
                ));
            }
            entry.record(|record| {
                let settings = Settings::read(record, identities);
                let digest = record.definition().digest(&settings.ordered_patterns());
                Some(Self { names: Pattern::new(entry.key), settings, digest })
            })
        };
        let mut all: Vec<_> = field.entries().into_iter().filter_map(read).collect();
        all.sort_by_key(|one| one.names.is_literal());
        all
    }
}
