//! The commands of the pipelines in `examples/pipelines`, run under the policies beside them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{
    FakeServer, Finished, Issuer, Reply, Server, Site, Stack, eventually, project_path,
};

fn example(service: &str, file: &str) -> Value {
    let path = project_path(&format!("examples/pipelines/{service}/{file}"));
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// What one run of a pipeline executes, and what the CI service gives it.
pub struct Job {
    script: String,
    variables: Value,
    pub preview: String,
    claims: Value,
    /// The variables that get a token, with its audience. `None` where a job must ask for one.
    id_tokens: Option<Value>,
}

impl Job {
    pub fn of_github(file: &str, steps: &[&str], repository: &str, reference: &str) -> Self {
        let workflow = example("github", file);
        assert_eq!(workflow["permissions"]["id-token"], "write");
        let all = workflow["jobs"]["terraform"]["steps"].as_array().unwrap().iter();
        let chosen = all.filter(|step| steps.iter().any(|name| step["name"] == *name));
        let scripts: Vec<_> = chosen.map(|step| step["run"].as_str().unwrap()).collect();
        assert_eq!(scripts.len(), steps.len());
        Self {
            script: scripts.join("\n"),
            variables: workflow["env"].clone(),
            claims: json!({"repository_owner_id": "4711", "repository": repository, "ref": reference}),
            id_tokens: None,
            preview: String::new(),
        }
    }

    fn of_gitlab(file: &str, job: &str, project: &str, reference: &str) -> Self {
        let pipeline = example("gitlab", file);
        let job = &pipeline[job];
        let tokens = &job["extends"].as_str().map_or(job, |base| &pipeline[base])["id_tokens"];
        let lines = job["script"].as_array().unwrap().iter().map(|line| line.as_str().unwrap());
        Self {
            script: lines.collect::<Vec<_>>().join("\n"),
            variables: pipeline["variables"].clone(),
            claims: json!({"namespace_id": "4711", "project_path": project, "ref": reference}),
            id_tokens: Some(tokens.clone()),
            preview: String::new(),
        }
    }

    pub fn run(&self, stack: &Stack, url: &str, issuer: &Issuer) -> Finished {
        let token = |audience: &Value| {
            let mut claims = self.claims.clone();
            claims["aud"] = audience.clone();
            issuer.token_with("job", claims)
        };
        let variables = self.variables.as_object().unwrap().iter();
        let urls = variables.filter(|(_, value)| *value == "https://outcrop.acme.example");
        let mut variables: Vec<_> = urls.map(|(name, _)| (&**name, url.to_owned())).collect();
        variables.extend([("PREVIEW", self.preview.clone()), ("PREVIEW_TIMEOUT", "1ms".into())]);
        let answer = json!({"value": token(&json!("outcrop"))});
        let github = FakeServer::start(move |request| match &*request.query {
            "audience=outcrop" => Reply::json(&answer),
            _ => Reply::status(400),
        });
        match self.id_tokens.as_ref().and_then(Value::as_object) {
            Some(all) => {
                variables.extend(all.iter().map(|(name, it)| (&**name, token(&it["aud"]))))
            }
            None => variables.extend([
                ("ACTIONS_ID_TOKEN_REQUEST_URL", github.url.clone()),
                ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "runner".into()),
                ("GITHUB_STEP_SUMMARY", "summary.md".into()),
            ]),
        }
        let programs = Path::new(env!("CARGO_BIN_EXE_outcrop")).parent().unwrap();
        let variables = variables.into_iter().map(|(name, value)| (name.to_owned(), value));
        stack.shell(&self.script, programs, variables)
    }
}

struct Jobs {
    review: Job,
    release: Vec<Job>,
    plan: Job,
    apply: Job,
}

