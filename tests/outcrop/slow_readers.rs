//! Clients that read their answers slowly, or not at all.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use crate::support::{Server, Site, State, after_shell, eventually};

const MIB: usize = 1024 * 1024;
const VIEW: &str = "/v1/producers/large/outputs";
const OUTPUT: &str = "/v1/producers/large/outputs/text";

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

struct Connection {
    stream: Box<dyn Stream>,
    socket: TcpStream,
}

impl Connection {
    fn open(server: &Server, tls: Option<&Arc<ClientConfig>>, requests: &str) -> Self {
        let socket = TcpStream::connect(server.url.split_once("://").unwrap().1).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        let plain = socket.try_clone().unwrap();
        let mut stream: Box<dyn Stream> = match tls {
            Some(config) => {
                let client = ClientConnection::new(config.clone(), "127.0.0.1".try_into().unwrap());
                Box::new(StreamOwned::new(client.unwrap(), plain))
            }
            None => Box::new(plain),
        };
        stream.write_all(requests.as_bytes()).unwrap();
        stream.flush().unwrap();
        Self { stream, socket }
    }

    /// Reads nothing, since reading would let the server go on.
    fn is_reset(&self) -> bool {
        self.socket.peer_addr().is_err()
    }

    /// Reads the head of a 200, and returns its `Content-Length`.
    fn head(&mut self) -> usize {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(self.read(1)[0].into());
        }
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        length.unwrap().parse().unwrap()
    }

    fn read(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.stream.read_exact(&mut bytes).unwrap();
        bytes
    }
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n")
}

fn get_with_token(site: &Site, path: &str) -> String {
    let token = site.issuer.token("reader");
    format!("GET {path} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {token}\r\n\r\n")
}

/// A site where `reader` may read an output of about that size, and the output's value.
fn large_site(bytes: usize) -> (Site, String) {
    let site = Site::new();
    let text: String = (0..bytes / 8).map(|number| format!("{number:7} ")).collect();
    site.apply("large", &State::of(json!({"text": text})));
    site.declare_local("large", json!({"leak_guard": "report"}));
    site.consumer("reader", json!({"reads": {"large": ["*"]}}));
    (site, text)
}

async fn serve_tls(site: &Site) -> (Server<'_>, Arc<ClientConfig>) {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    site.write("cert.pem", certified.cert.pem());
    site.write("key.pem", certified.signing_key.serialize_pem());
    let mut roots = RootCertStore::empty();
    roots.add(certified.cert.der().clone()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    // HTTP/2 lets a client stall an answer while it drains the socket, so it must not be chosen.
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    (site.serve_with(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]).await, config.into())
}

#[tokio::test]
async fn clients_that_pipeline_and_never_read_give_way_to_the_probes() {
    const CONNECTIONS: usize = 64;
    let site = Site::with_network();
    let limit = format!("ulimit -n {}", 2 * CONNECTIONS);
    let server = Server::start(&site, &mut after_shell(&limit, &site.serve_command(&[]))).await;
    let requests = get("/openapi.json").repeat(500);
    let stalled: Vec<_> =
        (0..CONNECTIONS).map(|_| Connection::open(&server, None, &requests)).collect();

    server.anonymous().get("/healthz").await.ok();
    eventually("all are dropped", async || stalled.iter().all(Connection::is_reset)).await;
}

#[tokio::test]
async fn pipelined_requests_do_not_pile_up_in_memory() {
    let site = Site::with_network();
    let server = site.serve_with(&["--audit-log", "/dev/null"]).await;
    server.anonymous().get("/v1/whoami").await;
    let memory = server.process.peak_mib();

    // The first has answers with no body, and the second waits for the audit log.
    let flood = |path: &str| {
        let connection = Connection::open(&server, None, "");
        let (mut socket, requests) = (connection.socket.try_clone().unwrap(), get(path));
        std::thread::spawn(move || socket.write_all(requests.repeat(100_000).as_bytes()));
        connection
    };
    let floods: Vec<_> = ["/docs", "/v1/whoami"].repeat(5).into_iter().map(flood).collect();

    eventually("all are dropped", async || {
        assert!(server.process.peak_mib() < memory + 32);
        floods.iter().all(Connection::is_reset)
    })
    .await;
}

#[tokio::test]
async fn pipelined_requests_are_all_answered_if_the_client_reads() {
    let site = Site::with_network();
    site.consumer("reader", json!({"reads": {"network": ["vpc_id"]}}));
    let server = site.serve().await;
    let requests = get_with_token(&site, "/v1/whoami") + &get("/healthz");
    let mut connection = Connection::open(&server, None, &requests.repeat(50));
    for _ in 0..100 {
        let length = connection.head();
        connection.read(length);
    }
}

#[tokio::test]
async fn a_long_body_that_is_sent_only_when_asked_for_is_read_whole() {
    let site = Site::with_network();
    site.operator("platform");
    let (server, tls) = serve_tls(&site).await;
    let body = " ".repeat(60_000) + r#"{"hold":"other"}"#;
    let head = format!(
        "POST /v1/admin/producers/network/approve HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\
        authorization: Bearer {}\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        site.issuer.token("platform"),
        body.len()
    );
    let mut connection = Connection::open(&server, Some(&tls), &head);
    assert_eq!(connection.read(12), b"HTTP/1.1 100");

    connection.stream.write_all(body.as_bytes()).unwrap();

    assert!(std::io::read_to_string(connection.stream).unwrap().contains("hold_changed"));
}

/// One client stops, one takes a byte at a time, and one is slow for longer than they last.
async fn only_a_steady_reader_stays(
    site: &Site,
    server: &Server<'_>,
    tls: Option<&Arc<ClientConfig>>,
) {
    let request = get_with_token(site, VIEW);
    let [mut stopped, mut trickling, mut steady] =
        [(); 3].map(|()| Connection::open(server, tls, &request));
    let [.., mut left] = [&mut stopped, &mut trickling, &mut steady].map(Connection::head);

    eventually("the first two are dropped", async || {
        trickling.stream.read_exact(&mut [0]).ok();
        left -= steady.read(left.min(8 * 1024)).len();
        stopped.is_reset() && trickling.is_reset()
    })
    .await;
    steady.read(left);
}

#[tokio::test]
async fn readers_that_stop_or_trickle_are_dropped() {
    let (site, _) = large_site(8 * MIB);
    only_a_steady_reader_stays(&site, &site.serve().await, None).await;
}

#[tokio::test]
async fn readers_that_stop_or_trickle_are_dropped_over_tls() {
    let (site, _) = large_site(8 * MIB);
    let (server, tls) = serve_tls(&site).await;
    only_a_steady_reader_stays(&site, &server, Some(&tls)).await;
}

#[tokio::test]
async fn stalled_readers_share_one_copy_of_a_large_answer() {
    let (site, text) = large_site(8 * MIB);
    let (server, tls) = serve_tls(&site).await;
    let begin = |path: &str| {
        let mut connection = Connection::open(&server, Some(&tls), &get_with_token(&site, path));
        let length = connection.head();
        (connection, length)
    };
    let _first = [begin(VIEW), begin(OUTPUT)];
    let memory = server.process.peak_mib();

    let _stalled: Vec<_> = [VIEW, OUTPUT].repeat(30).into_iter().map(begin).collect();

    let grown = server.process.peak_mib() - memory;
    assert!(grown < 120, "{grown} MiB more");
    let (mut last, length) = begin(OUTPUT);
    let answer: Value = serde_json::from_slice(&last.read(length)).unwrap();
    assert!(answer["value"] == text);
}
