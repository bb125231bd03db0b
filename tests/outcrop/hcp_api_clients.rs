//! Real clients of the HCP Terraform API, over TLS, configured from the blocks in its manual.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Server, Site, Stack, State, isolated, project_path, run, tool};

const ALL_TYPES: &str = "tests/states/types/all-types-tf115.tfstate";
const REMOTE_STATE: &str = r#"backend = "remote""#;
const CLOUD: &str = "cloud {";

struct Outcrop<'site> {
    site: &'site Site,
    server: Server<'site>,
}

impl<'site> Outcrop<'site> {
    /// `all` may read everything, and only a read finds a new state.
    async fn serving(site: &'site Site, state: &str) -> Self {
        site.write_state("network-prod", state);
        site.declare_local("network-prod", json!({}));
        site.consumer("all", json!({"reads": {"*": ["*"]}}));
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        site.write("cert.pem", certified.cert.pem());
        site.write("key.pem", certified.signing_key.serialize_pem());
        let flags = ["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--poll-interval", "1h"];
        Self { site, server: site.serve_with(&flags).await }
    }

    fn host(&self) -> &str {
        self.server.url.trim_start_matches("https://")
    }

    /// The code block of the manual that has this text, for this server.
    fn documented(&self, text: &str) -> String {
        let manual = fs::read_to_string(project_path("docs/hcp-api.md")).unwrap();
        let block = manual.split("```").skip(1).step_by(2).find(|block| block.contains(text));
        block.unwrap().split_once('\n').unwrap().1.replace("outcrop.example.com", self.host())
    }

    fn stack(&self, program: &str) -> Stack {
        Stack::empty(program).env("SSL_CERT_FILE", self.site.path("cert.pem").to_str().unwrap())
    }

    fn with_token(&self, stack: Stack, token: &str) -> Stack {
        stack.env(&format!("TF_TOKEN_{}", self.host().replace('.', "_")), token)
    }

    fn reader(&self, program: &str, configuration: &str) -> Stack {
        let stack = self.with_token(self.stack(program), &self.site.issuer.token("all"));
        stack.write("main.tf", configuration);
        stack
    }
}

fn all_types() -> String {
    fs::read_to_string(project_path(ALL_TYPES)).unwrap()
}

/// Terraform folds its messages to the width of a terminal.
#[track_caller]
fn assert_says(printed: &str, text: &str) {
    let unfolded = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(unfolded.contains(text), "no {text} in {printed}");
}

async fn remote_state_is_exact_and_fails_with_the_cause(program: &str) {
    let site = Site::new();
    let outcrop = Outcrop::serving(&site, &all_types()).await;
    let output = r#"output "read" { value = data.terraform_remote_state.network.outputs }"#;
    let remote = outcrop.documented(REMOTE_STATE) + output;
    let stack = outcrop.reader(program, &remote).init();
    let direct = Stack::empty(program);
    let local =
        format!("backend = \"local\"\n config = {{ path = {:?} }}", project_path(ALL_TYPES));
    direct.write(
        "main.tf",
        &format!("data terraform_remote_state network {{\n{local}\n}}\n{output}"),
    );

    let [read, expected] = [&stack, &direct].map(|stack| {
        stack.run(&["apply", "-auto-approve"]).success();
        stack.run(&["output", "-json"]).success()
    });
    assert!(read.contains("9007199254740993"));
    assert_eq!(read, expected);
    // Every JWT starts so.
    assert!(!fs::read_to_string(stack.path("terraform.tfstate")).unwrap().contains("eyJ"));

    let fails_with = |stack: &Stack, cause| assert_says(&stack.run(&["plan"]).failure(), cause);
    stack.write("main.tf", &remote.replace("network-prod", "misspelt"));
    fails_with(&stack, "There is no such producer. [no_such_producer]");
    stack.write("main.tf", &remote);
    site.write_state("network-prod", "{\"version\": 4, \"outp");
    fails_with(&stack, "could not be confirmed");
    let stack = outcrop.with_token(stack, &site.issuer.token("stranger"));
    fails_with(&stack, "[forbidden]");
    fails_with(&outcrop.with_token(stack, "garbage"), "unauthorized");
    assert!(!outcrop.server.stop().await.contains("POST"), "it tried to create a workspace");
}

#[tokio::test]
async fn terraform_reads_through_the_remote_backend() {
    remote_state_is_exact_and_fails_with_the_cause("terraform").await;
}

#[tokio::test]
async fn opentofu_reads_through_the_remote_backend() {
    remote_state_is_exact_and_fails_with_the_cause("tofu").await;
}

