//! Real Terragrunt on `tests/estate/live`, with no file edited.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::{
    FakeServer, Finished, Moto, Reply, Server, Site, State, eventually, isolated, project_path,
    run, tool,
};

struct Live<'a> {
    site: &'a Site,
    s3: String,
}

impl Live<'_> {
    fn new<'a>(site: &'a Site, s3: &str) -> Live<'a> {
        run(isolated("cp").arg("-R").arg(project_path("tests/estate/live")).arg(site.path("")))
            .success();
        site.write(".home/cli.tfrc", "");
        fs::create_dir(site.path(".tmp")).unwrap();
        Live { site, s3: s3.to_owned() }
    }

    fn command(&self, folder: &str, line: &str) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_outcrop")).parent().unwrap().to_owned();
        let path = [binary, tool("programs/bin"), "/usr/bin".into(), "/bin".into()];
        let mut command = isolated("sh");
        command
            .args(["-c", line])
            .current_dir(self.site.path("live").join(folder))
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("HOME", self.site.path(".home"))
            .env("TMPDIR", self.site.path(".tmp"))
            .env("TF_CLI_CONFIG_FILE", self.site.path(".home/cli.tfrc"))
            .env("TG_NON_INTERACTIVE", "true")
            .env("TG_NO_COLOR", "true")
            .env("AWS_ENDPOINT_URL", &self.s3)
            .envs(["vpc", "zone", "app"].map(|unit| (format!("S3_OF_{unit}"), &self.s3)))
            .env("OUTCROP_TOKEN", self.site.issuer.token("app"));
        command
    }
}

fn says(finished: Finished, code: i32, text: &str) {
    assert_eq!(finished.code, Some(code), "{finished:#?}");
    let printed = finished.stdout + &finished.stderr;
    assert!(printed.contains(text) && !printed.contains("canary"), "{text}: {printed}");
}

/// `choice` are the flags that choose the program.
async fn dependencies_come_from_outcrop(choice: &str) {
    let (moto, site) = (Moto::start().await, Site::new());
    let (live, closed) = (Live::new(&site, &moto.url), FakeServer::start(|_| Reply::status(403)));
    site.declare("producers", "{unit}", moto.producer("live/{unit}/terraform.tfstate", json!({})));
    site.consumer("app", json!({"reads": {"vpc": ["id"], "zone": ["name", "ttl"]}}));
    let server = site.serve().await;
    let terragrunt = |server: &Server, folder, arguments: &str| {
        let mut command = live.command(
            folder,
            &format!("outcrop exec --terragrunt -- terragrunt run {choice} {arguments}"),
        );
        command.env("OUTCROP_URL", &server.url);
        command
    };
    let denied = |server: &Server, folder, arguments| {
        run(terragrunt(server, folder, arguments)
            .env("S3_OF_vpc", &closed.url)
            .env("S3_OF_zone", &closed.url))
    };

    says(denied(&server, "app", "plan"), 0, "mock-vpc.mock-zone/0");
    says(
        run(terragrunt(&server, "", "--all apply").env("VPC_ID", "vpc-2")),
        0,
        "vpc-2.acme.example/300",
    );
    // The dependencies are initialised now.
    says(denied(&server, "app", "-- plan -detailed-exitcode"), 0, "No changes");
    says(denied(&server, "app", "-- output -json"), 0, "known-to-app");
    assert_eq!(closed.requests().len(), 0);
    says(denied(&server, "", "--all --filter ./app -- plan -detailed-exitcode"), 0, "No changes");
    says(denied(&server, "", "--all --filter ./zone plan"), 1, "`init` has failed");

    let rolled_back = State::of(json!({"id": "vpc-of-another-lineage"})).render();
    moto.put("live/vpc/terraform.tfstate", rolled_back).await;
    says(denied(&server, "app", "plan"), 1, "[held]");

    server.stop().await;
    site.consumer("app", json!({"reads": {"vpc": ["id"], "zone": ["name"]}}));
    says(denied(&site.serve().await, "app", "plan"), 1, "terraform.tfstate with ttl");
    let is_ours = |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with("outcrop-");
    eventually("the links are removed", async || {
        !fs::read_dir(site.path(".tmp")).unwrap().flatten().any(is_ours)
    })
    .await;
}

