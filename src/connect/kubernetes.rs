//! Requests to a Kubernetes API server. Files are read at each use, since tokens in them rotate.

use std::env;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use moka::future::Cache;
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::client_tls::Clients;
use super::kubeconfig::{self, Entry};
use super::{http, secret};
use crate::address;
use crate::policy::{KubernetesAccess, Secret};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TIMEOUT: Duration = Duration::from_secs(15);
/// Plugins give tokens that have a minute left at least.
const PLUGIN_ANSWER_LIFETIME: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub struct Clusters {
    clients: Clients,
    /// What credential plugins have answered, by their settings.
    plugins: Cache<String, Value>,
}

impl Clusters {
    pub fn new(http: reqwest::Client) -> Self {
        Self {
            clients: Clients::new(http),
            plugins: Cache::builder().time_to_live(PLUGIN_ANSWER_LIFETIME).build(),
        }
    }

    pub async fn request(
        &self,
        access: &KubernetesAccess,
        method: Method,
        path: &[&str],
    ) -> Result<RequestBuilder, String> {
        let (cluster, user) = surroundings(access).await?;
        let url = access.host.clone().or_else(|| Url::parse(cluster.text("server")?).ok());
        let url = url
            .filter(address::is_safe)
            .ok_or("the API server's address must be https, and not link-local")?;
        let plugin = Entry { fields: self.ask_plugin(&user).await?, ..Entry::default() };
        let answered = |key| plugin.text(key).map(str::to_owned);
        let [certificate, key] =
            access.tls.identity.as_ref().map_or([None; 2], |pair| pair.each_ref().map(Some));
        let roots =
            given_or(access.tls.roots.as_ref(), cluster.pem("certificate-authority")).await?;
        let certificate = given_or(certificate, user.pem("client-certificate"))
            .await?
            .or(answered("clientCertificateData"));
        let key = given_or(key, user.pem("client-key")).await?.or(answered("clientKeyData"));
        let token = given_or(access.token.as_ref(), user.file("tokenFile")).await?;
        let token = token.or(user.text("token").map(str::to_owned)).or(answered("token"));

        let identity = Vec::from_iter(certificate.into_iter().chain(key)).join("\n");
        let request = self
            .clients
            .with_pem(&roots.unwrap_or_default(), &identity)
            .await?
            .request(method, http::below(&url, path))
            .timeout(TIMEOUT);
        Ok(token.into_iter().fold(request, |request, token| request.bearer_auth(token.trim())))
    }

    /// The `status` of the user's credential plugin, as EKS, GKE and AKS have one. Otherwise null.
    async fn ask_plugin(&self, user: &Entry) -> Result<Value, String> {
        let settings = &user.fields["exec"];
        let Some(program) = settings["command"].as_str() else { return Ok(Value::Null) };
        let run = async {
            let items = |key| settings[key].as_array().into_iter().flatten();
            let question = json!({"apiVersion": settings["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": false}});
            let mut command = tokio::process::Command::new(if program.contains('/') {
                user.folder.join(program)
            } else {
                program.into()
            });
            command
                .args(items("args").filter_map(Value::as_str))
                .envs(items("env").filter_map(|it| it["name"].as_str().zip(it["value"].as_str())))
                .env("KUBERNETES_EXEC_INFO", question.to_string());
            let output = tokio::time::timeout(
                TIMEOUT,
                command.stdin(Stdio::null()).kill_on_drop(true).output(),
            );
            let output = output.await.ok()?.ok().filter(|output| output.status.success())?;
            serde_json::from_slice::<Value>(&output.stdout).ok()?.get("status").cloned()
        };
        let answer = self
            .plugins
            .optionally_get_with(format!("{} {settings}", user.folder.display()), Box::pin(run))
            .await;
        answer.ok_or(format!(
            "the kubeconfig's plugin `{program}` gave no credentials: run it by hand to see why"
        ))
    }
}

async fn given_or(
    given: Option<&Secret>,
    otherwise: impl Future<Output = Result<Option<String>, String>>,
) -> Result<Option<String>, String> {
    match given {
        Some(kept) => Ok(Some(secret::reveal(kept).await?.expose_secret().to_owned())),
        None => otherwise.await,
    }
}

/// The cluster and the user that the policy's own keys add to.
async fn surroundings(access: &KubernetesAccess) -> Result<(Entry, Entry), String> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let listed =
        ["KUBECONFIG", "KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS"].into_iter().find_map(variable);
    let in_pod = variable("KUBERNETES_SERVICE_HOST").zip(variable("KUBERNETES_SERVICE_PORT"));
    let paths: Vec<PathBuf> = match (listed.filter(|_| !access.in_cluster_config), in_pod) {
        _ if !access.config_paths.is_empty() => access.config_paths.clone(),
        // Credentials that were meant for another server must not go to this one.
        _ if access.host.is_some() && !access.in_cluster_config => return Ok(Default::default()),
        (Some(listed), _) => env::split_paths(&listed)
            .filter(|path| path.is_file() || !listed.contains(':'))
            .collect(),
        (None, Some((host, port))) if access.config_context.is_none() => {
            let host = if host.contains(':') { format!("[{host}]") } else { host };
            let entry = |fields| Entry { fields, folder: SERVICE_ACCOUNT.into() };
            let cluster = json!({"server": format!("https://{host}:{port}"), "certificate-authority": "ca.crt"});
            return Ok((entry(cluster), entry(json!({"tokenFile": "token"}))));
        }
        _ if access.in_cluster_config => {
            return Err("`in_cluster_config` needs a pod, and no `config_context`".into());
        }
        _ => vec![env::home_dir().unwrap_or_default().join(".kube/config")],
    };
    kubeconfig::load(&paths, access.config_context.as_deref()).await
}
