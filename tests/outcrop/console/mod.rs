//! The operators' console.

/// Repeats the named tests of a module in Firefox.
macro_rules! also_in_firefox {
    ($($test:ident),+ $(,)?) => {
        mod firefox {
            $(#[test]
            fn $test() {
                crate::support::Browser::in_firefox(super::$test);
            })+
        }
    };
}

mod appearance;
mod journeys;
mod sessions;
mod snippets;
mod truth;

use serde_json::Value;

use crate::support::{Browser, Server, Site};

/// A browser in which the operator `platform` has signed in.
async fn operating(site: &Site, server: &Server<'_>) -> Browser {
    let browser = Browser::start().await;
    browser.sign_in(&server.url, &site.issuer.token("platform")).await;
    browser
}

/// The audit log's lines for one route, from what a stopped server printed.
fn audited(log: &str, route: &str) -> Vec<Value> {
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["route"] == route).collect()
}
