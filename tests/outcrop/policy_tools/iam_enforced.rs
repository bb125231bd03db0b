//! Outcrop with nothing but the generated documents, on a moto that enforces them.

use std::process::Command;

use aws_sdk_dynamodb::types::{AttributeDefinition, AttributeValue, KeySchemaElement};
use aws_sdk_s3::config::Credentials;
use serde_json::{Value, json};

use super::{findings, policy};
use crate::support::{Moto, MotoIam, REGION, Server, Site, Stack, State, eventually, run};

fn arn(resource: &str) -> String {
    format!("arn:aws:iam::{}:{resource}", MotoIam::ACCOUNT)
}

fn role(name: &str, external_id: &str) -> Value {
    json!({"role_arn": arn(&format!("role/{name}")), "external_id": external_id})
}

struct Account {
    iam: MotoIam,
    site: Site,
    outcrop: Credentials,
    payments: Credentials,
    queue_url: String,
}

impl Account {
    /// With a state of every kind, a queue and three mirrors.
    async fn start() -> Self {
        let (iam, site) = (MotoIam::start().await, Site::new());
        let (moto, config) = (&iam.moto, iam.as_administrator());
        for key in
            ["network.tfstate", "env:/prod/data.tfstate", "apps/web/state", "private.tfstate"]
        {
            moto.put(key, Site::network("vpc-1").render()).await;
        }
        let id = AttributeDefinition::builder().attribute_name("LockID").attribute_type("S".into());
        let key = KeySchemaElement::builder().attribute_name("LockID").key_type("HASH".into());
        let table = aws_sdk_dynamodb::Client::new(&config).create_table().table_name("locks");
        let table =
            table.attribute_definitions(id.build().unwrap()).key_schema(key.build().unwrap());
        table.billing_mode("PAY_PER_REQUEST".into()).send().await.unwrap();
        let queue = aws_sdk_sqs::Client::new(&config).create_queue().queue_name("states");
        let queue_url = queue.send().await.unwrap().queue_url.unwrap();

        site.declare(
            "producers",
            "network",
            moto.producer("network.tfstate", json!({"dynamodb_table": "locks"})),
        );
        let data = json!({"workspace": "prod", "assume_role": role("reader", "read-1")});
        site.declare("producers", "data", moto.producer("data.tfstate", data));
        site.declare("producers", "app-{stack}", moto.producer("apps/{stack}/state", json!({})));
        site.declare("producers", "sealed", sealed(moto).await);
        site.declare(
            "events",
            "states",
            json!({"sqs": {"queue_url": queue_url, "region": REGION}}),
        );
        let own = json!({"ssm": {"prefix": "/payments", "region": REGION}});
        let states = json!({"s3": {"bucket": Moto::BUCKET, "prefix": "shared", "region": REGION, "use_path_style": true}});
        site.consumer("payments", json!({"reads": {"*": ["vpc_id"]}, "mirrors": [own, states]}));
        let by_role = json!({"ssm": {"prefix": "/payments-eu", "region": REGION, "assume_role": role("writer", "write-1"), "adopt": true}});
        site.consumer("search", json!({"reads": {"network": ["intern*"]}, "mirrors": by_role}));
        let foreign = moto.ssm.put_parameter().name("/payments-eu/network/internal").value("old");
        foreign.r#type("String".into()).send().await.unwrap();
        site.operator("platform");

        let (outcrop, payments) = (iam.user("outcrop").await, iam.user("payments").await);
        let generated =
            policy(&site, "iam", &["--principal", &arn("user/outcrop"), "--json"]).json();
        // Backwards, so that `trust:` has created each role by the time that it is needed.
        for (name, document) in generated["documents"].as_object().unwrap().iter().rev() {
            let (to, policy) = (document["attach_to"].as_str().unwrap(), &document["policy"]);
            match name.split(':').collect::<Vec<_>>()[..] {
                ["trust", ..] => iam.role(to.rsplit('/').next().unwrap(), policy).await,
                ["consumer", "payments", mirror] => {
                    iam.attach("user/payments", mirror, policy).await
                }
                ["consumer", ..] => {}
                _ => iam.attach(to, &name.replace([':', '/'], "-"), policy).await,
            }
        }
        iam.enforce().await;
        Self { iam, site, outcrop, payments, queue_url }
    }

