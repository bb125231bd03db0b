//! Who has been given a producer's outputs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastRead {
    pub consumer: String,
    pub at: Timestamp,
    pub release: u64,
}

/// The consumers that have ever been given an output.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Exposure {
    pub read_by: Vec<String>,
    /// Whoever may read these consumers' mirrors could have seen it.
    pub mirrored_to: Vec<String>,
}
