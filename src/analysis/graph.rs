//! Who feeds whom: a producer feeds the consumers that read it, and a consumer feeds the producers
//! that it `produces`.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::pattern::Pattern;
use crate::policy::Consumer;

/// More than any diagram can show.
pub const MAX_EDGES: usize = 100_000;

/// A producer and a consumer may have the same name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
#[schema(as = GraphNode)]
pub enum Node {
    Producer(String),
    Consumer(String),
}

impl Node {
    pub fn name(&self) -> &str {
        let (Self::Producer(name) | Self::Consumer(name)) = self;
        name
    }
}

/// It points the way that values flow.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = GraphEdge)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
    /// The granted output patterns. Empty on an edge to a producer.
    pub outputs: Vec<String>,
}

/// Nodes that all feed each other.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = GraphCycle)]
pub struct Cycle {
    pub members: Vec<Node>,
    /// A shortest way from the first member back to it, which is not repeated at the end.
    pub path: Vec<Node>,
}

/// The graph, or a part of it, in full.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Graph)]
pub struct Drawing {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// Whether there are more edges than are listed. Nodes and cycles are always complete.
    pub truncated: bool,
    pub cycles: Vec<Cycle>,
}

/// For each vertex, its neighbours in one direction.
type Links = Vec<Vec<usize>>;

/// Vertices are the nodes, and after them one for each distinct pattern in each role. Going through
/// those, 2,000 consumers of `*` over 10,000 producers take 12,000 links and not 20 million.
pub struct Graph<'a> {
    /// Sorted, so the producers come first.
    nodes: Vec<Node>,
    consumers: Vec<&'a Consumer>,
    read_patterns: BTreeMap<&'a Pattern, usize>,
    forward: Links,
    backward: Links,
}

