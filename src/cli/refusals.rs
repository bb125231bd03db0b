//! Says what the server refused a command, or gave it stand-ins for.

use std::time::Duration;

use super::client::{Client, Refused};
use super::{explain, output};
use crate::api::explain::{Explanation, Refusals};
use crate::broker::reads::RefusedRead;

const PATIENCE: Duration = Duration::from_secs(5);

/// It is quiet about a server that does not answer: the command may not have needed it.
pub async fn tell(client: &Client, within: Duration) {
    let Ok(Err(error)) = tokio::time::timeout(PATIENCE, ask(client, within)).await else { return };
    if let Some(refused) = error.downcast_ref::<Refused>().filter(|it| it.0.status == 401) {
        output::warn(&format!("Outcrop does not accept this token: {refused}"));
    }
}

async fn ask(client: &Client, within: Duration) -> anyhow::Result<()> {
    let milliseconds = u32::try_from(within.as_millis()).unwrap_or(u32::MAX);
    let reply = client.query(&["refusals"], &[("milliseconds", milliseconds)]).await?;
    let Refusals { refusals } = reply.parse()?;
    let (stand_ins, refusals): (Vec<_>, Vec<_>) =
        refusals.into_iter().partition(|read| read.status == 200);
    for RefusedRead { producer, output, code, .. } in stand_ins {
        let what = if code == "placeholder" { "placeholders" } else { "marked stand-ins" };
        output::warn(&format!(
            "Outcrop used {what} for {} of `{}`",
            output.unwrap_or_default(),
            producer.unwrap_or_default()
        ));
    }
    for read in &refusals {
        describe(read).iter().for_each(|line| output::warn(line));
        if read.code == "forbidden" && read.producer.is_some() {
            let query = [("producer", &read.producer), ("output", &read.output)];
            let Explanation { consumers, near_misses, .. } =
                client.query(&["explain"], &query).await?.parse()?;
            explain::matches(consumers, near_misses)
                .iter()
                .for_each(|line| output::warn(&format!("  {line}")));
        }
    }
    Ok(())
}

fn describe(
    RefusedRead { producer, place, output, status, code, detail, owner }: &RefusedRead,
) -> [String; 2] {
    let what = match (producer, output) {
        (Some(producer), Some(output)) => format!("`{output}` of `{producer}`"),
        (Some(producer), None) => format!("`{producer}`"),
        (None, _) => format!("the state at {}", place.as_deref().unwrap_or_default()),
    };
    let whom = match owner {
        Some(owner) => format!("  Ask its owner, {owner}, or Outcrop's operators."),
        None => "  Ask Outcrop's operators.".to_owned(),
    };
    [format!("Outcrop refused {what}: {detail} [{status} {code}]"), whom]
}
