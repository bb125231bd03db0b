//! HCL to copy, for each way in which a consumer can read a producer.

use maud::{Markup, html};
use url::{Position, Url};

use crate::broker::operator::Operator;
use crate::console::attention::Concerns;
use crate::console::parts::{self, nothing};
use crate::console::visit::Visit;
use crate::policy::{Consumer, Encoding, Mirror, MirrorKind, S3Mirror};

/// One output stands for all.
struct Example<'a> {
    producer: &'a str,
    output: &'a str,
    is_string: bool,
}

pub fn section(
    visit: &Visit,
    operator: &Operator,
    consumer: &Consumer,
    asked: &str,
    concerns: &Concerns,
) -> Markup {
    let granted = Vec::from_iter(operator.read_by(consumer));
    let Some(&first) = granted.first() else { return html! {} };
    let producer = if asked.is_empty() { first } else { asked };
    let outputs = operator.granted_outputs(consumer, producer);
    let output = outputs.iter().find(|(name, _)| label(name) == *name);
    let (output, is_string) =
        output.map_or(("OUTPUT", true), |(name, is_string)| (name, *is_string));
    let example = Example { producer, output, is_string };
    let mut ways = Vec::new();
    if let Some(url) = own_url(visit).filter(|_| !consumer.identities.is_empty()) {
        ways.extend(example.by_token(&url));
    }
    ways.extend(
        consumer
            .mirrors
            .iter()
            .map(|mirror| (format!("The mirror {}", mirror.name), example.by_mirror(mirror))),
    );
    html! {
        section #hcl {
            div.title {
                h2 { "Read it from Terraform" }
                @if granted.len() > 1 {
                    form.inline action={ (parts::consumer_url(&consumer.name)) "#hcl" } {
                        select.instant name="producer" aria-label="Producer" autocomplete="off" {
                            @for name in &granted { option selected[*name == producer] { (name) } }
                        }
                        button { "Show" }
                    }
                }
            }
            @if !granted.contains(&producer) {
                (nothing("It is not granted that producer."))
            } @else if let Some(concern) = concerns.of_grant(&consumer.name, producer).filter(|it| it.stops_reads) {
                p.notice.warn { "No HCL can read it today. " (parts::prose(&concern.to_string())) }
            } @else if ways.is_empty() {
                (nothing("It needs an identity or a mirror to read."))
            } @else {
                @if outputs.is_empty() { p.notice.warn { "This fails today: the producer shares no output that the grant matches." } }
                div.card { @for (index, (title, hcl)) in ways.iter().enumerate() {
                    details.snippet open[index == 0] {
                        summary { (title) }
                        button.small.copy type="button" hidden { "Copy" }
                        pre tabindex="0" { (hcl) }
                    }
                } }
            }
        }
    }
}

/// The policy's, or else the one that the browser used.
fn own_url(visit: &Visit) -> Option<Url> {
    let used = visit.request.connection_info();
    let used = Url::parse(&format!("{}://{}", used.scheme(), used.host()));
    visit.broker.sessions.console_settings().url.or(used.ok())
}

