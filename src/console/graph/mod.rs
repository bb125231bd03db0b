//! The overview's graph: all of a small estate, or a page or a neighbourhood of a large one.

mod layout;

use std::collections::BTreeSet;

use actix_web::HttpRequest;
use maud::{Markup, html};

use super::attention::Concerns;
use super::parts::{self, counted, few, href, nothing};
use super::{HOME, paging};
use crate::analysis::graph::{Graph, Node};
use crate::broker::operator::Operator;
use layout::{HEIGHT, Layout, layout};

/// More is not legible.
const MAX_NODES: usize = 30;
const NODES_PER_PAGE: usize = 10;
/// Unless two labels would then be alike.
const MAX_LABEL_CHARS: usize = 28;

pub fn focus_url(node: &Node) -> String {
    format!("{}#graph", href(HOME, &[(kind(node), node.name())]))
}

fn kind(node: &Node) -> &'static str {
    match node {
        Node::Producer(_) => "producer",
        Node::Consumer(_) => "consumer",
    }
}

/// The nodes that have `text` in their name, the least healthy first, with their neighbours.
pub fn estate(
    request: &HttpRequest,
    operator: &Operator,
    concerns: &Concerns,
    text: &str,
) -> Markup {
    let producers = operator.producer_names().map(|name| Node::Producer(name.to_owned()));
    let consumers = operator.consumers().map(|consumer| Node::Consumer(consumer.name.clone()));
    let mut nodes: Vec<_> = producers.chain(consumers).collect();
    if text.is_empty() && nodes.len() <= MAX_NODES {
        return draw(&operator.graph(), nodes.iter().collect(), None, concerns);
    }
    let wanted = text.to_lowercase();
    nodes.retain(|node| node.name().to_lowercase().contains(&wanted));
    nodes.sort_by_key(|node| concerns.health(node).0);
    let page = paging::page(request, "graph", &nodes, NODES_PER_PAGE);
    let neighbours = |node: &Node| match (node, operator.consumer(node.name()).ok().flatten()) {
        (Node::Consumer(_), Some(consumer)) => Vec::from_iter(
            operator
                .read_by(consumer)
                .filter(|name| operator.remit().has_producer(name))
                .map(|name| Node::Producer(name.to_owned())),
        ),
        _ => Vec::from_iter(
            operator
                .grantees(node.name())
                .into_iter()
                .map(|(consumer, _)| Node::Consumer(consumer.name.clone())),
        ),
    };
    let readers: BTreeSet<_> =
        page.items.iter().flat_map(neighbours).filter(|node| !page.items.contains(node)).collect();
    let shown = page.items.iter().chain(readers.iter().take(NODES_PER_PAGE + 2)).collect();
    let left_out = readers.len().saturating_sub(NODES_PER_PAGE + 2);
    html! {
        @if nodes.is_empty() {
            (nothing("No producer or consumer has that in its name."))
        } @else {
            (draw(&operator.graph(), shown, None, concerns))
            p.muted.caption {
                "The least healthy first, with those that read or feed them"
                @if left_out > 0 { " (" (counted(left_out, "other")) " not drawn)" } "."
            }
            (page.links)
        }
    }
}

/// `None` if there is no such node.
pub fn neighbourhood(
    request: &HttpRequest,
    operator: &Operator,
    concerns: &Concerns,
    focus: &Node,
    output: Option<&str>,
) -> Option<Markup> {
    let graph = operator.graph();
    let (mut upstream, mut downstream) = (graph.upstream(focus)?, graph.downstream(focus)?);
    if let Some(output) = output {
        let readers =
            operator.grantees(focus.name()).into_iter().filter(|(_, grant)| grant.covers(output));
        let reached = graph.below(readers.map(|(reader, _)| Node::Consumer(reader.name.clone())));
        downstream.retain(|node| reached.contains(node));
        upstream.clear();
    }
    let fits = upstream.len() + downstream.len() < MAX_NODES;
    let each_way = if fits { MAX_NODES } else { NODES_PER_PAGE + 2 };
    let nearest = upstream.iter().take(each_way).chain(downstream.iter().take(each_way));
    let shown = nearest.copied().chain([focus]).collect();
    let side = |list: &str, title: &str, nodes: &[&Node], if_empty: &str| {
        let page = paging::page(request, list, nodes, 60);
        html! {
            div.card.padded id=(list) {
                h3 { (title) " " span.muted { (parts::thousands(nodes.len())) } }
                @if nodes.is_empty() { p.muted { (if_empty) } }
                div.few { @for node in page.items {
                    a.chip.(kind(node)).(concerns.health(node).0.class()) href=(focus_url(node))
                        title={ (kind(node)) ", " (concerns.health(node).1) } { (node.name()) } " "
                } }
                (page.links)
            }
        }
    };
    Some(html! {
        (draw(&graph, shown, Some(focus), concerns))
        @if !fits { p.muted.caption { "The nearest are drawn. All are listed below, nearest first." } }
        div.columns {
            @if output.is_none() { (side("upstream", "Upstream", &upstream, "Nothing feeds it.")) }
            (side("downstream", "Downstream", &downstream, "Nothing depends on it."))
        }
    })
}