impl<'a> Graph<'a> {
    /// `consumers` must be in the order of their names.
    pub fn new<'p>(
        consumers: impl IntoIterator<Item = &'a Consumer>,
        producers: impl IntoIterator<Item = &'p str>,
    ) -> Self {
        let mut producers: Vec<_> = producers.into_iter().collect();
        producers.sort_unstable();
        producers.dedup();
        let consumers = Vec::from_iter(consumers);
        let nodes: Vec<_> = (producers.iter().map(|name| Node::Producer((*name).to_owned())))
            .chain(consumers.iter().map(|consumer| Node::Consumer(consumer.name.clone())))
            .collect();
        let (mut forward, mut backward) =
            (vec![Vec::new(); nodes.len()], vec![Vec::new(); nodes.len()]);
        let (mut read_patterns, mut written_patterns) = (BTreeMap::new(), BTreeMap::new());
        for (vertex, consumer) in (producers.len()..).zip(&consumers) {
            for (pattern, _) in &consumer.reads {
                let known = &mut read_patterns;
                link(vertex, pattern, &producers, known, &mut backward, &mut forward);
            }
            for pattern in consumer.produces.iter() {
                let known = &mut written_patterns;
                link(vertex, pattern, &producers, known, &mut forward, &mut backward);
            }
        }
        Self { nodes, consumers, read_patterns, forward, backward }
    }

    /// All that feeds the node, however indirectly, nearest first. `None` if there is no such node.
    pub fn upstream(&self, node: &Node) -> Option<Vec<&Node>> {
        self.reachable(node, &self.backward)
    }

    /// All that the node feeds, in the same way.
    pub fn downstream(&self, node: &Node) -> Option<Vec<&Node>> {
        self.reachable(node, &self.forward)
    }

    /// These nodes, and all that they feed.
    pub fn below(&self, nodes: impl Iterator<Item = Node>) -> std::collections::BTreeSet<&Node> {
        let mut is_new = first_visits(self.forward.len());
        let starts = nodes.filter_map(|node| self.vertex(&node));
        let steps = starts.flat_map(|start| walk(start, &self.forward, &mut is_new));
        self.named(steps.map(|(vertex, _)| vertex)).collect()
    }

    /// Everything, or a node with its upstream and downstream. `None` if there is no such node.
    pub fn draw(&self, around: Option<&Node>, max_edges: usize) -> Option<Drawing> {
        let mut shown = vec![around.is_none(); self.nodes.len()];
        if let Some(node) = around {
            for node in [self.upstream(node)?, self.downstream(node)?, vec![node]].concat() {
                shown[self.vertex(node)?] = true;
            }
        }
        let is_shown = |node: &Node| self.vertex(node).is_some_and(|vertex| shown[vertex]);
        let mut edges = self.edges(&shown);
        Some(Drawing {
            nodes: self.nodes.iter().filter(|node| is_shown(node)).cloned().collect(),
            edges: edges.by_ref().take(max_edges).collect(),
            truncated: edges.next().is_some(),
            cycles: (self.cycles().into_iter())
                .filter(|cycle| cycle.members.iter().all(is_shown))
                .collect(),
        })
    }

    /// The edges that have both ends among these nodes.
    pub fn between(&self, nodes: &[&Node]) -> Vec<Edge> {
        let mut shown = vec![false; self.nodes.len()];
        nodes.iter().filter_map(|node| self.vertex(node)).for_each(|vertex| shown[vertex] = true);
        self.edges(&shown).collect()
    }

    /// One for each group of nodes that feed each other: the ways round can be countless.
    pub fn cycles(&self) -> Vec<Cycle> {
        // Kosaraju's algorithm.
        let mut is_new = first_visits(self.forward.len());
        let mut cycles = Vec::new();
        for root in self.finishing_order().into_iter().rev() {
            let steps = walk(root, &self.backward, &mut is_new);
            let mut group = Vec::from_iter(steps.into_iter().map(|(vertex, _)| vertex));
            if group.len() > 1 {
                group.sort_unstable();
                let members = self.named(group.iter().copied()).cloned().collect();
                cycles.push(Cycle { members, path: self.way_round(&group) });
            }
        }
        cycles.sort_by(|one, other| one.members.cmp(&other.members));
        cycles
    }

    fn vertex(&self, node: &Node) -> Option<usize> {
        self.nodes.binary_search(node).ok()
    }

    /// Leaves out the vertices of patterns.
    fn named(&self, vertices: impl Iterator<Item = usize>) -> impl Iterator<Item = &Node> {
        vertices.filter_map(|vertex| self.nodes.get(vertex))
    }

    fn reachable(&self, node: &Node, links: &Links) -> Option<Vec<&Node>> {
        let steps = walk(self.vertex(node)?, links, first_visits(links.len()));
        Some(self.named(steps.into_iter().skip(1).map(|(vertex, _)| vertex)).collect())
    }

    /// Made one consumer at a time, since there can be too many to hold.
    fn edges(&self, shown: &[bool]) -> impl Iterator<Item = Edge> {
        let first = self.nodes.len() - self.consumers.len();
        let consumers = (first..).zip(&self.consumers).filter(|(vertex, _)| shown[*vertex]);
        consumers.flat_map(move |(vertex, consumer)| {
            let mut ends = BTreeMap::<_, Vec<String>>::new();
            for (pattern, outputs) in &consumer.reads {
                let producers = &self.backward[self.read_patterns[pattern]];
                for &producer in producers.iter().filter(|producer| shown[**producer]) {
                    let outputs = outputs.iter().map(|output| output.as_str().to_owned());
                    ends.entry((producer, vertex)).or_default().extend(outputs);
                }
            }
            let written = self.forward[vertex].iter().flat_map(|pattern| &self.forward[*pattern]);
            let written = written.filter(|producer| shown[**producer]);
            ends.extend(written.map(|&producer| ((vertex, producer), Vec::new())));
            ends.into_iter().map(|((from, to), mut outputs)| {
                outputs.sort();
                outputs.dedup();
                Edge { from: self.nodes[from].clone(), to: self.nodes[to].clone(), outputs }
            })
        })
    }

    /// Depth first, with a stack of its own: a chain can be as long as the policy.
    fn finishing_order(&self) -> Vec<usize> {
        let (mut is_new, mut order) = (first_visits(self.forward.len()), Vec::new());
        for root in 0..self.forward.len() {
            let mut stack = Vec::from_iter(is_new(root).then(|| (root, self.forward[root].iter())));
            while let Some((vertex, rest)) = stack.last_mut() {
                match rest.copied().find(|next| is_new(*next)) {
                    Some(next) => stack.push((next, self.forward[next].iter())),
                    None => {
                        order.push(*vertex);
                        stack.pop();
                    }
                }
            }
        }
        order
    }

    /// `group` is sorted, and each of its vertices reaches every other.
    fn way_round(&self, group: &[usize]) -> Vec<Node> {
        let mut is_new = first_visits(group.len());
        let steps =
            walk(group[0], &self.forward, |next| group.binary_search(&next).is_ok_and(&mut is_new));
        let last = steps.iter().position(|(vertex, _)| self.forward[*vertex].contains(&group[0]));
        let way_back = std::iter::successors(last, |step| steps[*step].1);
        let mut path: Vec<_> = self.named(way_back.map(|step| steps[step].0)).cloned().collect();
        path.reverse();
        path
    }
}

