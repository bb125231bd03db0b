//! One release: what it changed, and its way from the state to each consumer.

use jiff::Timestamp;
use maud::{Markup, html};

use crate::api::Problem;
use crate::broker::operator::journeys::{Journey, Outcome, Passage, Timeline};
use crate::broker::operator::lookups::LastRelease;
use crate::broker::operator::status::ProducerStatus;
use crate::broker::rollouts::Evidence;
use crate::console::parts::{self, Tone, delivery_state, delivery_url, few, moment, muted, table};
use crate::console::visit::Visit;
use crate::console::{differences, paging};
use crate::policy::{Consumer, Grant};
use crate::release::Changes;
use crate::store::Arrival;

pub async fn release(
    visit: &Visit,
    last: &LastRelease,
    status: &ProducerStatus,
    (from, number): (Option<u64>, u64),
    mut grantees: Vec<(&Consumer, Grant<'_>)>,
) -> Result<Markup, Problem> {
    let operator = visit.operator()?;
    let diff = visit.granted(operator.diff_of(last, from, Some(number)).await)?;
    grantees.sort_by_cached_key(|(_, grant)| !diff.outputs.keys().any(|name| grant.covers(name)));
    let is_granted = |name: &str| grantees.iter().any(|(_, grant)| grant.covers(name));
    let page = paging::page(&visit.request, "timeline", &grantees, 20);
    let Timeline { published_at, provenance, journeys } =
        visit.granted(operator.timeline(&status.name, number, page.items).await)?;
    let way = Way { status, number, published_at };
    let rows = journeys.iter().map(|journey| {
        let changes = match journey.changes.is_empty() {
            true => muted("no change"),
            false => parts::changes(&journey.changes),
        };
        let name = parts::consumer(&journey.consumer.name);
        [
            name,
            changes,
            way.mirrors(journey),
            way.triggers(journey),
            way.read(journey),
            way.applied(journey),
        ]
    });
    Ok(html! {
        section #release {
            div.title {
                h2 { "Release " (number) @if let Some(from) = from { ", beside release " (from) } }
                form.inline action={ (parts::producer_url(&status.name)) "#release" } {
                    input type="hidden" name="release" value=(number);
                    input type="number" name="from" min="1" max=[status.release] value=[diff.from] required aria-label="The release to compare it with";
                    button { "Compare with this release" }
                }
            }
            div #changes.stack { (differences::all(&visit.request, "changes", &diff, is_granted)) }
        }
        section #timeline {
            h2 { "Did it arrive?" }
            ol.origin {
                @if let Some(at) = provenance.written_at {
                    li { (step(Tone::Good, html! { "State written" }, html! {
                        (moment(at)) @if let Some(serial) = provenance.serial { ", serial " (serial) }
                    })) }
                }
                li { (step(Tone::Good, html! { "Released" }, moment(published_at))) }
            }
            (table(["Consumer", "Sees", "Mirrors", "Triggers", "Read", "Applied"], rows, "No consumer is granted this producer."))
            (page.links)
        }
    })
}

fn step(tone: Tone, what: Markup, detail: Markup) -> Markup {
    html! { div.step.(tone.class()) { div { (what) } div.muted { (detail) } } }
}

struct Way<'a> {
    status: &'a ProducerStatus,
    number: u64,
    published_at: Timestamp,
}

