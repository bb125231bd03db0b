//! A connection string in either of the forms that Terraform's driver takes.

use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use url::Url;

/// The driver would log any other parameter with its value.
const PARAMETERS: [&str; 11] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

pub fn options(conn_str: &str) -> Option<PgConnectOptions> {
    let (mut url, given) = match Url::parse(conn_str)
        .ok()
        .filter(|url| matches!(url.scheme(), "postgres" | "postgresql"))
    {
        Some(url) => (url.clone(), url.query_pairs().into_owned().collect()),
        None => (Url::parse("postgres://").ok()?, settings(conn_str)?),
    };
    // Terraform's driver demands TLS unless told otherwise. A later parameter wins.
    let sslmode = std::env::var("PGSSLMODE").unwrap_or("require".into());
    url.query_pairs_mut()
        .clear()
        .extend_pairs([("sslmode", sslmode.as_str()), ("application_name", "outcrop")])
        .extend_pairs(given.into_iter().filter(|(name, _)| PARAMETERS.contains(&name.as_str())));
    Some(PgConnectOptions::from_url(&url).ok()?.disable_statement_logging())
}

/// As `host=db password='a \'b'`.
fn settings(text: &str) -> Option<Vec<(String, String)>> {
    let (mut rest, mut settings) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=').filter(|(key, _)| {
            key.trim().bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        })?;
        let quoted = after.trim_start().strip_prefix('\'');
        let (mut characters, mut value) =
            (quoted.unwrap_or(after.trim_start()).chars(), String::new());
        loop {
            match (characters.next(), quoted.is_some()) {
                (Some('\\'), _) => value.push(characters.next()?),
                (Some('\''), true) | (None, false) => break,
                (Some(space), false) if space.is_whitespace() => break,
                (character, _) => value.push(character?),
            }
        }
        settings.push((key.trim().to_owned(), value));
        rest = characters.as_str().trim_start();
    }
    Some(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_as_libpq_reads_them() {
        let read = settings(r"host = db  password='a \'b=\\' user=x\ y dbname=''").unwrap();
        assert_eq!(
            serde_json::json!(read),
            serde_json::json!([
                ["host", "db"],
                ["password", r"a 'b=\"],
                ["user", "x y"],
                ["dbname", ""]
            ])
        );
        for wrong in ["host", "password='open", "mysql://db?a=b", "a=b c"] {
            assert_eq!(settings(wrong), None, "{wrong}");
        }
    }
}