/// Links a consumer to the producers that a pattern matches, through the pattern's own vertex.
fn link<'a>(
    consumer: usize,
    pattern: &'a Pattern,
    producers: &[&str],
    known: &mut BTreeMap<&'a Pattern, usize>,
    outward: &mut Links,
    inward: &mut Links,
) {
    let vertex = *known.entry(pattern).or_insert_with(|| {
        let (vertex, matched) = (outward.len(), matching(pattern, producers));
        matched.iter().for_each(|producer| inward[*producer].push(vertex));
        outward.push(matched);
        inward.push(Vec::new());
        vertex
    });
    outward[consumer].push(vertex);
    inward[vertex].push(consumer);
}

/// The positions of the sorted names that match. The pattern's ends rule most of them out cheaply.
fn matching(pattern: &Pattern, names: &[&str]) -> Vec<usize> {
    let mut parts = pattern.as_str().split('*');
    let start = parts.next().unwrap_or_default();
    let Some(end) = parts.next_back() else {
        return names.binary_search(&start).into_iter().collect();
    };
    let first = names.partition_point(|name| *name < start);
    let count = names[first..].partition_point(|name| name.starts_with(start));
    let middle = parts.next().unwrap_or_default();
    let fits = |name: &str| name.ends_with(end) && name.contains(middle) && pattern.matches(name);
    (first..first + count).filter(|index| fits(names[*index])).collect()
}

/// Admits each of so many positions once.
fn first_visits(count: usize) -> impl FnMut(usize) -> bool {
    let mut seen = vec![false; count];
    move |position| !std::mem::replace(&mut seen[position], true)
}

