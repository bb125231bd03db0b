use std::path::Path;

use super::*;

/// The decision on a file's first block, and the file afterwards.
fn moved(text: &str, is_back: bool) -> (Decision, String) {
    let files = vec![File::parse(Path::new("/s/main.tf"), text).unwrap()];
    let modules = Modules([("/s".into(), Module { files, ..Module::default() })].into());
    let destination = Destination::parse("https://o.test").unwrap();
    let direction = if is_back { Direction::Back } else { Direction::ByLocation(&destination) };
    let judge = Judge {
        folder: Path::new("/s"),
        direction,
        producers: None,
        consumer: None,
        facts: Default::default(),
    };
    let (mut blocks, mut files) = judge.decide(&modules.stacks());
    assert!(
        files.iter().all(|file| file.diff.as_ref().is_some_and(|diff| !diff.contains("canary"))),
        "{text}"
    );
    (blocks.remove(0).decision, files.pop().map_or(text.to_owned(), |file| file.after))
}

fn stack(backend: &str, config: &str, used: &str) -> String {
    let used = used.replace('@', "data.terraform_remote_state.n.outputs");
    format!(
        "data \"terraform_remote_state\" \"n\" {{\n  backend = \"{backend}\"\n  config  = {config}\n}}\n\noutput \"o\" {{\n  value = {used}\n}}\n"
    )
}

fn address(text: &str) -> &str {
    let line = text.lines().find(|line| line.contains("/v1/states/")).unwrap();
    let end = line.split_once("/v1/states/").unwrap().1;
    end.split_once("\", username").map_or(end.trim_end_matches('"'), |(address, _)| address)
}

#[test]
fn an_address_has_the_blocks_expressions_and_no_credential_and_the_way_back_is_exact() {
    for (backend, config, expected) in [
        (
            "s3",
            r#"{ bucket = var.b, key = "a b/c", secret_key = "canary" }"#,
            "s3?bucket=${urlencode(var.b)}&key=a%20b/c",
        ),
        ("s3", "local.c", "s3?bucket=${urlencode(local.c.bucket)}&key=${urlencode(local.c.key)}"),
        (
            "s3",
            r#"merge(local.c, { key = "k", role_arn = "canary" })"#,
            "s3?bucket=${urlencode(local.c.bucket)}&key=k",
        ),
        (
            "gcs",
            r#"merge({ bucket = "b" }, var.or_null, { prefix = "p" })"#,
            r#"gcs?bucket=${urlencode(lookup(merge(var.or_null, {}), "bucket", "b"))}&prefix=p"#,
        ),
        ("gcs", r#"{ bucket = "b", prefix = null }"#, "gcs?bucket=b"),
        (
            "remote",
            r#"{ organization = "o", workspaces = { name = "n-${var.e}" }, token = "canary" }"#,
            r#"remote?organization=o&workspaces.name=${urlencode("n-${var.e}")}"#,
        ),
        ("http", r#"{ address = "https://u:canary@h.test/s" }"#, "http?address=https://h.test/s"),
        (
            "local",
            r#"{ path = "../a.tfstate" }"#,
            r#"local?path=${urlencode(abspath("../a.tfstate"))}"#,
        ),
    ] {
        for line_end in ["\n", "\r\n"] {
            let before = stack(backend, config, "@.a").replace('\n', line_end);
            let (_, after) = moved(&before, false);
            assert_eq!(address(&after), expected);
            assert!(matches!(moved(&after, false).0, Decision::AlreadyMigrated { .. }));
            assert_eq!(moved(&after, true).1, before);
        }
    }
}

#[test]
fn what_a_fallback_could_hide_is_required_in_the_address() {
    for (used, uses) in [
        ("@.a", ""),
        ("@.a.b[0]", ""),
        ("try(@.a, @.b, 1)", "&uses=a,b"),
        ("try(local.sizes[@.a], 1)", "&uses=a"),
        ("try({ (@.a) = 1 }.x, 1)", "&uses=a"),
        ("try({ x = @.a, y = @.b }, { x = 1 }).x", "&uses=a,b"),
        ("can(@.a)", "&uses=a"),
        (r#"lookup(@, "a", 1)"#, "&uses=a"),
        ("merge({ a = 1 }, @).a", "&uses=a"),
        ("keys(@)", "&uses=*"),
        ("try(@[var.x], 1)", "&uses=*"),
        ("1", "&uses="),
    ] {
        let (_, after) = moved(&stack("gcs", r#"{ bucket = "b" }"#, used), false);
        assert_eq!(address(&after), format!("gcs?bucket=b{uses}"), "{used}");
    }
}

#[test]
fn a_block_whose_address_was_edited_is_not_reverted_to_the_old_state() {
    let (_, after) = moved(&stack("gcs", r#"{ bucket = "b" }"#, "@.a"), false);
    assert!(matches!(
        moved(&after.replace("bucket=b", "bucket=c"), true).0,
        Decision::LeftAlone { .. }
    ));
}

#[test]
fn what_would_copy_a_credential_or_not_parse_is_left_alone() {
    for config in [
        r#"zipmap(["bucket", "credentials"], ["b", "canary"])"#,
        "{ bucket = \"b\" } /* two\nlines */",
    ] {
        let (decision, _) = moved(&stack("gcs", config, "@.a"), false);
        assert!(matches!(decision, Decision::LeftAlone { .. }), "{config}");
    }
}
