//! `outcrop exec` when it stays beside the command, and with a token from AWS.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use serde_json::json;

use crate::support::{FakeServer, Process, REGION, Reply, Site, eventually, run, tool};

#[tokio::test]
async fn a_failed_plan_is_followed_by_what_was_refused_and_whom_to_ask() {
    let site = Site::with_network();
    site.declare_local("network", json!({"owner": "team-network", "withhold": ["vpc_id"]}));
    site.local_producer("billing", &Site::network("vpc-9"));
    site.declare_local("billing", json!({"owner": "team-billing"}));
    let server = site.serve().await;
    let block = |name, route| {
        let config = format!(r#"{{ address = "{}/v1/{route}", username = "u" }}"#, server.url);
        format!(
            "data terraform_remote_state {name} {{\n backend = \"http\"\n config = {config}\n}}\n"
        )
    };
    let blocks = [
        block("a", "producers/network/state"),
        block("b", "producers/billing/state"),
        block("c", "states/s3?bucket=b&key=k"),
    ];
    site.write("main.tf", blocks.concat());
    let token = site.issuer.token("payments");
    let exec = |token: &str, command: &[&str]| {
        run(site
            .outcrop(&["exec", "--url", &server.url, "--"])
            .args(command)
            .env("OUTCROP_TOKEN", token))
    };

    let failed = exec(&token, &[tool("programs/bin/terraform").to_str().unwrap(), "plan"]);

    assert_eq!(failed.code, Some(1));
    for said in [
        "Outcrop refused `network`: Granted outputs are withheld, and a state cannot show that: vpc_id. [409 incomplete_view]",
        "Ask its owner, team-network,",
        "Outcrop refused `billing`: The policy does not grant",
        "The token matches: payments.",
        "Outcrop refused the state at s3://b/k",
    ] {
        assert!(failed.stderr.contains(said), "{said}: {}", failed.stderr);
    }
    assert!(!failed.stderr.contains("team-billing") && !failed.stdout.contains("Outcrop refused"));
    let later = exec(&token, &["sh", "-c", "exit 42"]);
    assert_eq!((later.code, later.stderr.as_str()), (Some(42), ""));
    assert!(
        exec("not.a.token", &["false"]).failure().contains("Outcrop does not accept this token")
    );
    assert_eq!(server.client("other").get("/v1/refusals").await.ok(), json!({"refusals": []}));
}

const COUNTER: &str = "import os, signal, sys
signal.signal(signal.SIGINT, lambda *_: os.write(1, b'INT\\n'))
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b'USR1\\n'))
os.write(1, b'%d\\n' % os.getpid())
sys.stdin.read()";

#[tokio::test]
async fn each_signal_reaches_the_command_once_and_none_leaves_it_behind() {
    let (site, server) = (Site::new(), FakeServer::start(|_| Reply::status(404)));
    let start = async || {
        let mut command = site.outcrop(&[
            "exec",
            "--url",
            &server.url,
            "--",
            tool("python/bin/python").to_str().unwrap(),
            "-c",
            COUNTER,
        ]);
        let mut process = Process::spawn(command.env("OUTCROP_TOKEN", "a.b.c").process_group(0));
        (process.wait_for_line("it runs", |line| line.parse::<u32>().ok()).await, process)
    };
    let kill = |what: String| run(Command::new("sh").args(["-c", &format!("kill {what}")])).code;

    let (_, mut process) = start().await;
    kill(format!("-s INT -- -{}", process.id()));
    eventually("the group's signal arrives", async || process.stdout().contains("INT")).await;
    // One within the same instant would count as the group's too.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    process.signal("USR1");
    eventually("its own signal arrives", async || process.stdout().contains("USR1")).await;
    process.signal("TERM");
    assert_eq!(process.wait().await.signal(), Some(15));
    assert_eq!(Vec::from_iter(process.stdout().lines().skip(1)), ["INT", "USR1"]);

    let (_, mut process) = start().await;
    process.signal("KILL");
    // This waits for the end of the output, which the command holds open.
    assert_eq!(process.wait().await.signal(), Some(9));
}

#[test]
fn the_token_can_come_from_sts() {
    let sts = FakeServer::start(|request| {
        match request.body.contains("Audience.member.1=outcrop") {
        true => Reply::status(200).body(
            "<GetWebIdentityTokenResponse><GetWebIdentityTokenResult><WebIdentityToken>from.aws.sts</WebIdentityToken>\
             </GetWebIdentityTokenResult></GetWebIdentityTokenResponse>",
        ),
        false => Reply::status(403).body("<ErrorResponse><Error><Code>OutboundWebIdentityFederationDisabledException</Code></Error></ErrorResponse>"),
    }
    });
    let site = Site::new();
    let exec = |audience, region| {
        let mut command = site.outcrop(&[
            "exec",
            "--aws",
            "--audience",
            audience,
            "--",
            "printenv",
            "TF_HTTP_PASSWORD",
        ]);
        run(command.env("AWS_ENDPOINT_URL", &sts.url).envs(Option::zip(Some("AWS_REGION"), region)))
    };
    assert_eq!(exec("outcrop", Some(REGION)).success(), "from.aws.sts\n");
    let request = &sts.requests()[0];
    assert!(
        request.body.contains("Action=GetWebIdentityToken")
            && request.body.contains("SigningAlgorithm=RS256")
    );
    assert!(request.header("authorization").contains(&format!("/{REGION}/sts/")));
    assert!(
        exec("other", Some(REGION)).failure().contains("enable-outbound-web-identity-federation")
    );
    assert!(exec("outcrop", None).failure().contains("AWS_REGION"));
}

#[test]
fn an_identity_cannot_rest_on_tags_that_the_caller_chooses() {
    let site = Site::with_network();
    let check = |tags: &str| {
        let claims = json!({"sub": "arn:aws:iam::123456789012:role/atlantis", "https://sts.amazonaws.com/": {tags: {"stack": "payments"}}});
        site.declare(
            "operators",
            "it",
            json!({"identities": [{"issuer": "ci", "claims": claims}]}),
        );
        run(&mut site.outcrop(&["policy", "check", "policies"]))
    };
    check("principal_tags").success();
    assert!(check("request_tags").failure().contains("chooses its `request_tags`"));
}
