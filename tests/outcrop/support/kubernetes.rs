//! A real Kubernetes API server on loopback. It validates and admits; no node runs anything.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use reqwest::{Certificate, Method};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Answer, Client, Process, eventually, eventually_some, isolated, tool};

const TOKEN: &str = "administrator-token";

pub struct Kubernetes {
    pub api: Client,
    pub url: String,
    _processes: [Process; 2],
    folder: TempDir,
}

impl Kubernetes {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let write = |name, text: String| fs::write(folder.path().join(name), text).unwrap();
        let program = |name: &str, flags: &str| {
            let mut command = isolated(tool(&format!("programs/bin/{name}")));
            Process::spawn(command.current_dir(folder.path()).args(flags.split_whitespace()))
        };
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        write("cert.pem", certified.cert.pem());
        write("key.pem", certified.signing_key.serialize_pem());
        write("tokens.csv", format!("{TOKEN},administrator,1,system:masters"));
        // These are socket files in the folder.
        let etcd = program(
            "etcd",
            "--listen-client-urls=unix://etcd:0 --advertise-client-urls=unix://etcd:0
            --listen-peer-urls=unix://peer:0 --initial-advertise-peer-urls=unix://peer:0
            --initial-cluster=default=unix://peer:0",
        );
        let (server, port) = loop {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let flags = format!(
                "--bind-address=127.0.0.1 --secure-port={port} --advertise-address=127.0.0.1
                --endpoint-reconciler-type=none --etcd-servers=unix://etcd:0
                --tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv
                --service-account-key-file=cert.pem --service-account-signing-key-file=key.pem
                --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1:{port} --service-cluster-ip-range=10.0.0.0/24"
            );
            let server = program("kube-apiserver", &flags);
            let listens = eventually_some("Kubernetes starts", async || {
                let log = server.stderr();
                // Another test may have taken the port in the meantime.
                let lost = log.contains("address already in use");
                (lost || log.contains("Serving securely")).then_some(!lost)
            });
            if listens.await {
                break (server, port);
            }
        };
        let url = format!("https://127.0.0.1:{port}");
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "clusters": [{"name": "it", "cluster": {"server": url, "certificate-authority": "cert.pem"}}],
            "users": [{"name": "it", "user": {"token": TOKEN}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        });
        write("kubeconfig", config.to_string());
        let root = Certificate::from_der(certified.cert.der()).unwrap();
        let api = Client::trusting(&url, vec![root]).with_token(TOKEN);
        eventually("Kubernetes is ready", async || api.get("/readyz").await.status == 200).await;
        Self { api, url, _processes: [server, etcd], folder }
    }

    pub fn aim<'a>(&self, helm: &'a mut Command) -> &'a mut Command {
        helm.env("KUBECONFIG", self.file("kubeconfig"))
    }

    /// Such as `cert.pem`.
    pub fn file(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a namespace with a service account that has these rules there, and gives its token.
    pub async fn account(&self, namespace: &str, rules: Value) -> String {
        let (core, named) = (format!("/api/v1/namespaces/{namespace}"), json!({"name": "outcrop"}));
        let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
        self.create("/api/v1/namespaces", json!({"metadata": {"name": namespace}})).await;
        self.create(&format!("{core}/serviceaccounts"), json!({"metadata": named})).await;
        self.create(&format!("{rbac}/roles"), json!({"metadata": named, "rules": rules})).await;
        let subjects =
            json!([{"kind": "ServiceAccount", "name": "outcrop", "namespace": namespace}]);
        let binding = json!({"metadata": named, "subjects": subjects, "roleRef": {"kind": "Role", "name": "outcrop"}});
        self.create(&format!("{rbac}/rolebindings"), binding).await;
        self.token(namespace, &[]).await
    }

    pub async fn token(&self, namespace: &str, audiences: &[&str]) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/outcrop/token");
        self.create(&path, json!({"spec": {"audiences": audiences}})).await["status"]["token"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub async fn create(&self, collection: &str, object: Value) -> Value {
        let answer = Answer::to(self.api.request(Method::POST, collection).json(&object)).await;
        assert_eq!(answer.status, 201, "{}", answer.body);
        serde_json::from_str(&answer.body).unwrap()
    }
}
