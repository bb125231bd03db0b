//! What an encrypted state says about how to get its key. Whoever can write the state chooses all
//! of it, so all of it is bounded.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use aws_lc_rs::pbkdf2;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::{ExposeSecret, ExposeSecretMut, SecretSlice, SecretString};
use serde::Deserialize;

use super::StateError;

const AES_KEY_BYTES: [usize; 3] = [16, 24, 32];
const MALFORMED: StateError = StateError::Envelope("a key provider's metadata cannot be read");

pub type DataKey = Arc<SecretSlice<u8>>;

pub enum Recipe {
    Pbkdf2(Derivation),
    AwsKms(WrappedKey),
    /// By Google, Azure or OpenBao, whose entries look alike.
    Wrapped(WrappedKey),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Derivation {
    salt: Vec<u8>,
    iterations: NonZeroU32,
    hash_function: HashFunction,
    key_length: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
enum HashFunction {
    Sha256,
    Sha512,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct WrappedKey {
    pub blob: Vec<u8>,
    /// AWS's encryption context, or the other members of another service's entry.
    pub context: Option<BTreeMap<String, String>>,
}

impl WrappedKey {
    pub fn detail(&self, name: &str) -> Option<&str> {
        self.context.as_ref()?.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }
}

#[derive(Deserialize)]
struct Metadata {
    salt: Option<String>,
    iterations: Option<NonZeroU64>,
    hash_function: Option<HashFunction>,
    key_length: Option<usize>,
    ciphertext_blob: Option<String>,
    ciphertext: Option<String>,
    encryption_context: Option<BTreeMap<String, String>>,
}

impl Recipe {
    /// An alias hides the provider's type, so the members tell it. `None` for another type, and for
    /// a key that AES could not have used.
    pub(super) fn parse(entry: &str) -> Result<Option<Self>, StateError> {
        let decode = |text: &str| BASE64_STANDARD.decode(text).map_err(|_| MALFORMED);
        let metadata: Option<Metadata> =
            serde_json::from_slice(&decode(entry)?).map_err(|_| MALFORMED)?;
        Ok(match metadata {
            Some(Metadata { ciphertext_blob: Some(blob), encryption_context: context, .. }) => {
                Some(Self::AwsKms(WrappedKey { blob: decode(&blob)?, context }))
            }
            Some(Metadata { ciphertext: Some(blob), .. }) => {
                let members: BTreeMap<String, serde_json::Value> =
                    serde_json::from_slice(&decode(entry)?).map_err(|_| MALFORMED)?;
                let texts = members
                    .into_iter()
                    .filter_map(|(name, value)| Some((name, value.as_str()?.to_owned())));
                Some(Self::Wrapped(WrappedKey {
                    blob: decode(&blob)?,
                    context: Some(texts.collect()),
                }))
            }
            Some(Metadata {
                salt: Some(salt),
                iterations: Some(iterations),
                hash_function: Some(hash_function),
                key_length: Some(key_length),
                ..
            }) if AES_KEY_BYTES.contains(&key_length) => Some(Self::Pbkdf2(Derivation {
                salt: decode(&salt)?,
                iterations: iterations.try_into().unwrap_or(NonZeroU32::MAX),
                hash_function,
                key_length,
            })),
            _ => None,
        })
    }

    pub(super) fn iterations(&self) -> u64 {
        match self {
            Self::Pbkdf2(derivation) => derivation.iterations.get().into(),
            Self::AwsKms(_) | Self::Wrapped(_) => 0,
        }
    }
}

impl Derivation {
    /// Slow by design.
    pub fn derive(&self, passphrase: &SecretString) -> DataKey {
        let algorithm = match self.hash_function {
            HashFunction::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            HashFunction::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let passphrase = passphrase.expose_secret().as_bytes();
        let mut key = SecretSlice::from(vec![0; self.key_length]);
        pbkdf2::derive(algorithm, self.iterations, &self.salt, passphrase, key.expose_secret_mut());
        key.into()
    }
}
