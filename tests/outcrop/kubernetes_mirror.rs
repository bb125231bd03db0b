//! The `kubernetes` mirror, on a real API server and with the documented role.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Kubernetes, Server, Site, eventually, project_path, run};

const MAPS: &str = "/api/v1/namespaces/payments/configmaps";

async fn config_map(cluster: &Kubernetes) -> Value {
    serde_json::from_str(&cluster.api.get(&format!("{MAPS}/outcrop-network")).await.body).unwrap()
}

async fn wait_for(cluster: &Kubernetes, data: Value) {
    eventually(&format!("the ConfigMap has {data}"), async || {
        config_map(cluster).await["data"] == data
    })
    .await;
}

#[tokio::test]
async fn it_follows_the_view_from_a_pod_and_then_by_kubeconfig() {
    let (cluster, site) = (Kubernetes::start().await, Site::with_network());
    let manual = std::fs::read_to_string(project_path("docs/mirrors.md")).unwrap();
    let rule = manual.lines().find(|line| line.contains("resources: [configmaps]")).unwrap();
    let token = cluster.account("payments", serde_saphyr::from_str(rule).unwrap()).await;
    site.write("token", &token);
    site.operator("platform");
    let grant = |mut mirror: Value| {
        (mirror["namespace"], mirror["prefix"]) = (json!("payments"), json!("outcrop-"));
        site.consumer("payments", json!({"reads": {"network": ["vpc_id", "private_*"]}, "mirrors": [{"kubernetes": mirror}]}));
    };
    cluster
        .create(MAPS, json!({"metadata": {"name": "outcrop-foreign"}, "data": {"a": "b"}}))
        .await;

    // A test cannot mount a service account's files where a pod has them.
    grant(
        json!({"token": {"file": "../token"}, "cluster_ca_certificate": {"file": cluster.file("cert.pem")}, "labels": {"team": "pay"}}),
    );
    let mut in_pod = site.serve_command(&[]);
    in_pod
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", cluster.url.rsplit(':').next().unwrap());
    let server = Server::start(&site, &mut in_pod).await;
    let view = |vpc| json!({"vpc_id": vpc, "private_subnets": r#"["a","b"]"#});
    wait_for(&cluster, view("vpc-1")).await;

    let edit = json!({"metadata": {"annotations": {"theirs": "kept"}}, "data": {"vpc_id": "by hand", "more": "x"}});
    let request = cluster.api.request(Method::PATCH, &format!("{MAPS}/outcrop-network"));
    Answer::to(request.header("content-type", "application/merge-patch+json").json(&edit))
        .await
        .ok();
    wait_for(&cluster, view("vpc-1")).await;
    let metadata = &config_map(&cluster).await["metadata"];
    assert_eq!([&metadata["annotations"]["theirs"], &metadata["labels"]["team"]], ["kept", "pay"]);

    site.apply("network", &Site::network("vpc-2").output("private_é", 1));
    wait_for(&cluster, view("vpc-2")).await;
    server.wait_for_status("a ConfigMap's keys allow only").await;
    server.stop().await;

    grant(json!({}));
    let credential = json!({"kind": "ExecCredential", "status": {"token": token}}).to_string();
    let config = json!({
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": cluster.url, "certificate-authority": cluster.file("cert.pem")}}],
        "users": [{"name": "it", "user": {"exec": {"command": "echo", "args": [credential]}}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    });
    site.write("kubeconfig", config.to_string());
    site.apply("network", &Site::network("vpc-3").sensitive("private_subnets", json!(["a", "b"])));
    let server =
        Server::start(&site, site.serve_command(&[]).env("KUBECONFIG", "kubeconfig")).await;
    wait_for(&cluster, json!({"vpc_id": "vpc-3"})).await;
    let examined = run(site
        .outcrop(&["doctor", "--policies=policies"])
        .env("KUBECONFIG", cluster.file("kubeconfig")))
    .success();
    assert!(examined.contains("entries wanted: 1, up to date: 1"), "{examined}");

    site.consumer("payments", json!({"reads": {"network": ["vpc_id"]}}));
    server.wait_for_status("payments/kubernetes left the policy").await;
    server.cli("platform", &["purge", "payments", "kubernetes"]).success();
    let left = cluster.api.get(MAPS).await.ok();
    assert_eq!(
        Vec::from_iter(left["items"].as_array().unwrap().iter().map(|it| &it["metadata"]["name"])),
        ["outcrop-foreign"]
    );
}
