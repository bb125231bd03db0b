//! A producer changes while everything around the server fails in turn, and the server is killed at
//! random moments. Forty other sources trickle all the while.
//! For a long run, set `OUTCROP_FAULT_ROUNDS` and `OUTCROP_FAULT_SEED`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    AUDIENCE, Client, FakeServer, Fault as Line, Issuer, OidcServer, Receiver, Relay, Reply,
    Server, Site, SsmServer, State, after_shell, eventually_some, trickling_server,
};

const CANARY: &str = "canary-Zq81xWv4Kd7p";
const MOST_MIB: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    S3Fails,
    S3Throttles,
    S3Hangs,
    S3CutsOff,
    SsmFails,
    SsmThrottles,
    SsmHangs,
    SsmCutsOff,
    ReceiverFails,
    IssuerDown,
    DiskFull,
    KilledWhileWorking,
    /// To a standby that lacks the round's release.
    Failover,
}
use Fault::*;

#[rustfmt::skip]
const FAULTS: [Fault; 12] = [
    S3Fails, S3Throttles, S3Hangs, S3CutsOff, SsmFails, SsmThrottles, SsmHangs, SsmCutsOff,
    ReceiverFails, IssuerDown, DiskFull, KilledWhileWorking,
];

#[derive(Default)]
struct Bucket {
    step: u64,
    state: String,
    refusal: Option<Reply>,
}

/// `payments` depends on all that fails. `bystander` has a producer and a store of its own.
struct World {
    site: Site,
    bucket: Arc<Mutex<Bucket>>,
    ssm: SsmServer,
    bystanders_ssm: SsmServer,
    receiver: Receiver,
    to_s3: Relay,
    to_ssm: Relay,
    to_issuer: Relay,
    issuer: Issuer,
    _servers: (FakeServer, OidcServer),
}

impl World {
    fn new() -> Self {
        let (site, bucket) = (Site::new(), Arc::<Mutex<Bucket>>::default());
        let served = bucket.clone();
        let s3 = FakeServer::start(move |request| {
            let bucket = served.lock().unwrap();
            let etag = format!("\"{}\"", bucket.step);
            match &bucket.refusal {
                Some(refusal) => refusal.clone(),
                None if request.path.ends_with(".tflock") => Reply::no_such_key(),
                None if request.header("if-none-match") == etag => Reply::status(304),
                None => Reply::status(200).header("etag", etag).body(bucket.state.clone()),
            }
        });
        let (to_s3, mut producer) = (Relay::before(&s3.url), s3.as_s3_producer());
        producer["source"]["s3"]["endpoints"]["s3"] = json!(to_s3.url("http"));
        site.declare("producers", "network", producer);

        let (trickling, mut slow) = (trickling_server(), s3.as_s3_producer());
        slow["source"]["s3"]["endpoints"]["s3"] = json!(trickling);
        for index in 0..40 {
            slow["source"]["s3"]["key"] = json!(format!("slow-{index}"));
            site.declare("producers", &format!("slow-{index}"), slow.clone());
        }

        let oidc = OidcServer::start();
        let (issuer, to_issuer) = (oidc.rotate("k1"), Relay::before(oidc.url()));
        let keys = to_issuer.url("http") + "/keys";
        let entry = json!({"url": oidc.url(), "audience": AUDIENCE, "jwks_url": keys});
        site.declare("issuers", "oidc", entry);

        let (ssm, receiver) = (SsmServer::start(), Receiver::start());
        let (mut mirror, mut trigger) = (ssm.mirror("/payments", json!({})), receiver.trigger());
        let endpoint = &mut mirror["ssm"]["endpoints"]["ssm"];
        let to_ssm = Relay::before(endpoint.as_str().unwrap());
        *endpoint = json!(to_ssm.url("http"));
        trigger["max_per_hour"] = json!(10_000);
        let identities = json!([{"issuer": "oidc", "claims": {"sub": "payments"}}]);
        let entry = json!({"identities": identities, "reads": {"network": ["*"]}, "mirrors": [mirror], "triggers": [trigger]});
        site.declare("consumers", "payments", entry);

        let bystanders_ssm = SsmServer::start();
        let mirrors = [bystanders_ssm.mirror("/bystander", json!({}))];
        site.declare_local("dns", json!({}));
        site.consumer("bystander", json!({"reads": {"dns": ["*"]}, "mirrors": mirrors}));
        let _servers = (s3, oidc);
        Self {
            site,
            bucket,
            ssm,
            bystanders_ssm,
            receiver,
            to_s3,
            to_ssm,
            to_issuer,
            issuer,
            _servers,
        }
    }

    async fn serve(&self) -> Server<'_> {
        let command = self.site.serve_command(&["--audit-log", "audit.log"]);
        Server::start(&self.site, &mut after_shell("trap '' XFSZ", &command)).await
    }

    /// Gives the values that may be shared.
    fn apply(&self, step: u64) -> Value {
        let values = json!({"a": step.to_string(), "b": step.to_string(), "c": step.to_string()});
        let state = State::of(values.clone())
            .sensitive("password", CANARY)
            .output("url", format!("postgres://app:{CANARY}@db"))
            .resource("app", json!({"password": CANARY, "padding": "- ".repeat(50_000)}));
        self.site.apply("dns", &State::of(values.clone()));
        let mut bucket = self.bucket.lock().unwrap();
        (bucket.step, bucket.state) = (step, state.render());
        values
    }

    /// Ends every other fault.
    fn cause(&self, fault: Option<Fault>, server: &Server) {
        let is = |kind| fault == Some(kind);
        let cut = |kind, bytes| if is(kind) { Line::CutAfter(bytes) } else { Line::None };
        let s3_error = |status, code| {
            Reply::status(status).body(format!("<Error><Code>{code}</Code></Error>"))
        };
        self.bucket.lock().unwrap().refusal = match fault {
            Some(S3Fails) => Some(s3_error(500, "InternalError")),
            Some(S3Throttles) => Some(s3_error(503, "SlowDown")),
            _ => None,
        };
        self.to_s3.silence(is(S3Hangs));
        self.to_s3.set(cut(S3CutsOff, 50_000));
        self.ssm.refuse_writes(match fault {
            Some(SsmFails) => Some("InternalServerError"),
            Some(SsmThrottles) => Some("ThrottlingException"),
            _ => None,
        });
        self.to_ssm.silence(is(SsmHangs));
        // The write is made, and its answer is lost.
        self.to_ssm.set(cut(SsmCutsOff, 0));
        self.receiver.answer([Reply::status(if is(ReceiverFails) { 500 } else { 204 })]);
        self.to_issuer.set(cut(IssuerDown, 0));
        server.process.fill_disk(is(DiskFull));
    }

    fn payments(&self, server: &Server) -> Client {
        server.anonymous().with_token(&self.issuer.token("payments"))
    }
}

