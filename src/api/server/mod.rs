//! Sets up the HTTP server: its listener, its limits and its middleware.

mod connections;
pub mod tls;

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::{App, HttpServer, middleware, web};

use super::middleware::audit::Recorder;
use super::middleware::{large, observe, unread};
use super::{AuditLog, Problem, Rates, routes};
use crate::broker::Broker;

/// A read waits up to 30 seconds for its check, and may finish.
const SHUTDOWN_SECONDS: u64 = 35;

/// `pages` adds the routes of the console, which builds on this module.
pub fn server(
    broker: Arc<Broker>,
    pages: fn(&mut web::ServiceConfig),
    audit: AuditLog,
    rates: Rates,
    listener: TcpListener,
    tls: Option<rustls::ServerConfig>,
) -> std::io::Result<Server> {
    let (broker, rates) = (web::Data::new(broker), web::Data::new(rates));
    let in_flight = web::Data::new(large::InFlight::default());
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    let server = HttpServer::new(move || {
        App::new()
            .app_data(broker.clone())
            .app_data(web::ThinData(Recorder::new(audit.clone())))
            .app_data(rates.clone())
            .app_data(in_flight.clone())
            .configure(routes::configure)
            .configure(pages)
            .default_service(web::to(async || Err::<String, _>(Problem::not_found())))
            .wrap(middleware::from_fn(observe::observe))
            .wrap(middleware::from_fn(unread::keep_body))
    })
    .workers(workers)
    .max_connections(connections::allowance().div_ceil(workers))
    .disable_signals()
    .shutdown_timeout(SHUTDOWN_SECONDS);
    Ok(match tls {
        Some(config) => server.listen_rustls_0_23(listener, config)?,
        None => server.listen(listener)?,
    }
    .run())
}
