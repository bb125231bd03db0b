use super::*;

fn value(text: &str) -> Expr {
    let Expr::Object(mut members) = arguments(&format!("x = {text}\n")).expect(text) else {
        panic!()
    };
    members.pop().unwrap().1
}

#[test]
fn what_is_formatted_prints_as_it_was_written() {
    for text in [
        "a.b[0].c.1[\"d e\"][*].f",
        "(a.*.b)[0]",
        "\"a ${b} $${c} %%{d} \\\" \\\\ é\"",
        "-1.5e-3 + (2 - 3) * !a % 4 >= b - 1",
        "(a ? b : c) ? (d ? e : f) : g ? h : i",
        "provider::aws::arn_parse(a, [1, null, true]...)",
        "{ a = 1, \"b c\" = {}, (d) = 2, \"for\" = 3, a = 4 }",
        "{ for k, v in a : k => v... if v != null }",
        "[for v in (a ? b : c) : v.d]",
        "\"%{if a}b%{else}${~c~}%{endif}\"",
    ] {
        assert_eq!(print(&value(text)).as_deref(), Some(text));
    }
}

#[test]
fn any_layout_prints_on_one_line() {
    for (text, expected) in [
        ("f( # why\n a ,\n /* b */ [\n1,\n] ,\n)", "f(a, [1])"),
        ("{\r\n a : 1 // c\r\n null=2,\r\n\r\n}", "{ a = 1, null = 2 }"),
        ("{for\r\nv in a:v=>1}", "{ for v in a : v => 1 }"),
        ("\"${\n a\n}\"", "a"),
        ("\"\\u0024${a}\\t\"", "\"${\"$\"}${a}\\u0009\""),
        ("<<END\nEND IF\n\\n${a}END\n  END", "\"END IF\\u000a\\\\n${a}END\\u000a\""),
        ("<<E\nE", "\"\""),
        ("größe-2", "größe-2"),
    ] {
        assert_eq!(print(&value(text)).as_deref(), Some(expected), "{text}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let deep = format!("x = {}", "[".repeat(100_000));
    for (text, line, why) in [
        ("a = 1\nb = \"c\n", 2, "a string is not closed"),
        ("\na = <<E\nE F\n", 2, "a heredoc is not closed"),
        ("a {\n b = 1\n", 3, "a block is not closed"),
        ("a = 1 b = 2", 1, "the end of the line"),
        ("a = [1\n2]", 2, "a comma"),
        ("a = \"\\d\"", 1, "an invalid escape"),
        ("}", 1, "closes nothing"),
        (&deep, 1, "levels deep"),
    ] {
        let (found, cause) = arguments(text).err().unwrap();
        assert!(found == line && cause.contains(why), "{text:.40}: {found}: {cause}");
    }
}

#[test]
fn damaged_files_never_panic() {
    let text = concat!(
        "data \"terraform_remote_state\" n { /* é */\n config = merge(a, { b = \"c${d}\" }) # e\n}\n",
        "check c {\n data terraform_remote_state m {\n x = <<-E\n %{for f in g}é%{endfor}\n E\n}\n}\n",
        "locals { h = [for i in j : i.0[*].k * 1e3 if \"\\u00e9\" ? l : m] }\n",
    );
    let (characters, mut random) = (Vec::from_iter(text.chars()), fastrand::Rng::with_seed(4));
    let parses = |text: &str| File::parse("a.tf".as_ref(), text).is_ok();
    assert!(parses(text));
    let damaged = (0..5000).map(|_| {
        let mut damaged = characters.clone();
        for _ in 0..random.usize(1..4) {
            damaged[random.usize(..characters.len())] = *random.choice(&characters).unwrap();
        }
        damaged.truncate(random.usize(..characters.len() * 3));
        String::from_iter(damaged)
    });
    assert!(damaged.filter(|text| parses(text)).count() > 100);
}
