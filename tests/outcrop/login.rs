//! Logins from the command line, in a real browser and at a real OpenID provider.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use reqwest::Method;
use serde_json::json;

use crate::support::{
    Answer, Browser, FakeServer, OidcProvider, Process, Reply, Server, Site, isolated, run, tool,
};

struct Laptop<'a> {
    site: &'a Site,
    server: Server<'a>,
    browser: Browser,
    _provider: OidcProvider,
}

impl<'a> Laptop<'a> {
    /// The user `dev` is a consumer, and no operator.
    async fn start(site: &'a Site) -> Self {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        site.write("cert.pem", certified.cert.pem());
        site.write("key.pem", certified.signing_key.serialize_pem());
        let server = site.serve_with(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]).await;
        let provider = OidcProvider::start(site, &server).await;
        let identities = json!([{"issuer": "sso", "claims": {"groups": "dev"}}]);
        site.declare(
            "consumers",
            "laptops",
            json!({"identities": identities, "reads": {"network": ["vpc_id"]}}),
        );
        let platform = server.client("platform");
        let is_loaded = async || platform.get("/v1/admin/graph").await.body.contains("laptops");
        crate::support::eventually("the consumer is known", is_loaded).await;
        fs::create_dir(site.path("stack")).unwrap();
        Self { site, server, browser: Browser::start().await, _provider: provider }
    }

    /// With no program on the path that could open a browser.
    fn shell(&self, line: &str) -> Command {
        let binary =
            std::path::Path::new(env!("CARGO_BIN_EXE_outcrop")).parent().unwrap().to_owned();
        let mut shell = isolated("/bin/sh");
        shell.args(["-ec", line]).current_dir(self.site.path("stack"));
        shell.env("PATH", std::env::join_paths([binary, tool("programs/bin")]).unwrap());
        shell.env("HOME", self.site.path("")).env("SSL_CERT_FILE", self.site.path("cert.pem"));
        shell.env("TF_CLI_ARGS", "-no-color").env("URL", &self.server.url);
        shell
    }

    async fn open_the_address_of(&self, login: &mut Process) {
        let address = |line: &str| {
            Some(line.trim().to_owned()).filter(|line| line.contains("code_challenge="))
        };
        let address = login.wait_for_line("it prints an address", address).await;
        self.browser.step("openLogin", &[&address]).await;
    }

    fn write_stack(&self, backend: &str, config: serde_json::Value) {
        let data =
            json!({"terraform_remote_state": {"network": {"backend": backend, "config": config}}});
        let output =
            json!({"vpc": {"value": "${data.terraform_remote_state.network.outputs.vpc_id}"}});
        self.site.write("stack/main.tf.json", json!({"data": data, "output": output}).to_string());
    }
}

fn site() -> Site {
    let site = Site::with_network();
    site.operator("platform");
    site
}

#[tokio::test]
async fn outcrop_login_is_followed_by_a_plan_and_a_logout() {
    let site = site();
    let laptop = Laptop::start(&site).await;
    let mut login = Process::spawn(&mut laptop.shell("outcrop login --url $URL"));
    laptop.open_the_address_of(&mut login).await;
    laptop.browser.answer_provider("dev").await;
    assert!(login.wait().await.success(), "{}", login.stderr());
    let file = site.path(".config/outcrop/login.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);

    let address = format!("{}/v1/producers/network/state", laptop.server.url);
    laptop.write_stack("http", json!({"address": address, "username": "outcrop"}));
    for line in [
        "outcrop get network",
        "outcrop exec -- terraform plan",
        r#"eval "$(outcrop env)"; tofu plan"#,
    ] {
        assert!(run(&mut laptop.shell(line)).success().contains("vpc-1"), "{line}");
    }
    let other = FakeServer::start(|_| Reply::status(200));
    for command in ["whoami --url $OTHER", "exec --url $OTHER -- terraform plan"] {
        let refused =
            run(laptop.shell(&format!("outcrop {command}")).env("OTHER", &other.url)).failure();
        assert!(
            refused.contains("no token for this server") && other.requests().is_empty(),
            "{refused}"
        );
    }
    laptop.browser.open(&format!("{}/console/", laptop.server.url)).await;
    laptop.browser.assert_shows("h1", &["Sign in"]).await;

    let after_logout =
        run(&mut laptop.shell(r#"eval "$(outcrop env)"; outcrop logout; terraform plan"#));
    assert!(after_logout.failure().contains("requires auth"));
    assert!(run(&mut laptop.shell("outcrop whoami")).failure().contains("run `outcrop login`"));

    // The provider still knows the browser, and the server is remembered.
    let mut login = Process::spawn(&mut laptop.shell("outcrop login --no-browser"));
    laptop.open_the_address_of(&mut login).await;
    let code = laptop.browser.text("#code").await;
    let guess = laptop.server.anonymous().request(Method::POST, "/console/sign-in/token");
    assert_eq!(
        Answer::to(guess.body(format!("code={code}&code_verifier={}", "v".repeat(43))))
            .await
            .status,
        400
    );
    login.type_line(&code);
    assert!(login.wait().await.success(), "{}", login.stderr());
    assert!(run(&mut laptop.shell("outcrop whoami")).success().contains("laptops"));
}

#[tokio::test]
async fn terraform_login_and_tofu_login_are_followed_by_a_plan() {
    let site = site();
    let laptop = Laptop::start(&site).await;
    let host = laptop.server.url.trim_start_matches("https://");
    laptop.write_stack(
        "remote",
        json!({"hostname": host, "organization": "outcrop", "workspaces": {"name": "network"}}),
    );
    for program in ["terraform", "tofu"] {
        fs::create_dir(site.path(".terraform.d")).unwrap();
        let mut login = Process::spawn(&mut laptop.shell(&format!("{program} login {host}")));
        login.type_line("yes");
        laptop.open_the_address_of(&mut login).await;
        if program == "terraform" {
            laptop.browser.answer_provider("dev").await;
        }
        assert!(login.wait().await.success(), "{}", login.stderr());
        assert!(run(&mut laptop.shell(&format!("{program} plan"))).success().contains("vpc-1"));
        fs::remove_dir_all(site.path(".terraform.d")).unwrap();
    }
}

#[tokio::test]
async fn a_stranger_gets_no_code_and_neither_does_another_host() {
    let site = site();
    let laptop = Laptop::start(&site).await;
    let page = "/console/sign-in/command-line?code_challenge=c&code_challenge_method=";
    for rest in [
        "plain",
        "S256&redirect_uri=https://a.example/",
        "S256&redirect_uri=http://localhost@a.example/",
    ] {
        assert_eq!(
            laptop.server.anonymous().get(&format!("{page}{rest}")).await.status,
            400,
            "{rest}"
        );
    }
    laptop.browser.open(&format!("{}{page}S256", laptop.server.url)).await;
    laptop.browser.answer_provider("stranger").await;
    laptop.browser.assert_shows("body", &["stranger@example.com matches none"]).await;
}