impl Way<'_> {
    fn delay(&self, at: Timestamp) -> Markup {
        let delay = match at.as_second() > self.published_at.as_second() {
            true => format!("after {}", crate::time::age(self.published_at, at)),
            false => "at once".into(),
        };
        html! { time datetime=(at.to_string()) title=(parts::clock(at)) { (delay) } }
    }

    /// `words` are for a change that arrived, and for one of which nothing did.
    fn arrived(
        &self,
        words: [String; 2],
        changes: &Changes,
        Passage { arrival, replaced }: &Passage,
    ) -> Markup {
        let Arrival { release, at, lacking } = arrival;
        let names =
            |names: &[String]| few(&Vec::from_iter(names.iter().map(String::as_str)), parts::code);
        let missed = changes
            .names()
            .filter(|name| replaced.iter().chain(lacking).any(|it| it == name))
            .count();
        let is_lost = missed > 0 && missed == changes.names().count();
        let detail = html! {
            (self.delay(*at))
            @if *release != self.number { ", with release " (release) }
            @if !replaced.is_empty() { ", which had replaced " (names(replaced)) }
            @if !lacking.is_empty() { ", except " (names(lacking)) }
        };
        let tone = if missed > 0 || !lacking.is_empty() { Tone::Warn } else { Tone::Good };
        step(tone, html! { (words[usize::from(is_lost)]) }, detail)
    }

    fn applied(&self, Journey { consumer, changes, outcome, .. }: &Journey) -> Markup {
        match outcome {
            Outcome::Applied(passage, evidence) => {
                let how = match evidence {
                    Evidence::Recorded => "applied",
                    Evidence::Reported => "nothing to apply",
                    Evidence::Inferred => "applied (inferred)",
                };
                self.arrived([how.into(), "overtaken".into()], changes, passage)
            }
            Outcome::Behind => step(Tone::Busy, html! { "not applied" }, html! {}),
            Outcome::Unaffected => step(Tone::Quiet, html! { "unaffected" }, html! {}),
            Outcome::Unknown => step(
                Tone::Quiet,
                html! { "unknown" },
                html! {
                    @if consumer.produces.iter().next().is_none() { "it " code { "produces" } " no state" }
                },
            ),
        }
    }

    fn mirrors(&self, Journey { consumer, changes, mirrors, .. }: &Journey) -> Markup {
        html! { @for (mirror, arrival) in consumer.mirrors.iter().zip(mirrors) {
            @let mut reports = self.status.mirrors.iter();
            @let report = reports.find(|report| report.consumer == consumer.name && report.name == mirror.name);
            @let trouble = report.and_then(|report| report.error.as_ref().or(report.problems.values().next()));
            @match (arrival, trouble) {
                (Some(arrival), _) => (self.arrived(["has it", "did not get it"].map(|words| format!("{} {words}", mirror.name)), changes, arrival)),
                (None, Some(why)) => (step(Tone::Bad, html! { (mirror.name) " is failing" }, html! { (why) })),
                (None, None) => (step(Tone::Busy, html! { (mirror.name) " is behind" }, html! {})),
            }
        } }
    }

    fn triggers(&self, Journey { consumer, changes, deliveries, .. }: &Journey) -> Markup {
        html! { @for (trigger, delivery) in consumer.triggers.iter().zip(deliveries) {
            @let mut reports = self.status.triggers.iter();
            @let report = reports.find(|report| report.consumer == consumer.name && report.name == trigger.name);
            @match (delivery, report.and_then(|report| report.waiting.as_ref())) {
                (Some((record, attempted)), _) => {
                    @let tells_of_it = record.message.announcement().is_some_and(|news| news.changes.names().any(|name| changes.names().any(|own| own == name)));
                    @let (tone, state) = match delivery_state(record.state) {
                        (Tone::Good, _) if !tells_of_it => (Tone::Quiet, "delivered another change"),
                        other => other,
                    };
                    (step(tone, html! { a href=(delivery_url(&record.message.id)) { (trigger.name) " " (state) } }, html! {
                        @if let (Tone::Good, Some(at)) = (tone, attempted) { (self.delay(*at)) } @else { (record.reason) }
                        @if record.message.replay_of.is_some() { ", by a replay" }
                    }))
                },
                (None, Some(why)) => (step(Tone::Busy, html! { (trigger.name) " is waiting" }, html! { (why) })),
                (None, None) => (step(Tone::Quiet, html! { (trigger.name) }, html! { "no delivery on record" })),
            }
        } }
    }

    fn read(&self, Journey { consumer, changes, read, .. }: &Journey) -> Markup {
        let last = self.status.last_reads.iter().find(|read| read.consumer == consumer.name);
        match read {
            Some(arrival) => {
                self.arrived(["read", "read another value"].map(String::from), changes, arrival)
            }
            None if consumer.identities.is_empty() => html! {},
            None => step(
                Tone::Quiet,
                html! { "not read yet" },
                html! {
                    @if let Some(last) = last { "had release " (last.release) ", " (parts::ago(last.at)) }
                },
            ),
        }
    }
}
