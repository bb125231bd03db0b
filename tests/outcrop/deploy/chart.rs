//! The Helm chart: what it refuses, what Kubernetes makes of it, and whether its pod would serve.

use std::fs;
use std::process::Command;

use reqwest::Certificate;
use serde_json::{Value, json};

use crate::support::Kubernetes;
use crate::support::{
    AUDIENCE, Client, Finished, Postgres, Server, Site, isolated, outcrop, project_path, run, tool,
};

/// A Helm command for the chart, with the least values that it needs and then `values`.
fn helm(site: &Site, arguments: &[&str], values: &Value) -> Command {
    let mut all = json!({"image": {"repository": "registry.example/outcrop"}, "policies": {"configMap": "own"}});
    all.as_object_mut().unwrap().extend(values.as_object().unwrap().clone());
    site.write("values.json", all.to_string());
    let mut helm = isolated(tool("programs/bin/helm"));
    helm.env("HOME", site.path("home")).env("KUBECONFIG", "/dev/null").args(arguments);
    helm.arg(project_path("deploy/helm/outcrop")).arg("--values").arg(site.path("values.json"));
    helm
}

fn template(site: &Site, values: &Value) -> Finished {
    run(&mut helm(site, &["template", "outcrop"], values))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn values_that_cannot_work_are_refused() {
    let (site, postgres) = (Site::new(), json!({"secret": "database"}));
    run(&mut helm(&site, &["lint", "--strict"], &json!({}))).success();
    for (values, advice) in [
        (json!({"image": {}}), "Set image.repository"),
        (json!({"replicas": 2}), "Only one process can use SQLite"),
        (json!({"replicaCount": 2}), "replicaCount"),
        (json!({"postgres": postgres, "sqlite": {"existingClaim": "a"}}), "there is no volume"),
        (json!({"sqlite": {"existingClaim": "a", "storageClass": "b"}}), "has its class already"),
        (json!({"policies": {}}), "exactly one of"),
        (json!({"policies": {"configMap": "a", "files": {"a.yaml": ""}}}), "exactly one of"),
        (json!({"policies": {"files": {"teams/a.yaml": ""}}}), "cannot hold"),
        (json!({"policies": {"files": {".a.yaml": ""}}}), "cannot hold"),
        (json!({"policies": {"files": {"policy": ""}}}), "ends in .yaml"),
        // Helm would turn a claim such as 12345678 into a float.
        (json!({"policies": {"files": {"a.yaml": {"issuers": {}}}}}), "want string"),
        (json!({"serviceAccount": {"create": false}}), "set serviceAccount.name"),
        (
            json!({"serviceAccount": {"create": false, "name": "a", "annotations": {"b": "c"}}}),
            "annotate that account yourself",
        ),
        (json!({"ingress": {"tlsSecret": "a"}}), "ingress.host"),
        (json!({"env": [{"name": "OUTCROP_DATABASE", "value": "a"}]}), "sets OUTCROP_DATABASE"),
        (json!({"podLabels": {"app.kubernetes.io/name": "a"}}), "sets the label"),
        (json!({"installation": "two words"}), "installation"),
    ] {
        let refusal = template(&site, &values).failure();
        assert!(refusal.contains(advice), "{values}: {refusal}");
    }
}

#[tokio::test]
async fn kubernetes_admits_it_under_the_restricted_standard() {
    let (cluster, site) = (Kubernetes::start().await, Site::new());
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster
        .create("/api/v1/namespaces", json!({"metadata": {"name": "n", "labels": labels}}))
        .await;
    let policy = "\u{feff}# {{ .Values }} é <&>\r\nissuers: {}\r\n\t\n\n";
    let role = json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/outcrop"});
    let single =
        json!({"policies": {"files": {"a.yaml": policy}}, "sqlite": {"storageClass": "fast"}});
    let replicas = json!({
        "replicas": 3, "postgres": {"secret": "database"}, "tls": {"secret": "certificate"},
        "image": {"repository": "registry.example/outcrop", "pullSecrets": ["registry"]},
        "secrets": ["hooks", "with.dots"], "env": [{"name": "AWS_REGION", "value": "eu-central-1"}],
        "serviceAccount": {"annotations": role}, "podLabels": {"team": "yes"},
        "podAnnotations": {"prometheus.io/scrape": "true"}, "tolerations": [{"operator": "Exists"}],
        "ingress": {"host": "outcrop.example.com", "className": "nginx", "tlsSecret": "public"},
    });
    let get = async |path: &str| cluster.api.get(path).await.ok();

    for (values, strategy, count) in [(&single, "Recreate", 1), (&replicas, "RollingUpdate", 3)] {
        let mut install = helm(&site, &["upgrade", "--install", "-n", "n", "outcrop"], values);
        run(cluster.aim(&mut install)).success();

        let spec = get("/apis/apps/v1/namespaces/n/deployments/outcrop").await["spec"].take();
        assert_eq!((text(&spec["strategy"]["type"]), &spec["replicas"]), (strategy, &json!(count)));
        let mut pod = spec["template"].clone();
        assert!(text(&pod["spec"]["containers"][0]["image"]).ends_with(env!("CARGO_PKG_VERSION")));
        let service = get("/api/v1/namespaces/n/services/outcrop").await["spec"].take();
        assert_eq!(service["selector"], spec["selector"]["matchLabels"]);
        assert_eq!(
            service["ports"][0]["targetPort"],
            pod["spec"]["containers"][0]["ports"][0]["name"]
        );
        pod["metadata"]["generateName"] = json!("outcrop-");
        cluster.create("/api/v1/namespaces/n/pods", pod).await;
        // Also after the move to PostgreSQL.
        let claim = get("/api/v1/namespaces/n/persistentvolumeclaims/outcrop").await;
        assert_eq!(claim["metadata"].get("deletionTimestamp"), None);
        if count == 1 {
            assert_eq!(
                get("/api/v1/namespaces/n/configmaps/outcrop").await["data"]["a.yaml"],
                policy
            );
        }
    }
    let account = get("/api/v1/namespaces/n/serviceaccounts/outcrop").await;
    let annotation = "eks.amazonaws.com/role-arn";
    assert_eq!(account["metadata"]["annotations"][annotation], role[annotation]);
    get("/apis/networking.k8s.io/v1/namespaces/n/ingresses/outcrop").await;
    get("/apis/policy/v1/namespaces/n/poddisruptionbudgets/outcrop").await;
}

#[tokio::test]
async fn the_pods_settings_serve_reads_and_pass_its_probes() {
    let (site, postgres) = (Site::with_network(), Postgres::start());
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let secrets = json!({
        "database": {"url": postgres.url()},
        "certificate": {"tls.crt": certified.cert.pem(), "tls.key": certified.signing_key.serialize_pem()},
    });
    let policy = json!({
        "issuers": {"ci": {"url": site.issuer.url, "audience": AUDIENCE, "jwks_file": "jwks.json"}},
        "producers": {"network": {"source": {"local": {"path": site.path("states/network.tfstate")}}}},
        "consumers": {"payments": {"identities": Site::identities("payments"), "reads": {"network": ["*"]}}},
    });
    let files = json!({"a.yaml": policy.to_string(), "jwks.json": site.issuer.jwks().to_string()});
    for mut values in [
        json!({}),
        json!({"replicas": 2, "postgres": {"secret": "database"}, "tls": {"secret": "certificate"}}),
    ] {
        values["policies"] = json!({"files": files});
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&template(&site, &values).success()).unwrap();
        let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        let pod = &of_kind("Deployment")["spec"]["template"]["spec"];
        let mut command = as_kubelet(&site, pod, &of_kind("ConfigMap")["data"], &secrets);
        let server = Server::start(&site, &mut command).await;

        let root = Certificate::from_der(certified.cert.der()).unwrap();
        let client = Client::trusting(&server.url, vec![root]);
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let request = &pod["containers"][0][probe]["httpGet"];
            let scheme = format!("{}:", text(&request["scheme"]).to_lowercase());
            assert!(server.url.starts_with(&scheme), "{request}");
            client.get(text(&request["path"])).await.ok();
        }
        let view = client.with_token(&site.issuer.token("payments")).outputs("network").await;
        assert_eq!(view.ok()["values"]["vpc_id"], "vpc-1");
        server.stop().await;
    }
    assert!(site.path("pod/var/lib/outcrop/outcrop.db").exists());
    assert_eq!(postgres.query("SELECT count(*) FROM releases").trim(), "1");
}