/// Changes the producer, and lets both pipelines follow it.
async fn follow(service: &str, ci: &FakeServer, url_key: &str, jobs: Jobs) {
    let (producer, consumer) = (Stack::empty("terraform"), Stack::empty("terraform"));
    let write = |name: &str, value: &str| {
        let subnets = r#"output "private_subnet_ids" { value = ["a"] }"#;
        producer.write("main.tf", &format!("output {name:?} {{ value = {value:?} }}\n{subnets}"));
    };
    write("vpc_id", "vpc-1");
    producer.apply(&[]);
    let remote_state = fs::read_to_string(project_path("examples/consumer/remote_state.tf"));
    consumer.write("main.tf", &(remote_state.unwrap() + r#"variable "outcrop_url" {}"#));

    let (site, mut policy) = (Site::new(), example(service, "policy.yaml"));
    let issuer = Issuer::new(policy["issuers"]["ci"]["url"].as_str().unwrap(), "ci-1");
    site.write("jwks.json", issuer.jwks().to_string());
    policy["issuers"]["ci"]["jwks_file"] = json!("../jwks.json");
    policy["producers"]["network-prod"]["source"] =
        json!({"local": {"path": producer.path("terraform.tfstate")}});
    policy["producers"]["payments-prod"]["source"] =
        json!({"local": {"path": consumer.path("terraform.tfstate")}});
    policy["consumers"]["payments"]["triggers"][0][service][url_key] = json!(ci.url);
    site.write("policies/issuers-ci.yaml", policy.to_string());
    let mut command = site.serve_command(&["--poll-interval", "1h"]);
    let server = Server::start(&site, command.env("PAYMENTS_TRIGGER", "trigger-token")).await;
    let run = |job: &Job, stack| job.run(stack, &server.url, &issuer);

    write("renamed", "vpc-1");
    let log = run(&jobs.review, &producer).failure();
    let told = log + &fs::read_to_string(producer.path("summary.md")).unwrap_or_default();
    assert!(told.contains("1 would break"), "{told}");
    write("vpc_id", "vpc-2");
    run(&jobs.review, &producer).success();
    jobs.release.iter().for_each(|job| _ = run(job, &producer).success());
    // GitLab's review has made a preview too.
    let started = if service == "gitlab" { 2 } else { 1 };
    eventually("the consumer's pipeline is started", async || ci.requests().len() == started).await;
    run(&jobs.plan, &consumer).success();

    write("vpc_id", "vpc-3");
    producer.apply(&[]);
    let refused = run(&jobs.apply, &consumer).failure();
    assert!(refused.contains("vpc_id has changed"), "{refused}");
    run(&jobs.plan, &consumer).success();
    run(&jobs.apply, &consumer).success();
    assert_eq!(consumer.run(&["output", "-json", "by_remote_state"]).json()["vpc_id"], "vpc-3");
}

#[tokio::test]
async fn the_github_workflows_carry_a_change_to_the_consumer() {
    let (ci, main) = (FakeServer::start(|_| Reply::status(204)), "refs/heads/main");
    let producer = |steps: &[&str], reference| {
        Job::of_github("producer.yml", steps, "acme/network", reference)
    };
    let consumer = |steps: &[&str]| Job::of_github("consumer.yml", steps, "acme/payments", main);
    let jobs = Jobs {
        review: producer(&["Plan", "Impact"], "refs/pull/1/merge"),
        release: vec![producer(&["Plan", "Apply", "Publish"], main)],
        plan: consumer(&["Plan", "Report"]),
        apply: consumer(&["Apply"]),
    };

    follow("github", &ci, "api_url", jobs).await;

    let dispatch = &ci.requests()[0];
    assert_eq!(dispatch.path, "/repos/acme/payments/dispatches");
    assert_eq!(
        example("github", "consumer.yml")["on"]["repository_dispatch"]["types"],
        json!([dispatch.json()["event_type"]])
    );
}

#[tokio::test]
async fn the_gitlab_pipelines_carry_a_change_to_the_consumer() {
    let ci = FakeServer::start(|_| Reply::status(201).body("{}"));
    let producer = |job, reference| Job::of_gitlab("producer.yml", job, "acme/network", reference);
    let consumer = |job| Job::of_gitlab("consumer.yml", job, "acme/payments", "main");
    let jobs = Jobs {
        review: producer("plan", "a-branch"),
        release: vec![producer("apply", "main"), producer("publish", "main")],
        plan: consumer("plan"),
        apply: consumer("apply"),
    };

    follow("gitlab", &ci, "url", jobs).await;

    assert_eq!(ci.requests()[0].path, "/api/v4/projects/acme%2Fpayments/trigger/pipeline");
    let id_lengths =
        ci.requests().into_iter().map(|it| it.body.split("PREVIEW%5D=").nth(1).unwrap().len());
    assert_eq!(Vec::from_iter(id_lengths.take(2)), [32, 0]);
}
