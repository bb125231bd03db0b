//! What all outside systems are reached with: shared clients, credentials and secrets.

pub mod aws;
mod aws_credentials;
pub mod azure;
pub mod client_tls;
pub mod google;
pub mod http;
pub mod kms;
mod kubeconfig;
pub mod kubernetes;
pub mod oauth;
pub mod secret;
pub mod trust;

/// An error with its causes, on one line.
pub fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut messages: Vec<_> = anyhow::Chain::new(error).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}