/// A name as an HCL identifier.
fn label(name: &str) -> String {
    let label =
        name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    match label.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        true => label,
        false => format!("_{label}"),
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{")
}

impl Example<'_> {
    fn by_token(&self, url: &Url) -> [(String, String); 3] {
        let (Self { producer, output, .. }, name) = (self, label(self.producer));
        let route =
            |end| quoted(&format!("{}/v1/producers/{producer}/{end}", &url[..Position::AfterPort]));
        let (state, outputs) = (route("state"), route("outputs?max_age=0"));
        let host = quoted(&url[Position::BeforeHost..Position::AfterPort]);
        let local = self.local(&format!("data.terraform_remote_state.{name}.outputs.{output}"));
        let by_state = format!(
            r#"# Export the job's token as TF_HTTP_PASSWORD.
data "terraform_remote_state" "{name}" {{
  backend = "http"
  config = {{
    address  = {state}
    username = "outcrop"
  }}
}}
{local}"#
        );
        let by_remote = format!(
            r#"# Needs HTTPS, and the job's token in TF_TOKEN_<host> or the CLI configuration.
data "terraform_remote_state" "{name}" {{
  backend = "remote"
  config = {{
    hostname     = {host}
    organization = "outcrop"
    workspaces   = {{ name = "{producer}" }}
  }}
}}
{local}"#
        );
        let local =
            self.local(&format!("jsondecode(data.http.{name}.response_body).values.{output}"));
        let by_http = format!(
            r#"# Terraform saves this token in your state, so use one that lasts minutes.
variable "outcrop_token" {{
  type      = string
  sensitive = true
}}

data "http" "{name}" {{
  url             = {outputs}
  request_headers = {{ Authorization = "Bearer ${{var.outcrop_token}}" }}

  lifecycle {{
    postcondition {{
      condition     = self.status_code == 200
      error_message = "Outcrop answered ${{self.status_code}}: ${{self.response_body}}"
    }}
  }}
}}
{local}"#
        );
        [
            ("terraform_remote_state (recommended)".into(), by_state),
            ("The remote backend".into(), by_remote),
            ("The http data source".into(), by_http),
        ]
    }

    fn by_mirror(&self, Mirror { kind, layout, .. }: &Mirror) -> String {
        let Self { producer, output, is_string } = self;
        let key = quoted(&layout.name(producer, output));
        let argument = |name: &str, value: &Option<String>| {
            value.as_deref().map(|value| format!("  {name} = {}\n", quoted(value)))
        };
        let in_data = format!("data.{output}");
        let (preamble, source, arguments, attribute) = match kind {
            MirrorKind::Ssm(store) => {
                let (preamble, arguments) = match argument("region", &store.access.region) {
                    Some(region) => (
                        "# Use the mirror's account. `region` needs version 6 of the AWS provider.",
                        format!("{region}  name   = {key}"),
                    ),
                    None => ("# Use the mirror's account and region.", format!("  name = {key}")),
                };
                (preamble.to_owned(), "aws_ssm_parameter", arguments, "insecure_value")
            }
            MirrorKind::Consul(store) => {
                let preamble = format!("# Point the Consul provider at {}", store.address);
                let arguments = format!(
                    r#"{}  # Otherwise an output that is withheld or removed reads as "".
  error_on_missing_keys = true

  key {{
    name = "value"
    path = {key}
  }}"#,
                    argument("datacenter", &store.datacenter).unwrap_or_default()
                );
                (preamble, "consul_keys", arguments, "var.value")
            }
            MirrorKind::AppConfiguration(store) => {
                let preamble = format!(
                    "variable \"configuration_store_id\" {{\n  type        = string\n  description = {}\n}}\n",
                    quoted(&format!("The resource ID of {}", store.endpoint))
                );
                let arguments = format!(
                    "  configuration_store_id = var.configuration_store_id\n{}  key                    = {key}",
                    argument("label                 ", &store.label).unwrap_or_default()
                );
                (preamble, "azurerm_app_configuration_key", arguments, "value")
            }
            MirrorKind::S3(store) => return self.by_bucket(store, &key),
            MirrorKind::Kubernetes(cluster) => {
                let arguments = format!(
                    "  metadata {{\n    namespace = {}\n    name      = {key}\n  }}",
                    quoted(&cluster.namespace)
                );
                (
                    "# Point the Kubernetes provider at the mirror's cluster.".to_owned(),
                    "kubernetes_config_map_v1",
                    arguments,
                    &*in_data,
                )
            }
        };
        let name = label(output);
        let value = match format!("data.{source}.{name}.{attribute}") {
            text if *is_string && layout.encoding == Encoding::Plain => text,
            json => format!("jsondecode({json})"),
        };
        let local = self.local(&value);
        format!("{preamble}\ndata \"{source}\" \"{name}\" {{\n{arguments}\n}}\n{local}")
    }

    fn by_bucket(&self, store: &S3Mirror, key: &str) -> String {
        let (name, bucket) = (label(self.producer), quoted(&store.bucket));
        let region = store
            .access
            .region
            .as_deref()
            .map(|region| format!("    region = {}\n", quoted(region)))
            .unwrap_or_default();
        let local =
            self.local(&format!("data.terraform_remote_state.{name}.outputs.{}", self.output));
        format!(
            r#"# Needs only IAM, and works while Outcrop is down.
data "terraform_remote_state" "{name}" {{
  backend = "s3"
  config = {{
    bucket = {bucket}
    key    = {key}
{region}  }}
}}
{local}"#
        )
    }

    fn local(&self, value: &str) -> String {
        format!("\nlocals {{\n  {} = {value}\n}}\n", self.output)
    }
}
