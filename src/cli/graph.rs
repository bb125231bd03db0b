//! `outcrop graph`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use url::Url;

use super::client::Client;
use super::{Outcome, output};
use crate::analysis::graph::{self, Cycle, Drawing, MAX_EDGES, Node};

const MAX_LABEL_CHARS: usize = 60;

#[derive(Args)]
pub struct Graph {
    #[arg(long, env = "OUTCROP_GRAPH_FORMAT", value_enum, default_value = "mermaid")]
    format: Format,
    /// Only this producer, with what is upstream and downstream of it
    #[arg(long, env = "OUTCROP_GRAPH_PRODUCER", value_name = "NAME", conflicts_with = "consumer")]
    producer: Option<String>,
    /// Only this consumer, with what is upstream and downstream of it
    #[arg(long, env = "OUTCROP_GRAPH_CONSUMER", value_name = "NAME")]
    consumer: Option<String>,
    /// Draw this policy folder, and ask no server
    #[arg(long, env = "OUTCROP_POLICIES", value_name = "DIR")]
    policies: Option<PathBuf>,
    /// The server
    #[arg(long, env = "OUTCROP_URL", default_value = super::saved_login::url())]
    url: Option<Url>,
    /// An operator's JWT. Prefer the variable: other users can see arguments
    #[arg(long, env = "OUTCROP_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Print nodes, edges and cycles as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

impl Graph {
    pub async fn run(self) -> Outcome {
        let drawing: Drawing = match &self.policies {
            Some(folder) => {
                let around =
                    self.producer.map(Node::Producer).or(self.consumer.map(Node::Consumer));
                draw_folder(folder, around.as_ref())?
            }
            None => {
                let url = self.url.context("give --url and --token, or --policies")?;
                let client = Client { url, token: self.token, json: self.json };
                let around = [("producer", self.producer), ("consumer", self.consumer)];
                client.query(&["admin", "graph"], &around).await?.parse()?
            }
        };
        drawing.cycles.iter().for_each(|cycle| output::warn(&describe(cycle)));
        ensure!(
            !drawing.truncated,
            "the graph has over {MAX_EDGES} edges: narrow it with --producer or --consumer"
        );
        match self.format {
            _ if self.json => output::json(&drawing),
            Format::Mermaid => output::print(&mermaid(&drawing)),
            Format::Dot => output::print(&dot(&drawing)),
        }?;
        output::status(drawing.cycles.is_empty())
    }
}

fn draw_folder(folder: &Path, around: Option<&Node>) -> anyhow::Result<Drawing> {
    let policy = super::policy::load(folder)?;
    if !policy.families.is_empty() {
        output::warn(
            "note: of discovered producers, only those that a consumer names literally are drawn; \
             a server knows them all",
        );
    }
    let named = policy.consumers.values().flat_map(|consumer| {
        consumer.reads.iter().map(|(producer, _)| producer).chain(consumer.produces.iter())
    });
    let named = named.filter(|pattern| pattern.is_literal()).map(|pattern| pattern.as_str());
    let producers = policy.producers.keys().map(String::as_str).chain(named);
    let drawing = graph::Graph::new(policy.consumers.values().map(AsRef::as_ref), producers)
        .draw(around, MAX_EDGES);
    drawing.context("the graph has no such name")
}

fn describe(Cycle { members, path }: &Cycle) -> String {
    let step = |node: &Node| match node {
        Node::Producer(name) => format!("producer {name}"),
        Node::Consumer(name) => format!("consumer {name}"),
    };
    let steps: Vec<_> = path.iter().chain(path.first()).map(step).collect();
    match members.len().saturating_sub(path.len()) {
        0 => format!("cycle: {}", steps.join(" -> ")),
        others => format!("cycle: {} (and {others} more in the same knot)", steps.join(" -> ")),
    }
}

/// Nodes are numbered, because a name such as `end` means something to Mermaid.
fn diagram(
    drawing: &Drawing,
    node: impl Fn(usize, &Node) -> String,
    edge: impl Fn(usize, usize, Option<String>) -> String,
) -> String {
    let number = |node| drawing.nodes.binary_search(node).unwrap_or_default();
    let nodes = drawing.nodes.iter().enumerate().map(|(number, each)| node(number, each));
    let edges = drawing.edges.iter().map(|each| {
        let label = output::shortened(&each.outputs.join(", "), MAX_LABEL_CHARS);
        edge(number(&each.from), number(&each.to), (!label.is_empty()).then_some(label))
    });
    nodes.chain(edges).map(|line| format!("  {line}\n")).collect()
}

fn mermaid(drawing: &Drawing) -> String {
    // Labels are Markdown and HTML to Mermaid, even in quotes.
    let quoted = |text: &str| {
        let escape = |character: char| match character {
            '-' | '.' | ',' | ' ' | '…' => character.to_string(),
            _ if character.is_alphanumeric() => character.to_string(),
            _ => format!("#{};", u32::from(character)),
        };
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    };
    let node = |number, node: &Node| match node {
        Node::Producer(name) => format!("n{number}[({})]", quoted(name)),
        Node::Consumer(name) => format!("n{number}[{}]", quoted(name)),
    };
    let edge = |from, to, label: Option<String>| match label {
        Some(label) => format!("n{from} -->|{}| n{to}", quoted(&label)),
        None => format!("n{from} -.-> n{to}"),
    };
    format!("flowchart LR\n{}", diagram(drawing, node, edge))
}

fn dot(drawing: &Drawing) -> String {
    let quoted = |text: &str| serde_json::Value::from(output::printable(text)).to_string();
    let node = |number, node: &Node| {
        let shape = if matches!(node, Node::Producer(_)) { "cylinder" } else { "box" };
        format!("n{number} [label={}, shape={shape}];", quoted(node.name()))
    };
    let edge = |from, to, label: Option<String>| match label {
        Some(label) => format!("n{from} -> n{to} [label={}];", quoted(&label)),
        None => format!("n{from} -> n{to} [style=dashed];"),
    };
    format!("digraph outcrop {{\n  rankdir=LR;\n{}}}\n", diagram(drawing, node, edge))
}
