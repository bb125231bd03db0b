//! Real Terraform, with the example pipelines' own commands.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::reading;
use crate::pipelines::Job;
use crate::support::{Receiver, Site, Stack};

fn network(cidr: &str, subnet: &str) -> String {
    format!(
        r#"resource "terraform_data" "vpc" {{ triggers_replace = "{cidr}" }}
        output "vpc_id" {{ value = terraform_data.vpc.id }}
        output "cidr" {{ value = "{cidr}" }}
        output "subnet" {{ value = {subnet} }}"#
    )
}

#[tokio::test]
async fn a_pull_request_shows_a_replacement_two_hops_away_and_a_plan_that_fails() {
    let (site, receiver) = (Site::new(), Receiver::start());
    let stacks = BTreeMap::from(
        ["network-prod", "cluster", "database", "dns"]
            .map(|name| (name, Stack::empty("terraform"))),
    );
    let identities = |name: &str| json!([{"issuer": "ci", "claims": {"repository": name}}]);
    for (name, stack) in &stacks {
        site.declare("producers", name, json!({"source": {"local": {"path": stack.path("terraform.tfstate")}}, "identities": identities(name)}));
    }
    let mut previewing = receiver.trigger();
    (previewing["name"], previewing["previews"]) = (json!("previews"), json!(true));
    for (name, reads) in [
        ("cluster", json!({"network-prod": ["cidr", "vpc_id"]})),
        ("database", json!({"cluster": "range"})),
        ("dns", json!({"network-prod": "subnet"})),
    ] {
        let triggers = json!([previewing, receiver.trigger()]);
        site.declare("consumers", name, json!({"identities": identities(name), "reads": reads, "produces": name, "previews": true, "triggers": triggers}));
    }
    site.consumer("aside", json!({"reads": {"network-prod": "cidr"}}));
    let server = site.serve().await;
    let (url, issuer) = (&server.url, &site.issuer);
    let uses = |producer, output: &str| {
        format!(
            "{}resource \"terraform_data\" \"it\" {{ triggers_replace = data.terraform_remote_state.{producer}.outputs.{output} }}\n",
            reading(&server.url, producer)
        )
    };
    stacks["network-prod"]
        .write("main.tf", &network("10.0.0.0/16", r#"{ id = "a", zone = "one" }"#));
    stacks["cluster"].write(
        "main.tf",
        &(uses("network-prod", "cidr")
            + r#"output "range" { value = cidrsubnet(terraform_data.it.triggers_replace, 8, 1) }"#),
    );
    stacks["database"].write("main.tf", &uses("cluster", "range"));
    stacks["dns"].write("main.tf", &uses("network-prod", "subnet.zone"));
    stacks["network-prod"].apply(&[]);
    let consumer = |name: &str, steps: &[&str], preview: &str| {
        let mut job = Job::of_github("consumer.yml", steps, name, "refs/heads/main");
        job.preview = preview.to_owned();
        job.run(&stacks[name], url, issuer)
    };
    for name in ["cluster", "database", "dns"] {
        consumer(name, &["Plan", "Apply"], "").success();
    }

    stacks["network-prod"].write("main.tf", &network("10.9.0.0/16", r#"{ id = "a" }"#));
    let previews = || {
        Vec::from_iter(
            receiver
                .requests()
                .into_iter()
                .map(|it| it.json())
                .filter(|it| it["type"] == "outputs.previewed"),
        )
    };
    let review =
        Job::of_github("producer.yml", &["Plan", "Preview"], "network-prod", "refs/pull/1/merge");
    let reviewed = std::thread::scope(|scope| {
        let reviewing = scope.spawn(|| review.run(&stacks["network-prod"], url, issuer));
        for index in 0..3 {
            while previews().len() <= index {
                assert!(!reviewing.is_finished(), "{:?}", reviewing.join());
                std::thread::sleep(std::time::Duration::from_millis(40));
            }
            let asked = previews().remove(index);
            let [name, id] =
                ["consumer", "preview"].map(|key| asked["data"][key].as_str().unwrap());
            let answered = consumer(name, &["Plan", "Answer the preview"], id);
            assert_eq!(answered.code, Some(i32::from(name == "dns")), "{answered:?}");
            assert_eq!(
                answered.stderr.contains("marked stand-ins for vpc_id"),
                name == "cluster",
                "{answered:?}"
            );
        }
        reviewing.join().unwrap()
    });

    assert!(reviewed.failure().contains("known only after the apply: vpc_id"));
    let summary = std::fs::read_to_string(stacks["network-prod"].path("summary.md")).unwrap();
    for row in [
        "| `aside` | 1 | takes no part |",
        "| `cluster` | 1 | planned | 0 | 0 | 1 | 0 |",
        "| `dns` | 1 | FAILED | - | - | - | - | `` subnet of network-prod loses the attribute `zone` `` |",
        "| `database` | 2 | planned | 0 | 0 | 1 | 0 | `cluster.range` |",
    ] {
        assert!(summary.contains(row), "{row}\n{summary}");
    }
    assert_eq!(previews().len(), 3, "only the triggers that opted in, once each");
    assert!(consumer("database", &["Apply"], "").failure().contains("made with a preview"));
    let id = previews()[0]["data"]["preview"].as_str().unwrap().to_owned();
    consumer("database", &["Plan"], "").success();
    assert!(
        consumer("database", &["Answer the preview"], &id)
            .failure()
            .contains("has not read the preview")
    );
    assert_eq!(
        server.client("aside").outputs("network-prod").await.ok()["values"],
        json!({"cidr": "10.0.0.0/16"})
    );
}

#[tokio::test]
async fn a_new_environment_plans_from_nothing_and_cannot_be_applied() {
    let site = Site::new();
    site.write("states/.keep", "");
    site.declare_local("network", json!({}));
    site.declare(
        "producers",
        "found-{stack}",
        json!({"source": {"local": {"path": "../states/{stack}.found"}}}),
    );
    site.write(
        "policies/app.yaml",
        "consumers:
      app:
        identities: [{ issuer: ci, claims: { sub: app } }]
        reads: { network: [vpc_id, ports], 'found-*': zone }
        placeholders:
          network: { vpc_id: '0123', ports: { https: 443, open: true } }
          'found-*': { zone: example.test }
    ",
    );
    let (server, stack) = (site.serve().await, Stack::empty("tofu"));
    let all = "output \"all\" { value = [data.terraform_remote_state.network.outputs.vpc_id, data.terraform_remote_state.network.outputs.ports, data.terraform_remote_state.found-dns.outputs.zone] }";
    stack.write(
        "main.tf",
        &[&reading(&server.url, "network"), &reading(&server.url, "found-dns"), all].concat(),
    );
    stack.write("apply.sh", "tofu apply tfplan");
    let run = |script: &str| {
        let variables =
            [("OUTCROP_URL", server.url.clone()), ("OUTCROP_TOKEN", site.issuer.token("app"))];
        stack.shell(
            script,
            Path::new(env!("CARGO_BIN_EXE_outcrop")).parent().unwrap(),
            variables.into_iter().map(|(name, value)| (name.to_owned(), value)),
        )
    };

    assert!(run("outcrop exec -- tofu plan").failure().contains("no_state"));
    let planned = run("outcrop exec --placeholders -- tofu plan -out=tfplan");
    assert!(
        planned.stderr.contains("placeholders for ports, vpc_id of `network`")
            && planned.stderr.contains("zone of `found-dns`"),
        "{planned:?}"
    );
    assert_eq!(
        run("tofu show -json tfplan").json()["planned_values"]["outputs"]["all"]["value"],
        json!(["0123", {"https": 443, "open": true}, "example.test"])
    );
    assert!(
        run("tofu show -json tfplan | outcrop verify -")
            .failure()
            .contains("must never be applied")
    );
    assert!(
        run("outcrop exec --placeholders -- tofu apply tfplan")
            .failure()
            .contains("`apply` is refused")
    );
    assert!(
        run("outcrop exec --placeholders -- /bin/sh apply.sh")
            .failure()
            .contains("refused-in-an-outcrop-preview")
    );
    assert!(!stack.path("terraform.tfstate").exists());
}
