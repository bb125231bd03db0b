//! Fetches the keys of encrypted states, and finds the one that opens a state.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use secrecy::ExposeSecret;

use super::threads::Threads;
use crate::connect::aws::Aws;
use crate::connect::kms::KeyServices;
use crate::connect::secret;
use crate::guard::{self, Findings, Rules, Screened};
use crate::policy::{Encryption, KeyProvider, KeyService, Secret, StateKey};
use crate::state::{DataKey, Derivation, Envelope, Plaintext, Recipe, StateError, WrappedKey};

const CACHED_KEYS: u64 = 4096;
/// So long can a key be used after KMS would refuse it.
const UNWRAPPED_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// OpenTofu makes a new data key at each write, so the caches serve states that are read again:
/// those that no key opens, and those that are read anew after an approval or a change of policy.
pub struct Keyring {
    services: KeyServices,
    /// By the passphrase's digest.
    derived: Cache<(String, Derivation), DataKey>,
    unwrapped: Cache<(KeyService, WrappedKey), Option<DataKey>>,
    derivations: Threads,
    decryptions: Threads,
}

enum Contents {
    Plain(Box<Screened>),
    Sealed(Arc<Envelope>),
}

impl Keyring {
    pub fn new(aws: Aws, http: reqwest::Client) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            services: KeyServices::new(aws, http),
            derived: Cache::new(CACHED_KEYS),
            unwrapped: Cache::builder()
                .max_capacity(CACHED_KEYS)
                .time_to_live(UNWRAPPED_LIFETIME)
                .build(),
            derivations: Threads::new(cores.div_ceil(2)),
            decryptions: Threads::new(cores.max(4)),
        }
    }

    /// Does for the whole `file` of a producer with `encryption` what `guard::screen` does for others.
    pub async fn screen(
        &self,
        file: Vec<u8>,
        encryption: &Encryption,
        rules: &Rules,
        earlier: &Findings,
    ) -> Result<Screened, StateError> {
        let (rules, earlier) = (rules.clone(), earlier.clone());
        let screen = move |state: &[u8]| guard::screen(state, u64::MAX, &rules, &earlier);
        let screen_as_it_is = screen.clone();
        let contents = self.decryptions.run(move || match screen_as_it_is(&file) {
            Err(StateError::Encrypted) => Ok(Contents::Sealed(Envelope::parse(&file)?.into())),
            screened => screened.map(Box::new).map(Contents::Plain),
        });
        match contents.await?? {
            Contents::Plain(screened) if encryption.allows_unencrypted => Ok(*screened),
            Contents::Plain(_) => Err(StateError::Unencrypted),
            Contents::Sealed(envelope) => {
                let plaintext = self.open(envelope, &encryption.keys).await?;
                self.decryptions.run(move || screen(&plaintext)).await?
            }
        }
    }

    async fn open(
        &self,
        envelope: Arc<Envelope>,
        keys: &[StateKey],
    ) -> Result<Plaintext, StateError> {
        let mut failure = StateError::NoKeyApplies;
        for key in keys {
            for recipe in envelope.recipes(key.alias.as_deref()) {
                let fetched = match (&key.provider, recipe) {
                    (KeyProvider::Passphrase(passphrase), Recipe::Pbkdf2(derivation)) => {
                        self.derive(passphrase, derivation).await.map(Some)
                    }
                    (
                        KeyProvider::Service(service),
                        Recipe::AwsKms(wrapped) | Recipe::Wrapped(wrapped),
                    ) if matches!(**service, KeyService::Aws(_))
                        == matches!(recipe, Recipe::AwsKms(_)) =>
                    {
                        self.unwrap_key(service, wrapped).await
                    }
                    _ => continue,
                };
                if let Ok(Some(data_key)) = fetched {
                    let (envelope, aad) = (envelope.clone(), key.aad.clone());
                    let opened = self.decryptions.run(move || envelope.open(&data_key, &aad));
                    if let Some(plaintext) = opened.await?? {
                        return Ok(plaintext);
                    }
                } else if let Err(unavailable) = fetched {
                    // A later key may still fit. If none does, this one may have been the right one.
                    failure = unavailable;
                }
                if failure == StateError::NoKeyApplies {
                    failure = StateError::WrongKey;
                }
            }
        }
        Err(failure)
    }

    async fn derive(&self, secret: &Secret, how: &Derivation) -> Result<DataKey, StateError> {
        let passphrase = secret::reveal(secret).await.map_err(StateError::KeyUnavailable)?;
        let (id, how) = ((crate::digest::of(passphrase.expose_secret()), how.clone()), how.clone());
        let derived = self.derivations.run(move || how.derive(&passphrase));
        self.derived.try_get_with(id, derived).await.map_err(Arc::unwrap_or_clone)
    }

    async fn unwrap_key(
        &self,
        key: &KeyService,
        wrapped: &WrappedKey,
    ) -> Result<Option<DataKey>, StateError> {
        let id = (key.clone(), wrapped.clone());
        let unwrapped =
            self.unwrapped.try_get_with(id, Box::pin(self.services.unwrap_key(key, wrapped))).await;
        unwrapped.map_err(|why| StateError::KeyUnavailable(Arc::unwrap_or_clone(why)))
    }
}