    fn as_outcrop(&self, mut command: Command) -> Command {
        command
            .env("AWS_ENDPOINT_URL", &self.iam.moto.url)
            .env("AWS_ACCESS_KEY_ID", self.outcrop.access_key_id())
            .env("AWS_SECRET_ACCESS_KEY", self.outcrop.secret_access_key());
        command
    }

    fn doctor(&self) -> crate::support::Finished {
        run(&mut self.as_outcrop(self.site.outcrop(&[
            "doctor",
            "--policies",
            "policies",
            "--json",
        ])))
    }

    async fn wait_for(&self, parameter: &str, value: Option<&str>) {
        let holds = async || self.iam.moto.parameter(parameter).await.as_deref() == value;
        eventually(&format!("{parameter} is {value:?}"), holds).await;
    }
}

/// The entry of a state that OpenTofu has encrypted with a new KMS key.
async fn sealed(moto: &Moto) -> Value {
    let key = aws_sdk_kms::Client::new(&moto.config()).create_key().send().await.unwrap();
    let id = key.key_metadata.unwrap().key_id;
    let stack = Stack::empty("tofu").env("AWS_ENDPOINT_URL", &moto.url);
    let configuration = format!(
        r#"terraform {{
          encryption {{
            key_provider "aws_kms" "main" {{
              kms_key_id = "{id}"
              region     = "{REGION}"
              key_spec   = "AES_256"
            }}
            method "aes_gcm" "main" {{ keys = key_provider.aws_kms.main }}
            state {{ method = method.aes_gcm.main }}
          }}
        }}
        output "vpc_id" {{ value = "vpc-1" }}"#
    );
    stack.write("main.tf", &configuration);
    let stack = stack.init();
    stack.apply(&[]);
    moto.put("sealed.tfstate", std::fs::read_to_string(stack.path("terraform.tfstate")).unwrap())
        .await;
    let mut entry = moto.producer("sealed.tfstate", json!({}));
    entry["encryption"] = json!({"aws_kms": {"kms_key_id": id, "region": REGION}});
    entry
}

#[tokio::test]
async fn the_documents_are_enough_for_all_that_the_server_does() {
    let account = Account::start().await;
    let (moto, config) = (&account.iam.moto, account.iam.as_administrator());
    assert_eq!(account.doctor().json()["problems"], 0);
    let mut command = account.as_outcrop(account.site.serve_command(&["--poll-interval", "1h"]));
    let server = Server::start(&account.site, &mut command).await;

    for producer in ["network", "data", "app-web", "sealed"] {
        assert_eq!(
            server.client("payments").outputs(producer).await.ok()["values"]["vpc_id"],
            "vpc-1"
        );
        account.wait_for(&format!("/payments/{producer}/vpc_id"), Some("vpc-1")).await;
    }
    account.wait_for("/payments-eu/network/internal", Some("ungranted")).await;

    moto.put("network.tfstate", State::of(json!({"vpc_id": "vpc-2"})).render()).await;
    let sqs = aws_sdk_sqs::Client::new(&config);
    let event = json!({"Records": [{"s3": {"bucket": {"name": Moto::BUCKET}, "object": {"key": "network.tfstate"}}}]});
    sqs.send_message()
        .queue_url(&account.queue_url)
        .message_body(event.to_string())
        .send()
        .await
        .unwrap();
    account.wait_for("/payments/network/vpc_id", Some("vpc-2")).await;
    account.wait_for("/payments-eu/network/internal", None).await;
    Moto::wait_until_empty(&sqs, &account.queue_url).await;

    let lock = aws_sdk_dynamodb::Client::new(&config).put_item().table_name("locks");
    lock.item("LockID", AttributeValue::S(format!("{}/network.tfstate", Moto::BUCKET)))
        .send()
        .await
        .unwrap();
    moto.put("apps/web/state.tflock", "{}".into()).await;
    assert_eq!(account.doctor().json()["warnings"], 2);
    let log = server.stop().await;
    assert!(!log.contains("\"WARN\"") && !log.contains("\"ERROR\""), "{log}");
}

