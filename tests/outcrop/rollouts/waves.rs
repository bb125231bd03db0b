//! Real Terraform applies on each webhook, through a double diamond.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::path::Path;

use serde_json::json;

use super::{stack, wait_for};
use crate::support::{
    Finished, Process, Receiver, Server, Site, Stack, eventually, eventually_some,
};

/// Each stack with those that it reads, in an order that works.
const READS: [(&str, &[&str]); 6] = [
    ("left", &["network"]),
    ("right", &["network"]),
    ("middle", &["left", "right"]),
    ("east", &["middle"]),
    ("west", &["middle"]),
    ("app", &["east", "west", "network"]),
];

/// A stack plans as the example pipelines do, and applies only if there is something to.
const PIPELINE: &str = "outcrop exec -- terraform plan -out=tfplan
terraform show -json tfplan > plan.json
outcrop verify plan.json --upstream --report > verdict || { /bin/cat verdict; exit 2; }
/bin/grep -q 'has been told' verdict || outcrop exec -- terraform apply tfplan";

struct Diamonds {
    site: Site,
    receiver: Receiver,
    stacks: BTreeMap<&'static str, Stack>,
    listen: String,
}

impl Diamonds {
    /// `west` uses only what never changes.
    fn new(west_is_constant: bool) -> Self {
        let listen = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let (site, receiver, mut stacks) =
            (Site::with_network(), Receiver::start(), BTreeMap::new());
        site.operator("platform");
        std::fs::remove_file(site.path("policies/consumers-payments.yaml")).unwrap();
        for (name, reads) in READS {
            let stack = Stack::empty("terraform");
            let block = |producer: &&str| {
                format!(
                    r#"data "terraform_remote_state" "{producer}" {{
                backend = "http"
                config  = {{ address = "http://{listen}/v1/producers/{producer}/state", username = "ci" }}
            }}
            "#
                )
            };
            let used = reads
                .iter()
                .map(|producer| format!("data.terraform_remote_state.{producer}.outputs.vpc_id"));
            let used = if west_is_constant && name == "west" {
                r#""same""#.to_owned()
            } else {
                Vec::from_iter(used).join(", ")
            };
            stack.write(
                "main.tf",
                &format!(
                    r#"{}
                resource "terraform_data" "it" {{
                  triggers_replace = join("+", [{used}])
                  provisioner "local-exec" {{ command = "test ! -e broken" }}
                }}
                output "vpc_id" {{ value = terraform_data.it.triggers_replace }}"#,
                    String::from_iter(reads.iter().map(block))
                ),
            );
            site.declare(
                "producers",
                name,
                json!({"source": {"local": {"path": stack.path("terraform.tfstate")}}}),
            );
            stacks.insert(name, stack.init());
        }
        let all = Self { site, receiver, stacks, listen };
        all.declare(false);
        all
    }

    fn declare(&self, with_triggers: bool) {
        let mut trigger = self.receiver.trigger();
        trigger["after_upstream"] = json!("30m");
        for (name, reads) in READS {
            let reads = BTreeMap::from_iter(reads.iter().map(|producer| (*producer, "vpc_id")));
            let triggers = Vec::from_iter(with_triggers.then_some(&trigger));
            self.site
                .consumer(name, json!({"reads": reads, "produces": name, "triggers": triggers}));
        }
    }

    async fn serve(&self) -> Server<'_> {
        self.site.serve_with(&["--listen", &self.listen]).await
    }

    /// Applies every stack once, and then changes the network.
    async fn changed(&self) -> Server<'_> {
        let server = self.serve().await;
        for (name, _) in READS {
            self.run(name).success();
            eventually("the stack is released", async || {
                server.cli("platform", &["refresh", name, "--wait"]).code == Some(0)
            })
            .await;
        }
        server.stop().await;
        self.declare(true);
        let server = self.serve().await;
        assert_eq!(wait_for(&server, &[("app", "applied")]).await["settled"], true);
        self.site.apply("network", &Site::network("vpc-2"));
        server
    }

    fn run(&self, name: &str) -> Finished {
        let variables = [
            ("OUTCROP_URL", format!("http://{}", self.listen)),
            ("OUTCROP_TOKEN", self.site.issuer.token(name)),
        ];
        let programs = Path::new(env!("CARGO_BIN_EXE_outcrop")).parent().unwrap();
        self.stacks[name].shell(
            PIPELINE,
            programs,
            variables.into_iter().map(|(name, value)| (name.to_owned(), value)),
        )
    }

    /// The consumers that have been triggered. A receiver drops a repeated id.
    fn triggered(&self) -> Vec<String> {
        let (mut ids, requests) = (BTreeSet::new(), self.receiver.requests());
        let first = requests.iter().filter(|request| ids.insert(request.header("webhook-id")));
        first
            .map(|request| request.json()["data"]["consumer"].as_str().unwrap().to_owned())
            .collect()
    }

    /// `verify --upstream` fails a pipeline that was started too early.
    async fn answer(&self, webhooks: std::ops::Range<usize>) {
        for index in webhooks {
            let name = eventually_some("a stack is triggered", async || {
                self.triggered().get(index).cloned()
            })
            .await;
            self.run(&name).success();
        }
    }

    fn follow(&self, timeout: &str) -> Process {
        let mut command =
            self.site.outcrop(&["rollout", "network", "--wait", "--timeout", timeout]);
        Process::spawn(
            command
                .env("OUTCROP_URL", format!("http://{}", self.listen))
                .env("OUTCROP_TOKEN", self.site.issuer.token("platform")),
        )
    }

    async fn assert_one_plan_each(&self, mut following: Process, value: &str) {
        assert_eq!(following.wait().await.code(), Some(0), "{}", following.stderr());
        assert!(following.stdout().ends_with("Settled.\n"), "{}", following.stdout());
        let mut order = self.triggered();
        order[..2].sort();
        order[3..5].sort();
        assert_eq!(order, READS.map(|(name, _)| name));
        assert_eq!(self.stacks["app"].run(&["output", "-raw", "vpc_id"]).success(), value);
    }
}

