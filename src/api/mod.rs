//! The HTTP interface. Routes translate; the broker decides.

mod answer;
pub mod bodies;
mod credentials;
mod middleware;
mod problem;
mod routes;
mod server;

use std::sync::Arc;

pub use answer::Answer;
pub use credentials::{Call, parse_query, read_body, token};
pub use middleware::audit::{AuditLog, Trail};
pub use middleware::rates::Rates;
pub use problem::{Problem, ProblemBody};
pub use routes::hcp::DISCOVERY;
pub use routes::{admin, explain, impact, previews, rollouts, sessions, triggers};
pub use server::server;
pub use server::tls::load as load_tls;

use crate::broker::Broker;

pub type Shared = actix_web::web::Data<Arc<Broker>>;