pub fn cycles(operator: &Operator) -> Markup {
    html! {
        @for cycle in operator.graph().cycles().iter().take(5) {
            div.notice.warn {
                "These feed each other, so one change can start plans without end:"
                (few(&Vec::from_iter(&cycle.path), parts::node))
            }
        }
    }
}

fn draw(
    graph: &Graph,
    nodes: BTreeSet<&Node>,
    focus: Option<&Node>,
    concerns: &Concerns,
) -> Markup {
    if nodes.is_empty() {
        return nothing("There is no producer or consumer yet.");
    }
    let nodes = Vec::from_iter(nodes);
    let edges = graph.between(&nodes);
    let position = |node: &Node| nodes.binary_search(&node).unwrap_or_default();
    let ends: Vec<_> =
        edges.iter().map(|edge| (position(&edge.from), position(&edge.to))).collect();
    // The longest label, or "suspected secret", at about seven pixels a character.
    let longest = nodes.iter().map(|node| node.name().len()).max().unwrap_or(0);
    let distinct = |length: usize| {
        BTreeSet::from_iter(nodes.iter().map(|node| shortened(node.name(), length))).len()
    };
    let label_chars = (MAX_LABEL_CHARS..longest)
        .find(|length| distinct(*length) == distinct(longest))
        .unwrap_or(longest);
    let node_width = 44 + 8 * label_chars.max(13) as i32;
    let Layout { width, height, corners, paths } = layout(nodes.len(), node_width, &ends);
    // The keyboard goes through them as the eye does.
    let mut placed: Vec<_> = corners.into_iter().zip(&nodes).collect();
    placed.sort();
    html! {
        div.card.graph {
            svg width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) }
                role="group" aria-label="Dependency graph" {
                defs { marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7"
                    markerUnits="userSpaceOnUse" orient="auto" { path d="M0 0L8 4L0 8z" {} } }
                @for (edge, (path, backwards)) in edges.iter().zip(&paths) {
                    @let touches = focus.is_some_and(|focus| [&edge.from, &edge.to].contains(&focus));
                    @let source = matches!(edge.from, Node::Producer(_)).then(|| concerns.health(&edge.from).0.class());
                    path.edge.backwards[*backwards].near[touches].(source.unwrap_or("written")) d=(path) marker-end="url(#arrow)" {
                        title {
                            (edge.from.name()) " → " (edge.to.name())
                            @if !edge.outputs.is_empty() { ": " (edge.outputs.join(", ")) }
                        }
                    }
                }
                @for (corner, node) in placed { (draw_node(node, &shortened(node.name(), label_chars), corner, node_width, focus == Some(*node), concerns)) }
            }
        }
    }
}

fn draw_node(
    node: &Node,
    label: &str,
    (x, y): (i32, i32),
    width: i32,
    is_focus: bool,
    concerns: &Concerns,
) -> Markup {
    let (tone, health) = concerns.health(node);
    let (to, radius) = match node {
        Node::Producer(name) => (parts::producer_url(name), 6),
        Node::Consumer(name) => (parts::consumer_url(name), HEIGHT / 2),
    };
    let described = format!("{}, {}, {health}", node.name(), kind(node));
    html! {
        a.node.(tone.class()).focus[is_focus] href=(if is_focus { to } else { focus_url(node) }) {
            title { (described) }
            rect x=(x) y=(y) width=(width) height=(HEIGHT) rx=(radius) {}
            circle cx=(x + 16) cy=(y + HEIGHT / 2) r="4" {}
            text.label x=(x + 28) y=(y + 20) { (label) }
            text.detail x=(x + 28) y=(y + 35) {
                @if matches!(health, "fine" | "current") { (kind(node)) } @else { (health) }
            }
        }
    }
}

/// Long names tend to differ at their ends, so the middle goes.
fn shortened(name: &str, length: usize) -> String {
    let characters: Vec<_> = name.chars().collect();
    if characters.len() <= length {
        return name.to_owned();
    }
    let half = length / 2 - 1;
    characters[..half].iter().chain(&['…']).chain(&characters[characters.len() - half..]).collect()
}
