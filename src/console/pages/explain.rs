//! The access explainer: tries a read for a token, or for claims.

use actix_web::web::Payload;
use maud::{Markup, html};
use serde::Deserialize;

use crate::api::{Problem, Trail};
use crate::broker::Refusal;
use crate::broker::reads::{Explained, Subject};
use crate::console::Answer;
use crate::console::parts::{self, code, fact, muted, section, table};
use crate::console::visit::Visit;
use crate::policy::{advice, quoted};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Question {
    producer: String,
    output: String,
    token: String,
    issuer: String,
    claims: String,
}

impl Question {
    fn subject(&self) -> Result<Subject, String> {
        match (self.token.trim(), self.claims.trim()) {
            (token, "") if !token.is_empty() => Ok(Subject::Token(token.to_owned())),
            ("", claims) if !claims.is_empty() => serde_json::from_str(claims)
                .map(|claims| Subject::Claims { issuer: self.issuer.clone(), claims })
                .map_err(|error| {
                    format!("The claims are not a JSON object: see line {}.", error.line())
                }),
            _ => Err("Give either a token or claims.".into()),
        }
    }
}

pub async fn form(visit: Visit) -> Answer {
    page(&visit, &visit.query()?, parts::nothing("The read is tried for real. No value is shown."))
}

pub async fn answer(visit: Visit, body: Payload) -> Answer {
    let question: Question = visit.form(body).await?;
    let (producer, output) = (question.producer.trim(), question.output.trim());
    let output = Some(output).filter(|output| !output.is_empty());
    Trail::note_names(&visit.request, Some(producer), output);
    let answer = match question.subject() {
        Ok(subject) => {
            let explained = visit.operator()?.explain(subject, producer, output, None).await;
            let explained = visit.granted(explained)?;
            let mistake = mistake(&visit, producer, output).await?;
            verdict(&visit, (producer, output), mistake, explained)
        }
        Err(why) => html! { p.notice.bad role="alert" { (why) } },
    };
    page(&visit, &question, answer)
}

/// A refusal is alike whether or not a name exists, but its operator may know.
async fn mistake(
    visit: &Visit,
    producer: &str,
    output: Option<&str>,
) -> Result<Option<String>, Problem> {
    let operator = visit.operator()?;
    let names = Vec::from_iter(operator.producer_names());
    if !names.contains(&producer) {
        let text = || {
            format!(
                "There is no producer {}. {}",
                quoted(producer),
                advice(producer, names.iter().copied())
            )
        };
        return Ok(operator.remit().has_producer(producer).then(text));
    }
    let (Some(output), Ok(last)) = (output, operator.last_release(producer).await) else {
        return Ok(None);
    };
    let view = last.view();
    if let Some(reason) = view.withheld.get(output) {
        return Ok(Some(format!(
            "No grant can give {}: it is {}.",
            quoted(output),
            parts::withheld(*reason).1
        )));
    }
    let names = view.shared.keys().chain(view.withheld.keys()).copied();
    Ok((!names.clone().any(|name| name == output))
        .then(|| format!("It has no output {}. {}", quoted(output), advice(output, names))))
}

/// The token is never put back on the page.
fn page(visit: &Visit, question: &Question, answer: Markup) -> Answer {
    let operator = visit.operator()?;
    let content = html! {
        div.title { div { h1 { "Explain access" } p.muted { "Why a job can or cannot read something." } } }
        div.columns.explain {
            form.card.padded.stack method="post" action="/console/explain#answer" {
                (visit.visitor.form_token.field())
                label { "Producer" input name="producer" value=(question.producer) required; }
                (parts::input("Output (optional)", "output", &question.output))
                label { "The job's token" input type="password" name="token" autocomplete="off"; }
                p.divider { "or, since CI tokens expire" }
                label { "Issuer"
                    select name="issuer" { @for name in operator.issuer_names() {
                        option selected[*name == question.issuer] { (name) }
                    } }
                }
                label { "Claims, as JSON"
                    textarea name="claims" rows="5" spellcheck="false"
                        placeholder=r#"{"repository": "acme/payments", "ref": "refs/heads/main"}"# { (question.claims) }
                }
                button.primary { "Explain" }
            }
            div #answer { (answer) }
        }
    };
    visit.page("Explain access", content)
}

fn verdict(
    visit: &Visit,
    (producer, output): (&str, Option<&str>),
    mistake: Option<String>,
    Explained { consumers, read, as_state, near_misses }: Explained,
) -> Markup {
    let lacks_grant =
        matches!(read, Err(Refusal::Forbidden)) && !consumers.is_empty() && mistake.is_none();
    let refusal = |result: Result<(), Refusal>| {
        result.err().map(|refusal| visit.problem(refusal, Some(producer)))
    };
    let cause = |problem: &Problem| html! { (problem.detail) " " code { (problem.status.as_u16()) " " (problem.code) } };
    let rows = near_misses.iter().map(|miss| {
        let differences = html! { @for difference in &miss.differences { div {
            (code(&difference.claim)) " is "
            @if difference.actual.is_null() { (muted("missing")) } @else { (code(&difference.actual.to_string())) }
            ", and must be "
            @for (index, pattern) in difference.expected.iter().flatten().enumerate() {
                @if index > 0 { " or " } (code(pattern))
            }
        } } };
        [miss.consumer.as_deref().map(parts::consumer).unwrap_or_default(), differences]
    });
    html! {
        @match (refusal(read), refusal(as_state)) {
            (Some(problem), _) => { p.notice.bad role="status" { strong { "Not allowed. " } (cause(&problem)) } },
            (None, Some(problem)) => {
                p.notice.warn role="status" { strong { "Allowed over REST, but not as a state. " } (cause(&problem)) }
            },
            (None, None) => { p.notice.good role="status" { strong { "Allowed." } } },
        }
        @if let Some(mistake) = &mistake { p.notice.warn { (parts::prose(mistake)) } }
        @if lacks_grant {
            p.notice.warn { "The claims are right, and the grant is missing. Add to the consumer's " (code("reads")) ": " (code(&format!("{producer}: [{}]", output.unwrap_or("OUTPUT")))) }
        }
        dl.facts { (fact("It reads as", parts::consumers(&consumers))) }
        @if lacks_grant && !near_misses.is_empty() {
            details { summary { "If it is meant to read as another consumer" } (table(["Consumer", "Differences"], rows, "")) }
        } @else if !near_misses.is_empty() {
            (section("misses", "Identities that have the grant", table(["Consumer", "Differences"], rows, "")))
        }
    }
}