#[tokio::test]
async fn the_documents_allow_nothing_beside_that() {
    let account = Account::start().await;
    let (site, moto) = (&account.site, &account.iam.moto);
    let [outcrop, payments] =
        [&account.outcrop, &account.payments].map(|who| account.iam.config(who));
    macro_rules! assert_denied {
        ($request:expr) => {
            assert_eq!(
                $request.send().await.unwrap_err().raw_response().unwrap().status().as_u16(),
                403
            )
        };
    }

    let (s3, ssm) = (aws_sdk_s3::Client::new(&outcrop), aws_sdk_ssm::Client::new(&outcrop));
    let put = |name: &str| ssm.put_parameter().name(name).value("x").r#type("String".into());
    put("/payments/a/b").send().await.unwrap();
    assert_denied!(put("/payments-eu/a/b"));
    assert_denied!(s3.put_object().bucket(Moto::BUCKET).key("network.tfstate"));
    assert_denied!(s3.delete_object().bucket(Moto::BUCKET).key("network.tfstate.tflock"));

    let (s3, ssm) = (aws_sdk_s3::Client::new(&payments), aws_sdk_ssm::Client::new(&payments));
    ssm.get_parameter().name("/payments/a/b").send().await.unwrap();
    let listed = ssm.get_parameters_by_path().path("/payments").recursive(true).send().await;
    assert_eq!(listed.unwrap().parameters().len(), 1);
    assert_denied!(ssm.get_parameter().name("/payments-eu/network/internal"));
    assert_denied!(ssm.get_parameters_by_path().path("/").recursive(true));
    assert_denied!(ssm.delete_parameter().name("/payments/a/b"));
    assert_denied!(s3.get_object().bucket(Moto::BUCKET).key("network.tfstate"));

    let by_role =
        |external_id| json!({"workspace": "prod", "assume_role": role("reader", external_id)});
    let mut other_key = moto.producer("sealed.tfstate", json!({}));
    // In this region only a condition keeps other keys out, and moto does not evaluate it.
    other_key["encryption"] = json!({"aws_kms": {"kms_key_id": "other", "region": "ap-south-1"}});
    for (name, entry) in [
        ("x-key", other_key),
        ("x-object", moto.producer("private.tfstate", json!({}))),
        ("x-role", moto.producer("data.tfstate", json!({"workspace": "prod"}))),
        ("x-table", moto.producer("network.tfstate", json!({"dynamodb_table": "other"}))),
        ("x-trust", moto.producer("data.tfstate", by_role("wrong"))),
    ] {
        site.declare("producers", name, entry);
    }
    let report = findings(account.doctor());
    let failed =
        report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == "problem");
    let failed: Vec<_> = failed
        .map(|check| (check["name"].as_str().unwrap(), check["problems"].to_string()))
        .collect();
    let expected = [
        ("x-key", "kms:Decrypt"),
        ("x-object", "s3:GetObject"),
        ("x-role", "s3:GetObject"),
        ("x-table", "dynamodb:GetItem"),
        // Moto's refusal lacks the code that STS gives, so it cannot be told from other failures.
        ("x-trust", "loading credentials"),
    ];
    assert_eq!(failed.len(), expected.len(), "{failed:?}");
    for ((name, problems), (expected, action)) in failed.iter().zip(expected) {
        assert!(*name == expected && problems.contains(action), "{name}: {problems}");
    }
}