#[tokio::test]
async fn each_stack_gets_one_plan_in_order() {
    let estate = Diamonds::new(false);
    let server = estate.changed().await;
    let rollout =
        wait_for(&server, &[("left", "triggered"), ("middle", "waiting"), ("app", "waiting")])
            .await;
    assert_eq!(
        (&rollout["settled"], &stack(&rollout, "middle")["waits_for"].as_array().unwrap().len()),
        (&json!(false), &2)
    );
    eventually("the list says whom `app` waits for", async || {
        server
            .cli("platform", &["triggers", "list"])
            .success()
            .contains("has not applied the change of network")
    })
    .await;
    let early = estate.run("app");
    assert!(
        early.code == Some(2) && early.stdout.contains("upstream: left has not applied"),
        "{early:?}"
    );

    let following = estate.follow("5m");
    estate.answer(0..6).await;
    estate.assert_one_plan_each(following, "vpc-2+vpc-2+vpc-2+vpc-2+vpc-2").await;
    let page = server.client("platform").get("/console/producers/network").await.body;
    assert!(page.contains("Rollout: settled") && !page.contains("not applied"), "{page}");
}

#[tokio::test]
async fn so_it_does_with_a_plan_that_has_no_changes_and_a_killed_server() {
    let estate = Diamonds::new(true);
    let (server, following) = (estate.changed().await, estate.follow("5m"));
    estate.answer(0..3).await;
    server.crash().await;
    let server = estate.serve().await;
    estate.answer(3..6).await;

    estate.assert_one_plan_each(following, "vpc-2+vpc-2+same+vpc-2").await;
    assert_eq!(
        stack(&wait_for(&server, &[("west", "applied")]).await, "west")["evidence"],
        "reported"
    );
}

#[test]
fn so_it_does_on_replicas_of_which_one_is_killed() {
    #[tokio::main(flavor = "current_thread")]
    async fn test() {
        let estate = Diamonds::new(true);
        let (_server, following) = (estate.changed().await, estate.follow("5m"));
        // The stacks read from the first, and these two take over most of the polls and triggers.
        let (killed, _other) = (estate.site.serve().await, estate.site.serve().await);
        estate.answer(0..3).await;
        killed.crash().await;
        estate.answer(3..6).await;
        estate.assert_one_plan_each(following, "vpc-2+vpc-2+same+vpc-2").await;
    }
    Site::on_postgres(test);
}

#[tokio::test]
async fn a_failed_apply_is_named_and_nothing_below_it_starts() {
    let estate = Diamonds::new(false);
    let server = estate.changed().await;
    estate.answer(0..2).await;
    eventually("the middle is triggered", async || estate.triggered().len() == 3).await;
    estate.stacks["middle"].write("broken", "");
    estate.run("middle").failure();
    server.cli("platform", &["refresh", "middle"]);

    let mut following = estate.follow("2s");
    assert_eq!(following.wait().await.code(), Some(1));
    assert!(
        following.stderr().contains("not settled in time: middle (read; its apply failed"),
        "{}",
        following.stderr()
    );
    assert_eq!(estate.triggered().len(), 3);
}
