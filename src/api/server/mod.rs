//! Sets up the HTTP server: its listener, its limits and its middleware.
//!
//! It is built from the parts of actix's `HttpServer`, which has no place for a [`Socket`].

mod connections;
mod pace;
mod socket;
pub mod tls;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use actix_http::error::DispatchError;
use actix_http::{HttpService, Protocol};
use actix_server::Server;
use actix_service::{ServiceFactoryExt, fn_service, map_config};
use actix_web::dev::{AppConfig, Extensions};
use actix_web::{App, middleware, web};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use self::socket::Socket;
use super::middleware::audit::Recorder;
use super::middleware::{large, observe, read_ahead, unread};
use super::{AuditLog, Problem, Rates, routes};
use crate::broker::Broker;

/// A read waits up to 30 seconds for its check, and may finish.
const SHUTDOWN_SECONDS: u64 = 35;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(3);
const HEAD_PATIENCE: Duration = Duration::from_secs(5);
const IDLE_PATIENCE: Duration = Duration::from_secs(5);
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);

type Stream = Either<Socket, Box<TlsStream<Socket>>>;

/// `pages` adds the routes of the console, which builds on this module.
pub fn server(
    broker: Arc<Broker>,
    pages: fn(&mut web::ServiceConfig),
    audit: AuditLog,
    rates: Rates,
    listener: TcpListener,
    tls: Option<rustls::ServerConfig>,
) -> io::Result<Server> {
    let (broker, rates) = (web::Data::new(broker), web::Data::new(rates));
    let in_flight = web::Data::new(large::InFlight::default());
    let tls = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
    let address = listener.local_addr()?;
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    let server = Server::build()
        .workers(workers)
        .max_concurrent_connections(connections::allowance().div_ceil(workers))
        .disable_signals()
        .shutdown_timeout(SHUTDOWN_SECONDS);
    let stopping = server.graceful_shutdown_signal();
    let worker = move || {
        let app = App::new()
            .app_data(broker.clone())
            .app_data(rates.clone())
            .app_data(in_flight.clone())
            .app_data(web::ThinData(Recorder::new(audit.clone())))
            .configure(routes::configure)
            .configure(pages)
            .default_service(web::to(async || Err::<String, _>(Problem::not_found())))
            .wrap(middleware::from_fn(observe::observe))
            .wrap(middleware::from_fn(read_ahead::prevent))
            .wrap(middleware::from_fn(unread::keep_body));
        // No other constructor can say that requests came over TLS, which the console's URLs need.
        let config = AppConfig::__priv_test_new(tls.is_some(), address.to_string(), address);
        let (tls, stopping) = (tls.clone(), stopping.clone());
        let http = HttpService::build()
            .client_request_timeout(HEAD_PATIENCE)
            .keep_alive(IDLE_PATIENCE)
            .client_disconnect_timeout(CLOSE_PATIENCE)
            .graceful_shutdown_signal(move || {
                let stopping = stopping.clone();
                async move { stopping.notified().await }
            })
            .on_connect_ext(share_intake)
            .finish(map_config(app, move |()| config.clone()));
        fn_service(move |stream: TcpStream| open(stream, tls.clone())).and_then(http)
    };
    Ok(server.listen("outcrop", listener, worker)?.run())
}

async fn open(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
) -> Result<(Stream, Protocol, Option<SocketAddr>), DispatchError> {
    let peer = stream.peer_addr().ok();
    let socket = Socket::new(stream);
    let Some(tls) = tls else { return Ok((Either::Left(socket), Protocol::Http1, peer)) };
    let handshake = tokio::time::timeout(HANDSHAKE_PATIENCE, Box::pin(tls.accept(socket)));
    let stream = handshake.await.map_err(io::Error::from)??;
    Ok((Either::Right(Box::new(stream)), Protocol::Http1, peer))
}

fn share_intake(stream: &Stream, connection: &mut Extensions) {
    connection.insert(match stream {
        Either::Left(socket) => socket.intake(),
        Either::Right(tls) => tls.get_ref().0.intake(),
    });
}
