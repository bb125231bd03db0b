//! How a policy is written: YAML, and the kinds of value that all sections have in common.

mod definition;
mod errors;
mod expansion;
mod fields;
mod names;
mod remit;
mod secret;
mod template;
mod urls;
pub mod yaml;

pub use definition::{Definition, digest_of};
pub use errors::{Diagnostic, MAX_ERRORS, first_errors, once_for_each_line};
pub use expansion::{Declaration, Expansion, FOR_EACH, Instance, report_unfilled};
pub use fields::{Field, Record, advice, quoted};
pub use names::{MAX_NAME_BYTES, is_name, is_word};
pub use remit::Remit;
pub use secret::Secret;
pub use template::{Captures, Template};
pub use urls::UrlRule;