#[tokio::test]
async fn with_terraform() {
    dependencies_come_from_outcrop("--tf-path terraform").await;
}

#[tokio::test]
async fn with_opentofu_which_terragrunt_finds_by_itself() {
    dependencies_come_from_outcrop("").await;
}

#[test]
fn scan_asks_terragrunt_only_when_told_to_and_contacts_no_backend() {
    let (site, closed) = (Site::new(), FakeServer::start(|_| Reply::status(403)));
    let live = Live::new(&site, &closed.url);
    says(
        run(&mut live.command("", "outcrop scan .")),
        1,
        "Terragrunt dependencies: 2. Not resolved: 2.",
    );

    let app = fs::read_to_string(site.path("live/app/terragrunt.hcl")).unwrap();
    site.write(
        "live/app/terragrunt.hcl",
        app.replace("mock_outputs", "#").replace("outputs.id", "outputs.id[0].a"),
    );
    let asked = run(&mut live.command("", "outcrop scan . --terragrunt --out drafted"));
    says(asked, 1, "Terragrunt dependencies: 2. Not resolved: 0.");
    let draft = fs::read_to_string(site.path("live/drafted/consumers.yaml")).unwrap();
    assert!(draft.contains("\n  live-app:\n"), "{draft}");
    assert!(draft.ends_with("      live-vpc: [id]\n      live-zone: [name, ttl]\n"), "{draft}");
    assert_eq!(closed.requests().len(), 0);
}

#[tokio::test]
async fn no_way_of_naming_a_dependency_lets_something_stand_in_for_an_output_that_is_not_granted() {
    let site = Site::with_network();
    let (live, server) = (Live::new(&site, "http://127.0.0.1:9"), site.serve().await);
    let state = site.path("states/network.tfstate");
    site.write("live/net/terragrunt.hcl", "");
    site.write(
        "live/net/main.tf",
        "terraform {\n backend \"local\" { path = \"/another.tfstate\" }\n}\n",
    );
    let dependency =
        |path: &str, more| format!("dependency net {{\n config_path = {path}\n {more}\n}}\n");
    let plain = dependency(&format!("{:?}", site.path("live/net")), "");
    let merged =
        "mock_outputs = { internal = 1 }\n mock_outputs_merge_strategy_with_state = \"shallow\"";
    site.write("live/read.hcl", dependency(r#""net""#, ""));
    site.write("live/included.hcl", dependency(r#""${get_parent_terragrunt_dir()}/net""#, merged));
    let input =
        |prefix| format!("inputs = {{ x = try({prefix}dependency.net.outputs.internal, 1) }}\n");
    site.write(
        "live/stack/terragrunt.stack.hcl",
        "unit u {\n source = \"../template\"\n path = \"u\"\n}\n",
    );
    for (unit, file, text, folder, arguments) in [
        ("a", "prod.hcl", plain.clone() + &input(""), "a", "plan --config prod.hcl"),
        ("template", "terragrunt.hcl", plain + &input(""), "stack", "stack run plan"),
        ("b", "terragrunt.hcl", "locals { d = read_terragrunt_config(\"../read.hcl\") }\n".to_owned() + &input("local.d."), "b", "plan"),
        ("c", "terragrunt.hcl", "include i { path = \"../included.hcl\" }\ninputs = { x = dependency.net.outputs.internal }\n".into(), "c", "plan"),
        ("d", "terragrunt.hcl", dependency(r#""${get_env("UP", "..")}/net""#, "") + &input(""), "d", "plan"),
    ] {
        site.write(&format!("live/{unit}/{file}"), text);
        site.write(&format!("live/{unit}/main.tf"), "variable x {}\n");
        let mut command = live.command(folder, &format!("outcrop exec --terragrunt -- terragrunt {arguments}"));
        command.env("OUTCROP_URL", &server.url).env("OUTCROP_TOKEN", site.issuer.token("payments"));
        command.env("TF_CLI_ARGS_init", format!("-backend-config=\"path={}\"", state.display()));
        says(run(&mut command), 1, "network.tfstate with internal");
    }
}
