//! How a policy is written: YAML, and the kinds of value that all sections have in common.

mod definition;
mod errors;
mod fields;
mod names;
mod secret;
mod template;
mod urls;
pub mod yaml;

pub use definition::{Definition, digest_of};
pub use errors::{MAX_ERRORS, first_errors};
pub use fields::{Diagnostic, Field, Record, advice, quoted};
pub use names::{MAX_NAME_BYTES, is_name, is_word};
pub use secret::Secret;
pub use template::Template;
pub use urls::UrlRule;