/// The view, unless the server refuses or is slow.
async fn try_read(client: &Client, producer: &str) -> Option<Value> {
    let request =
        client.request(Method::GET, &format!("/v1/producers/{producer}/outputs?max_age=0"));
    let response = request.timeout(Duration::from_secs(1)).send().await.ok()?;
    let (status, body) = (response.status().as_u16(), response.text().await.ok()?);
    assert!([200, 503].contains(&status) && !body.contains(CANARY), "{status}: {body}");
    (status == 200).then(|| serde_json::from_str(&body).unwrap())
}

#[tokio::test]
async fn nothing_leaks_or_is_lost_and_the_server_recovers_from_each_fault() {
    run_through(&FAULTS).await;
}

#[test]
fn on_postgres_it_also_recovers_from_a_failover_that_loses_commits() {
    #[tokio::main]
    async fn test() {
        run_through(&[Failover, S3Fails, Failover, SsmFails]).await;
    }
    Site::on_postgres(test);
}

async fn run_through(kinds: &[Fault]) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut random = Rng::with_seed(setting("OUTCROP_FAULT_SEED").unwrap_or(1));
    let world = World::new();
    let mut values = world.apply(0);
    let (mut server, mut logs, mut peak) = (world.serve().await, String::new(), 0);
    world.ssm.wait_for_values("/payments/network", values).await;
    let (mut served, mut faults) = (BTreeMap::new(), Vec::new());

    for step in 1..=setting("OUTCROP_FAULT_ROUNDS").unwrap_or(kinds.len() as u64) {
        if faults.is_empty() {
            faults = kinds.to_vec();
            random.shuffle(&mut faults);
        }
        let fault = faults.pop().unwrap();
        println!("round {step}: {fault:?}");
        world.cause(Some(fault), &server);
        let postgres = world.site.postgres.as_ref().filter(|_| fault == Failover);
        let standby = postgres.map(|postgres| (postgres, postgres.standby()));
        values = world.apply(step);
        if let Some((postgres, standby)) = standby {
            world.ssm.wait_for_values("/payments/network", values.clone()).await;
            postgres.fail_over_to(standby);
        }
        let payments = world.payments(&server);
        let moment = Duration::from_millis(random.u64(..80));
        let kills = fault == KilledWhileWorking || random.u8(..3) == 0;
        peak = peak.max(server.process.peak_mib());
        let (view, ()) = tokio::join!(try_read(&payments, "network"), async {
            tokio::time::sleep(moment).await;
            if kills {
                server.process.signal("KILL");
            }
        });
        if let Some(view) = view {
            assert!(![S3Fails, S3Throttles, S3Hangs, S3CutsOff, DiskFull].contains(&fault));
            assert_eq!(view["values"], values);
            served.insert(view["release"].as_u64().unwrap(), view);
        }
        if kills {
            server.process.wait().await;
            logs += &server.process.stderr();
            server = world.serve().await;
        }
        if fault != DiskFull {
            let bystander = server.client("bystander");
            if fault == Failover {
                eventually_some("the database is back", async || try_read(&bystander, "dns").await)
                    .await;
            }
            assert_eq!(bystander.outputs("dns").await.ok()["values"], values);
            world.bystanders_ssm.wait_for_values("/bystander/dns", values.clone()).await;
        }

        world.cause(None, &server);
        // Nobody reads or refreshes until the mirror has recovered by itself.
        world.ssm.wait_for_values("/payments/network", values.clone()).await;
        let payments = world.payments(&server);
        let view =
            eventually_some("reads work", async || try_read(&payments, "network").await).await;
        assert_eq!((&view["values"], &view["release"]), (&values, &json!(step + 1)));
        world.receiver.events_until(step + 1).await;
        assert_eq!(*served.entry(step + 1).or_insert(view.clone()), view);
    }

    for (release, view) in served {
        let path = format!("/v1/producers/network/outputs?release={release}");
        assert_eq!(world.payments(&server).get(&path).await.ok(), view);
    }
    let announced = world.receiver.requests();
    assert!(announced.iter().map(|hook| hook.json()["data"]["release"].as_u64()).is_sorted());
    peak = peak.max(server.process.peak_mib());
    println!("{} starts, {peak} MiB at most", logs.matches("listening").count() + 1);
    assert!(peak < MOST_MIB, "{peak} MiB");
    assert!(!world.site.database_holds(CANARY));
    logs += &server.stop().await;
    logs += &std::fs::read_to_string(world.site.path("audit.log")).unwrap();
    assert!(!format!("{logs}{announced:?}{:?}", world.ssm.calls()).contains(CANARY));
    assert!(!logs.contains("a bug of its own"), "{logs}");
}