/// The pod's command, with its volumes laid out under `pod/` and a free port on loopback.
fn as_kubelet(site: &Site, pod: &Value, config_map: &Value, secrets: &Value) -> Command {
    let container = &pod["containers"][0];
    let mut mounted = Vec::new();
    for mount in items(&container["volumeMounts"]) {
        let volume = items(&pod["volumes"]).iter().find(|it| it["name"] == mount["name"]).unwrap();
        let folder = site.path(&format!("pod{}", text(&mount["mountPath"])));
        fs::create_dir_all(&folder).unwrap();
        let secret = volume["secret"]["secretName"].as_str().map(|name| &secrets[name]);
        let files = secret.or(volume.get("configMap").map(|_| config_map));
        for (name, content) in files.iter().flat_map(|files| files.as_object().unwrap()) {
            fs::write(folder.join(name), text(content)).unwrap();
        }
        mounted.push((text(&mount["mountPath"]), folder));
    }
    let mut command = outcrop(&items(&container["args"]).iter().map(text).collect::<Vec<_>>());
    for variable in items(&container["env"]) {
        let from = &variable["valueFrom"]["secretKeyRef"];
        let value = variable.get("value");
        let value =
            text(value.unwrap_or_else(|| &secrets[text(&from["name"])][text(&from["key"])]));
        let value = match mounted.iter().find(|(path, _)| value.contains(path)) {
            Some((path, folder)) => value.replace(path, folder.to_str().unwrap()),
            None if variable["name"] == "OUTCROP_LISTEN" => {
                assert_eq!(value, format!("0.0.0.0:{}", container["ports"][0]["containerPort"]));
                "127.0.0.1:0".to_owned()
            }
            None => value.to_owned(),
        };
        command.env(text(&variable["name"]), value);
    }
    command
}
