//! Consumers' routes that give no values.

use actix_web::web::Path;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::api::Problem;
use crate::api::answer::{Answer, DEFAULT_MAX_AGE, Failures, Stale};
use crate::api::bodies::{
    ConsumerGrants, History, HoldSummary, Producer, Producers, Refreshed, Release, Whoami,
};
use crate::api::credentials::Call;
use crate::broker::Refusal;
use crate::broker::reads::Confirmed;
use crate::broker::reads::catalog::Catalog;
use crate::pattern::{Pattern, Patterns};

/// The producers that the caller may read
#[utoipa::path(get, path = "/v1/producers", tag = "consumers", operation_id = "list_producers",
    responses((status = 200, description = "The producers", body = Producers), Failures))]
pub async fn list(call: Call) -> Answer {
    let readable = call.granted(call.broker.reads.readable(&call.session))?;
    let producers =
        readable.iter().map(|one| (&one.policy, one.tracked.head())).map(|(producer, head)| {
            Producer {
                name: producer.name.clone(),
                owner: producer.owner.clone(),
                release: head.number(),
                published_at: head.release.as_ref().map(|release| release.published_at),
            }
        });
    call.answer(&Producers { producers: producers.collect() })
}

/// The listed producers, with the names and types of their shareable outputs
///
/// For any consumer or operator. It has no value, and no source is checked.
#[utoipa::path(get, path = "/v1/catalog", tag = "consumers",
    responses((status = 200, description = "The catalog", body = Catalog), Failures))]
pub async fn catalog(call: Call) -> Answer {
    call.answer(&call.granted(call.broker.reads.catalog(&call.session).await)?)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct HistoryParameters {
    /// Only releases with a lower number.
    #[param(format = "uint64")]
    before: Option<u64>,
    /// Default: 50.
    #[param(minimum = 1, maximum = 200)]
    limit: Option<usize>,
    /// Answer even if the producer is held or cannot be confirmed.
    #[param(inline)]
    stale: Option<Stale>,
    /// How many seconds old the check of the source may be. Default: 1.
    #[param(value_type = Option<u64>, maximum = 4294967295u32)]
    max_age: Option<u32>,
}

/// A producer's releases, with what each changed for the caller
#[utoipa::path(get, path = "/v1/producers/{producer}/releases", tag = "consumers", operation_id = "list_releases",
    params(("producer" = String, Path), HistoryParameters),
    responses((status = 200, description = "One page", body = History), Failures))]
pub async fn releases(call: Call, producer: Path<String>) -> Answer {
    let HistoryParameters { before, limit, stale, max_age } = call.query()?;
    let limit = Some(limit.unwrap_or(50)).filter(|limit| (1..=200).contains(limit));
    let limit = limit.ok_or_else(|| Problem::bad_request("`limit` must be from 1 to 200."))?;
    let query = call.read_query(None, stale, max_age.unwrap_or(DEFAULT_MAX_AGE));
    let reading =
        call.granted(call.broker.reads.read(&call.session, &producer, None, query).await)?;
    let history = call.granted(call.broker.reads.history(&reading, before, limit).await)?;
    let body = History {
        producer: producer.into_inner(),
        next_before: history.last().map(|(number, ..)| *number).filter(|number| *number > 1),
        releases: history
            .into_iter()
            .map(|(release, published_at, changes)| Release { release, published_at, changes })
            .collect(),
    };
    call.answer_about(Some(reading.number), reading.freshness, &body)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RefreshParameters {
    /// Wait up to 20 seconds for the mirrors, and report them.
    #[serde(default)]
    wait: bool,
    /// Whether a call by the producer's own identity lifts the hold `unconfirmed`. Default: true. Say
    /// false when asking again, since the state may then be a later apply's.
    confirm: Option<bool>,
}

/// Check the source now
///
/// For operators and the producer's own `identities`.
#[utoipa::path(post, path = "/v1/producers/{producer}/refresh", tag = "producers", security(("bearer" = [])),
    params(("producer" = String, Path), RefreshParameters),
    responses((status = 200, description = "The source was checked", body = Refreshed), Failures))]
pub async fn refresh(call: Call, producer: Path<String>) -> Answer {
    let RefreshParameters { wait, confirm } = call.query()?;
    let checked = match confirm {
        Some(false) => call.broker.reads.check(&call.session, &producer).await,
        _ => call.broker.reads.refresh(&call.session, &producer).await,
    };
    let confirmed = match checked {
        // It has been cleared away, which is what the pipeline that destroyed it hopes to hear.
        Err(Refusal::NoState) => Confirmed::destroyed(),
        checked => call.granted(checked)?,
    };
    let mirrors = if wait {
        Some(call.granted(call.broker.reads.wait_for_mirrors(&producer, &confirmed).await)?)
    } else {
        None
    };
    let hold = confirmed.head.record.hold.as_ref();
    let body = Refreshed {
        broken_grants: call.broker.reads.broken_grants(&call.session, &producer, &confirmed.head),
        ephemeral: confirmed.head.record.is_ephemeral,
        no_outputs: confirmed.head.has_no_outputs(),
        producer: producer.into_inner(),
        release: confirmed.head.number(),
        freshness: confirmed.freshness,
        no_state: confirmed.head.has_no_state() && hold.is_none(),
        mirrors,
        hold: hold.map(|hold| HoldSummary { id: hold.id.clone(), reasons: hold.reasons.clone() }),
    };
    call.answer_about(body.release, body.freshness, &body)
}

/// The caller's consumers and grants
#[utoipa::path(get, path = "/v1/whoami", tag = "consumers",
    responses((status = 200, description = "What the token matches, which may be nothing", body = Whoami), Failures))]
pub async fn whoami(call: Call) -> Answer {
    let caller = &call.session.caller;
    let text = |pattern: &Pattern| pattern.as_str().to_owned();
    let grant = |(producer, outputs): &(Pattern, Patterns)| {
        (text(producer), outputs.iter().map(text).collect())
    };
    let consumers = caller.consumers.iter().map(|consumer| ConsumerGrants {
        name: consumer.name.clone(),
        reads: consumer.reads.iter().map(grant).collect(),
        mirrors: consumer.mirrors.iter().map(Into::into).collect(),
    });
    call.answer(&Whoami {
        issuer: caller.issuer().to_owned(),
        subject: caller.subject().map(str::to_owned),
        consumers: consumers.collect(),
        operators: caller.operators.clone(),
        remit: call.session.is_operator().then(|| caller.remit.clone()),
    })
}
