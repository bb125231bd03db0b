//! What there is to ask for.

use serde_json::{Value, json};

use crate::support::{Site, eventually};

#[tokio::test]
async fn it_has_listed_producers_names_and_types_and_its_lines_grant_them() {
    let site = Site::new();
    for env in ["dev", "prod"] {
        site.apply(&format!("{env}-network"), &Site::network("vpc-1").output("debug", "on"));
    }
    let source = json!({"local": {"path": "../states/{env}-network.tfstate"}});
    let for_each = json!({"env": ["dev", "prod"]});
    let entry = json!({"for_each": for_each, "source": source, "listed": true, "owner": "net", "withhold": "debug"});
    site.declare("producers", "{env}-network", entry);
    site.local_producer("unlisted", &Site::network("vpc-1"));
    let mut app = json!({"for_each": for_each, "reads": {"{env}-network": ["vpc_id"]}});
    site.consumer("{env}-app", app.clone());
    let server = site.serve().await;
    let [dev, prod] = ["dev-app", "prod-app"].map(|name| server.client(name));
    dev.outputs("dev-network").await.ok();

    let catalog = dev.get("/v1/catalog").await;
    let output = |ty, granted| json!({"type": ty, "granted": granted, "deprecated": false});
    let outputs = json!({
        "internal": output(json!("string"), false),
        "private_subnets": output(json!(["tuple", ["string", "string"]]), false),
        "vpc_id": output(json!("string"), true),
    });
    let expected = json!({"name": "dev-network", "owner": "net", "release": 1, "outputs": outputs});
    assert_eq!(catalog.ok()["producers"][0], expected);
    for hidden in ["unlisted", "vpc-1", "ungranted", "private_key", "debug"] {
        assert!(!catalog.body.contains(hidden), "{hidden} is in {}", catalog.body);
    }
    server.client("stranger").get("/v1/catalog").await.assert_problem(403, "forbidden");
    assert!(server.cli("dev-app", &["catalog", "unlisted"]).failure().contains("listed: true"));
    assert!(
        !server.cli("dev-app", &["catalog", "dev-*", "vpc_id"]).success().contains("consumers:")
    );

    prod.outputs("prod-network").await.ok();
    let printed = server.cli("dev-app", &["catalog", "*", "internal"]).success();
    assert!(printed.contains("second consumer with its identity: prod-network\n"), "{printed}");
    let lines: Value =
        serde_saphyr::from_str(&printed[printed.find("consumers:").unwrap()..]).unwrap();
    app["reads"] = lines["consumers"]["{env}-app"]["reads"].clone();
    site.consumer("{env}-app", app);
    let path = "/v1/producers/dev-network/outputs/internal";
    eventually("it is granted", async || dev.get(path).await.status == 200).await;
    prod.get(path).await.assert_problem(403, "forbidden");
    dev.outputs("prod-network").await.assert_problem(403, "forbidden");
}
