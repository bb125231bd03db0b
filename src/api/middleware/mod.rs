//! What happens around every request, whatever its route.

pub mod audit;
pub mod large;
pub mod observe;
pub mod rates;
pub mod read_ahead;
mod trace;
pub mod unread;
