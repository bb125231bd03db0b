//! The commands of `docs/migrating.md`, run on the real stacks of `tests/estate`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::{
    FakeServer, Finished, Moto, REGION, Reply, Server, Site, isolated, project_path, run, tool,
};

const EXAMPLE_URL: &str = "https://outcrop.example.com";
const MIGRATED: [&str; 5] = ["database", "payments", "search", "billing", "reports"];

/// A shell in a copy of the estate, with the real programs on its path.
struct Shell<'a> {
    site: &'a Site,
    aws: String,
}

impl Shell<'_> {
    fn command(&self, line: &str) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_outcrop")).parent().unwrap().to_owned();
        let path = [binary, tool("programs/bin"), "/usr/bin".into(), "/bin".into()];
        let mut command = isolated("sh");
        command
            .args(["-c", line])
            .current_dir(self.site.path(""))
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("HOME", self.site.path(".home"))
            .env("TF_CLI_CONFIG_FILE", self.site.path(".home/cli.tfrc"))
            .env("TF_INPUT", "0")
            .env("AWS_REGION", REGION)
            .env("AWS_ENDPOINT_URL", &self.aws);
        command
    }

    /// Runs a line in a stack's folder, with `$tf` for the stack's program and with its token.
    fn in_stack(&self, stack: &str, line: &str) -> Finished {
        run(self
            .command(&format!("cd stacks/{stack} && {line}"))
            .env("tf", if stack == "search" { "tofu" } else { "terraform" })
            .env("OUTCROP_TOKEN", self.site.issuer.token(stack)))
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.site.path(file)).unwrap()
    }

    fn apply_the_estate(&self) {
        self.site.write(".home/cli.tfrc", "");
        let mut copy = self.command("cp -R \"$ESTATE\"/. .");
        run(copy.env("ESTATE", project_path("tests/estate"))).success();
        let payments = self.read("stacks/payments/main.tf").replace('\n', "\r\n");
        self.site.write("stacks/payments/main.tf", format!("\u{FEFF}{payments}"));
        let apply = "$tf init -backend-config=bucket=acme-tfstate && $tf apply -auto-approve";
        self.in_stack("network", &format!("{apply} && $tf workspace new prod && {apply}"))
            .success();
        for stack in ["dns"].into_iter().chain(MIGRATED).chain(["legacy"]) {
            self.in_stack(stack, apply).success();
        }
    }

    fn fill_in_identities(&self) {
        let (mut filled, mut consumer) = (String::new(), "");
        let draft = self.read("policies/consumers.yaml");
        for line in draft.lines() {
            filled += &line.replace("[]", &Site::identities(consumer).to_string());
            filled += "\n";
            consumer = line.trim().trim_end_matches(':');
        }
        self.site.write("policies/consumers.yaml", filled);
    }
}

fn blocks_of<'a>(guide: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = guide.split("```").skip(1).step_by(2);
    let lines = blocks.filter_map(|block| block.strip_prefix(language)).flat_map(str::lines);
    lines.filter(|line| !line.is_empty()).collect()
}

#[tokio::test]
async fn the_guide_moves_an_estate_off_its_bucket() {
    let (moto, site) = (Moto::start().await, Site::new());
    let shell = Shell { site: &site, aws: moto.url.clone() };
    shell.apply_the_estate();
    moto.put("notes/readme.txt", "no state".into()).await;
    assert!(shell.in_stack("payments", "$tf state pull").success().contains("canary"));

    let guide = fs::read_to_string(project_path("docs/migrating.md")).unwrap();
    let (mut server, mut printed) = (None::<Server>, String::new());
    for line in blocks_of(&guide, "sh") {
        if line.starts_with("outcrop policy check") {
            shell.fill_in_identities();
        } else if line == format!("export OUTCROP_URL={EXAMPLE_URL}") {
            let mut serve = site.serve_command(&["--poll-interval", "1h"]);
            server = Some(Server::start(&site, serve.env("AWS_ENDPOINT_URL", &moto.url)).await);
        }
        let mut command = shell.command(line);
        command.envs(server.iter().map(|server| ("OUTCROP_URL", &server.url)));
        let finished = run(command.env("OUTCROP_TOKEN", site.issuer.token("payments")));
        let expected = i32::from(line.ends_with("# exits 1"));
        assert_eq!(finished.code, Some(expected), "{line}: {finished:#?}");
        printed += &(finished.stdout + &finished.stderr);
    }
    let server = server.expect("the guide names the server");
    for line in [blocks_of(&guide, "text"), blocks_of(&guide, "diff")].concat() {
        assert!(printed.contains(&line.replace(EXAMPLE_URL, &server.url)), "{line}\n{printed}");
    }
    assert!(
        printed.contains("Blocks migrated: 8. Migrated before: 2. Left alone: 1."),
        "{printed}"
    );
    let drafts = shell.read("policies/producers.yaml") + &shell.read("policies/consumers.yaml");
    assert!(!(printed + &drafts).contains("canary"));
    assert!(!shell.in_stack("payments", "$tf state pull").success().contains("canary"));
    let whoami = server.cli("search", &["whoami", "--json"]).json();
    assert_eq!(whoami["consumers"][0]["reads"], json!({"network": ["vpc_id", "zones"]}));
    run(&mut shell
        .command("terraform fmt -check -diff stacks/database stacks/reports modules/placement"))
    .success();

    // The stacks' own states move to local files, so that nothing of theirs needs the bucket.
    let closed = FakeServer::start(|_| Reply::status(403));
    let cut_off = Shell { site: &site, aws: closed.url.clone() };
    let plan = |stack| {
        shell.in_stack(stack, "$tf state pull > pulled && rm -r .terraform").success();
        let local = "terraform {\n  backend \"local\" { path = \"pulled\" }\n}\n";
        site.write(&format!("stacks/{stack}/override.tf"), local);
        cut_off.in_stack(stack, "$tf init && outcrop exec -- $tf plan -detailed-exitcode")
    };
    for stack in MIGRATED {
        assert!(plan(stack).success().contains("No changes"), "{stack}");
    }
    assert_eq!(closed.requests().len(), 0);
    assert!(plan("legacy").failure().contains("403"));

    let reverted =
        run(&mut shell.command("outcrop migrate . --revert --policies policies --write")).success();
    assert!(
        reverted.contains("Blocks reverted: 10. Direct already: 1. Left alone: 0."),
        "{reverted}"
    );
    server.stop().await;
    for stack in MIGRATED {
        assert!(
            shell.in_stack(stack, "$tf plan -detailed-exitcode").success().contains("No changes"),
            "{stack}"
        );
    }
    for file in
        ["stacks/reports/main.tf", "stacks/reports/generated.tf.json", "stacks/database/main.tf"]
    {
        assert_eq!(
            shell.read(file),
            fs::read_to_string(project_path("tests/estate").join(file)).unwrap()
        );
    }
}