async fn output_with_a_cloud_block_is_exact(program: &str) {
    let site = Site::new();
    let outcrop = Outcrop::serving(&site, &all_types()).await;
    let stack = outcrop.reader(program, &outcrop.documented(CLOUD)).init();
    let direct = Stack::empty(program);
    // With no number that a float would change, it takes the outputs and downloads no state.
    let mut roundable: Value = serde_json::from_str(&all_types()).unwrap();
    let outputs = roundable["outputs"].as_object_mut().unwrap();
    outputs.retain(|_, output| output["type"] != "number");
    outputs.extend((0..150).map(|n| (format!("n{n}"), json!({"type": "number", "value": n}))));
    outputs.insert("tenth".into(), json!({"type": "number", "value": 0.1}));
    roundable["serial"] = json!(1000);
    let downloads = || outcrop.server.process.stdout().matches("}/state\"").count();

    for (state, is_downloaded) in [(all_types(), true), (roundable.to_string(), false)] {
        let before = downloads();
        site.write_state("network-prod", &state);
        direct.write("terraform.tfstate", &state);
        let [read, expected] = [&stack, &direct].map(|it| it.run(&["output", "-json"]).success());
        assert!(read.contains("vpc-0a1b"));
        assert_eq!(read, expected);
        assert_eq!(downloads() > before, is_downloaded);
    }

    assert_says(&stack.run(&["apply", "-auto-approve"]).failure(), "[read_only]");
    site.write_state("network-prod", "{\"version\": 4, \"outp");
    assert_says(&stack.run(&["output"]).failure(), "could not be confirmed");
}

#[tokio::test]
async fn terraform_prints_outputs_with_a_cloud_block() {
    output_with_a_cloud_block_is_exact("terraform").await;
}

#[tokio::test]
async fn opentofu_prints_outputs_with_a_cloud_block() {
    output_with_a_cloud_block_is_exact("tofu").await;
}

#[tokio::test]
async fn a_terragrunt_dependency_reads_a_unit_that_has_a_cloud_block() {
    let site = Site::new();
    let state = |vpc_id: Value| State::of(json!({"vpc_id": vpc_id})).render();
    let outcrop = Outcrop::serving(&site, &state(json!("vpc-1"))).await;
    let program = tool("programs/bin/terraform");
    let stack = outcrop
        .stack("terragrunt")
        .env("TG_TF_PATH", program.to_str().unwrap())
        .env("TG_NON_INTERACTIVE", "true");
    let credentials = outcrop.documented("credentials \"");
    stack.write("cli.tfrc", &credentials.replace("JWT", &site.issuer.token("all")));
    for unit in ["network-prod", "app"] {
        fs::create_dir(stack.path(unit)).unwrap();
    }
    stack.write("network-prod/main.tf", &outcrop.documented(CLOUD));
    stack.write(
        "network-prod/terragrunt.hcl",
        "exclude {\n if = true\n actions = [\"all_except_output\"]\n}",
    );
    let dependency = "dependency n {\n config_path = \"../network-prod\"\n}\ninputs = { vpc_id = dependency.n.outputs.vpc_id }";
    stack.write("app/terragrunt.hcl", dependency);
    stack.write("app/main.tf", "variable vpc_id {}\noutput got { value = var.vpc_id }");
    let plan = || stack.run(&["run", "--working-dir", "app", "plan"]);

    assert_says(&stack.run(&["run", "--all", "apply"]).success(), r#"got = "vpc-1""#);

    site.write_state("network-prod", state(json!(9_007_199_254_740_993_u64)));
    assert_says(&plan().success(), "9007199254740993");

    site.write_state("network-prod", "{\"version\": 4, \"outp");
    let mocked = "mock_outputs = { vpc_id = \"mock\" }\n config_path";
    let dependency = dependency.replace("config_path", mocked);
    stack.write("app/terragrunt.hcl", &dependency);
    assert_says(&plan().failure(), "Failed Dependency");
}

#[tokio::test]
async fn pytfe_reads_outputs() {
    const CHECKS: &str = r#"
import json, sys
from pytfe.errors import TFEError
from pytfe.models import WorkspaceIncludeOpt, WorkspaceReadOptions

with open(sys.argv[1], encoding="utf-8") as file:
    stored = json.load(file)["outputs"]
assert values == {name: output["value"] for name, output in stored.items()}
assert values["int_beyond_2_53"] == 2**53 + 1
assert json.loads(client.state_versions.download_current(workspace.id))["outputs"] == stored

options = WorkspaceReadOptions(include=[WorkspaceIncludeOpt.OUTPUTS])
included = client.workspaces.read_with_options("network-prod", options, organization="x").outputs
assert {output.name: output.value for output in included} == values
ids = {output.name: output.id for output in included}
assert client.state_version_outputs.read(ids["größe"]).value == "unicode name"
assert client.state_version_outputs.read(ids["set_numbers"]).detailed_type == ["set", "number"]
assert client.state_version_outputs.read(ids["int_beyond_2_53"]).detailed_type is None

try:
    client.workspaces.read("misspelt", organization="acme")
except TFEError as error:
    print(error)
"#;
    let site = Site::new();
    let outcrop = Outcrop::serving(&site, &all_types()).await;
    site.write("read.py", outcrop.documented("from pytfe") + CHECKS);

    let printed = run(isolated(tool("python/bin/python"))
        .args([site.path("read.py"), project_path(ALL_TYPES)])
        .env("SSL_CERT_FILE", site.path("cert.pem"))
        .env("TFE_ADDRESS", &outcrop.server.url)
        .env("TFE_TOKEN", site.issuer.token("all")));

    assert_says(&printed.success(), "[no_such_producer]");
}
