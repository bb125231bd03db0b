use std::path::Path;

use super::*;

const BLOCKS: &str = r#"
data "terraform_remote_state" "n" { backend = "s3" }
data "terraform_remote_state" "counted" { count = 1 }
"#;

/// What the root uses of its blocks, given the text of its module `./child`. `*` is all outputs.
fn used(root: &str, child: &str) -> String {
    let module = |text: &str| {
        let text = text.replace('@', "data.terraform_remote_state");
        let files = vec![File::parse(Path::new("main.tf"), &text).unwrap()];
        Module { files, ..Module::default() }
    };
    let mut root = module(&format!("{BLOCKS}{root}"));
    root.children.insert("./child".into(), "/child".into());
    let modules = Modules([("/root".into(), root), ("/child".into(), module(child))].into());
    let stacks = modules.stacks();
    let uses = stacks[0].reads.iter().map(|read| &read.uses);
    let names =
        uses.flat_map(|uses| uses.names.iter().cloned().chain(uses.all.then(|| "*".into())));
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn uses_are_found_in_every_kind_of_expression() {
    for (expression, expected) in [
        ("@.n.outputs.a[0].b", "a"),
        (r#"@.n["outputs"]["a"]"#, "a"),
        (r#""x${@.n.outputs.a}%{ if @.n.outputs.b }${@.n.outputs.c}%{ endif }""#, "a b c"),
        (r#"lookup(@.n.outputs, "a", @.n.outputs.b)"#, "a b"),
        ("try(@.n.outputs, {}).a", "a"),
        ("merge(@.n.outputs, { b = 1 }).a", "a"),
        ("(var.x ? @.n.outputs : null).a", "a"),
        ("{ x = @.n.outputs, y = @.n.outputs.b }.x.a", "a b"),
        ("@.counted[0].outputs.a", "a"),
        ("@.counted.0.outputs.a", "a"),
        ("@.counted.*.outputs.a[0]", "a"),
        ("one(@.counted[*].outputs).a", "a"),
        ("(@.counted[*].outputs)[0].a", "a"),
        ("[for each in @.counted : each.outputs.a]", "a"),
        ("[for\neach in @.counted : each.outputs.a]", "a"),
        ("<<-EOT\n  # ${@.n.outputs.a} $${@.n.outputs.b}\n  EOT", "a"),
        ("/* @.n.outputs.b */ @.n.outputs.a # @.n.outputs.c", "a"),
        ("provider::aws::arn_parse(@.n.outputs.a)", "a"),
        ("length(@.counted)", ""),
        ("[for data in var.x : @.n.outputs.a]", ""),
        ("@.n.outputs", "*"),
        ("@.n", "*"),
        ("@.n.a", "*"),
        ("@.n.outputs[var.x]", "*"),
        (r#"@.n.outputs["a*"]"#, "*"),
        ("lookup(@.n.outputs, var.x, 1)", "*"),
        ("length(@.n.outputs)", "*"),
        ("keys(@.n.outputs)", "*"),
        ("[for name, _ in @.n.outputs : name]", "*"),
        ("[@.n.outputs][0].a", "*"),
    ] {
        let resource = format!("resource \"t\" \"r\" {{\n x {{\n y = {expression}\n }}\n}}");
        assert_eq!(used(&resource, ""), expected, "{expression}");
        assert_eq!(used(&resource.replace('\n', "\r\n"), ""), expected, "{expression}");
    }
}

#[test]
fn uses_are_followed_through_locals_and_modules() {
    let passed = "module \"m\" {\n source = \"./child\"\n net = @.n.outputs\n}\n";
    let returned = format!("{passed}output \"o\" {{ value = module.m.back.a }}");
    let remote = passed.replace("./child", "acme/child/aws");
    let typed = "variable \"net\" { type = object({ a = string, b = optional(number, 1) }) }";
    let checked = "data \"terraform_remote_state\" \"c\" {\n lifecycle { x = self.outputs.a }\n}";
    for (root, child, expected) in [
        ("locals { unused = @.n.outputs.a }", "", "a"),
        ("locals { unused = @.n.outputs }", "", ""),
        ("locals {\n x = @.n\n y = local.x.outputs\n z = local.y.a\n}", "", "a"),
        ("locals {\n x = local.y.k\n y = try(local.x.k, @.n.outputs.a)\n}", "", "a"),
        ("resource \"t\" \"r\" { depends_on = [@.n] }", "", ""),
        (checked, "", "a"),
        (passed, "resource \"t\" \"r\" { x = var.net.a }", "a"),
        (passed, "resource \"t\" \"r\" { x = var.net }", "*"),
        (passed, typed, "a b"),
        (&returned, "output \"back\" { value = var.net }", "a"),
        (&remote, "", "*"),
    ] {
        assert_eq!(used(root, child), expected, "{root}");
    }
}

#[test]
fn locals_that_double_one_another_end_in_doubt() {
    let step =
        |n| format!("l{n} = try(local.l{0}.a, local.l{0}.b, local.l{0}.c, local.l{0}.d)\n", n + 1);
    let locals: String = (0..40).map(step).collect();
    assert!(used(&format!("locals {{\n{locals}l40 = @.n.outputs\n}}"), "").ends_with('*'));
}

fn rewritten(name: &str, text: &str) -> Rewritten {
    let file = File::parse(Path::new(name), text).unwrap();
    let destination = Destination::parse("https://o.example/").unwrap();
    let (block, (backend, settings)) =
        (&file.remote_states[0], destination.arguments("p", Transport::Http));
    let rewritten =
        Rewritten::of(&file, vec![(block, rewrite::point(&file, block, backend, &settings))]);
    assert!(File::parse(Path::new(name), &rewritten.after).is_ok(), "{}", rewritten.after);
    assert_eq!(rewritten.before, text);
    rewritten
}

#[test]
fn a_rewrite_keeps_comments_layout_and_line_ends() {
    let before = r##"# é
data "terraform_remote_state" "n" { # head
    count     = 1
    backend   = "s3" # why
    workspace = "prod"
    config = { // first
        bucket     = "b#not" /* second */
        secret_key = "canary"
        endpoints = {
            s3 = "https://u:canary@s3" # third
        }
    }
    defaults = { a = 1 }
}
data "terraform_remote_state" "other" { config = { token = "canary" } }"##;
    let after = r##"# é
data "terraform_remote_state" "n" { # head
    count   = 1
    backend = "http" # why
    config = {
        // first
        /* second */
        # third
        address  = "https://o.example/v1/producers/p/state"
        username = "outcrop"
    }
    defaults = { a = 1 }
}
data "terraform_remote_state" "other" { config = { token = "canary" } }"##;
    let as_is = |text: &str| text.to_owned();
    let on_windows = |text: &str| format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let with_tabs = |text: &str| text.replace("\n        ", "\n\t\t").replace("\n    ", "\n\t");
    for save in [as_is, on_windows, with_tabs] {
        let rewritten = rewritten("main.tf", &save(before));
        assert_eq!(rewritten.after, save(after));
        assert!(!rewritten.diff.unwrap().contains("canary"));
    }
}

#[test]
fn one_line_stays_one_line_in_either_syntax() {
    let hcl = |body: &str| format!("data terraform_remote_state n {{\n{body}\n}}");
    let address = "\"https://o.example/v1/producers/p/state\"";
    assert_eq!(
        rewritten("a.tofu", &hcl("workspace = \"w\" # kept\nconfig={/* c */ key:\"k\"}")).after,
        hcl(&format!("# kept\nconfig={{ /* c */ address = {address}, username = \"outcrop\" }}"))
    );
    let json =
        |body: &str| format!(r#"{{"data":[{{"terraform_remote_state":{{"n":[{body}]}}}}]}}"#);
    let before = json(r#"{"backend":"s3","workspace":"w","config":{"token":"canary"}}"#);
    let config = format!(r#"{{ "address": {address}, "username": "outcrop" }}"#);
    let rewritten = rewritten("a.tf.json", &before);
    assert_eq!(
        rewritten.after,
        json(&format!(r#"{{"backend":"http","workspace":null,"config":{config}}}"#))
    );
    assert!(!rewritten.diff.unwrap().contains("canary"));
}

#[test]
fn a_diff_shows_only_the_strings_that_locate_a_state() {
    let hcl = r#"provider "aws" { secret_key = "canary" }
data "terraform_remote_state" "n" { # token = "canary"
  backend = "s3"
  config = merge(jsondecode("canary"), {
    "bucket" = "shown"
    # secret_key = "canary"
    /* access_key =
       canary */
    assume_role = { external_id = "canary" }
    endpoint    = "${local.url}?signature=canary"
    not_known_yet = <<-EOT
      # canary
    EOT
  })
  defaults = { key = "canary" }
}
provider "aws" { secret_key = "canary" }
"#;
    let json = r#"{"provider":{"aws":{"//":"canary\":","token":["canary"]}},"data":{"terraform_remote_state":{"n":{"backend":"s3","config":{"bucket":"shown","assume_role":{"external_id":"canary"}},"defaults":{"key":"canary"}}}},"terraform":{"backend":{"s3":{"secret_key":"canary"}}}}"#;
    for (name, text) in [("a.tf", hcl), ("a.tf", &hcl.replace('\n', "\r\n")), ("a.tf.json", json)] {
        let Rewritten { diff, after, .. } = rewritten(name, text);
        let diff = diff.unwrap();
        assert!(!diff.contains("canary") && !after.contains("hidden"), "{diff}");
        for shown in ["\"s3\"", "\"shown\"", "bucket", "\"outcrop\"", "/v1/producers/p/state"] {
            assert!(diff.contains(shown), "{shown}: {diff}");
        }
    }
}