/// Breadth first, over the vertices that `enter` admits. Each step has the position of the one before.
fn walk(
    start: usize,
    links: &Links,
    mut enter: impl FnMut(usize) -> bool,
) -> Vec<(usize, Option<usize>)> {
    let (mut steps, mut waiting) = (Vec::new(), VecDeque::new());
    waiting.extend(enter(start).then_some((start, None)));
    while let Some((vertex, before)) = waiting.pop_front() {
        let entered = links[vertex].iter().filter(|next| enter(**next));
        waiting.extend(entered.map(|next| (*next, Some(steps.len()))));
        steps.push((vertex, before));
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{Policy, PolicyFile, parse};

    fn policy(consumers: &str) -> Policy {
        let text = format!(
            "producers: {{ '{{stack}}': {{ source: {{ local: {{ path: '{{stack}}.tfstate' }} }} }} }}\nconsumers:\n{consumers}"
        );
        parse("/p".as_ref(), &[PolicyFile { path: "/p/policy.yaml".into(), text: Ok(text) }])
            .unwrap()
    }

    /// Consumers are in brackets.
    fn spelt<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
        let spell = |node: &Node| match node {
            Node::Producer(name) => name.clone(),
            Node::Consumer(name) => format!("({name})"),
        };
        nodes.into_iter().map(spell).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn values_flow_through_reads_and_produces() {
        let policy = policy(
            "  db: { reads: { net: [vpc], 'n*t': [zone, vpc] }, produces: ['db-*'] }
  app: { reads: { '*-eu': [host] } }
  idle: { reads: { undiscovered: [a] } }",
        );
        let graph = Graph::new(
            policy.consumers.values().map(AsRef::as_ref),
            ["net", "db-us", "db-eu", "nets"],
        );
        let (net, app) = (Node::Producer("net".into()), Node::Consumer("app".into()));
        assert_eq!(spelt(graph.downstream(&net).unwrap()), "(db) db-eu db-us (app)");
        assert_eq!(spelt(graph.upstream(&app).unwrap()), "db-eu (db) net");
        assert_eq!(graph.upstream(&Node::Producer("app".into())), None);

        let drawing = graph.draw(Some(&app), 3).unwrap();
        assert_eq!(spelt(&drawing.nodes), "db-eu net (app) (db)");
        let edges = drawing.edges.iter();
        let edges = edges.map(|edge| (spelt([&edge.from, &edge.to]), edge.outputs.join(" ")));
        let expected = [("db-eu (app)", "host"), ("net (db)", "vpc zone"), ("(db) db-eu", "")];
        assert_eq!(Vec::from_iter(edges), expected.map(|(ends, what)| (ends.into(), what.into())));
        assert!(!drawing.truncated && drawing.cycles.is_empty());
        assert!(graph.draw(None, 3).unwrap().truncated);
    }

    #[test]
    fn each_knot_is_one_cycle_with_a_shortest_way_round() {
        let policy = policy(
            "  a: { reads: { b: [x], c: [x] }, produces: a }
  b: { reads: { a: [x] }, produces: b }
  c: { reads: { b: [x] }, produces: c }
  own: { reads: { '*': [x] }, produces: own }
  watcher: { reads: { '*': [x] } }",
        );
        let cycles =
            Graph::new(policy.consumers.values().map(AsRef::as_ref), ["a", "b", "c", "own"])
                .cycles();
        let cycles = cycles.iter().map(|cycle| [spelt(&cycle.members), spelt(&cycle.path)]);
        assert_eq!(
            Vec::from_iter(cycles),
            [["a b c (a) (b) (c)", "a (b) b (a)"], ["own (own)", "own (own)"]]
        );
    }

    #[test]
    fn a_large_estate_takes_links_in_proportion_to_its_policy() {
        let names: Vec<_> = (0..10_000).map(|index| format!("p{index}")).collect();
        let ring = (0..1000).map(|index| {
            let next = (index + 1) % 1000;
            format!("  ring{index}: {{ reads: {{ p{index}: [x] }}, produces: p{next} }}\n")
        });
        let wide = (0..1000).map(|index| format!("  wide{index}: {{ reads: {{ '*': [x] }} }}\n"));
        let policy = policy(&ring.chain(wide).collect::<String>());
        let graph = Graph::new(
            policy.consumers.values().map(AsRef::as_ref),
            names.iter().map(String::as_str),
        );
        assert_eq!(graph.forward.iter().map(Vec::len).sum::<usize>(), 15_000);
        assert_eq!(graph.downstream(&Node::Producer("p0".into())).unwrap().len(), 2999);
        let drawing = graph.draw(None, 5000).unwrap();
        assert!(drawing.truncated);
        assert_eq!(Vec::from_iter(drawing.cycles.iter().map(|cycle| cycle.path.len())), [2000]);
    }
}
