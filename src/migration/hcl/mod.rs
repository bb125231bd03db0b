//! Reads the native syntax. The parser is Outcrop's own, because the crates refuse files that Terraform
//! accepts, such as one with a repeated key in an object, and do not say where comments are.

mod cursor;
mod grammar;
mod printing;
mod templates;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use printing::{print, template as print_template};

use self::cursor::Parser;
use super::expression::Expr;
use super::file::{self, Argument, DataSource, Fault, File, Layout, RECORD, RemoteState};

pub fn read(text: &str, file: &mut File) -> Result<(), Fault> {
    let mut parser = Parser::new(text);
    let members = parser.file()?;
    for ((_, body), written) in members.into_iter().zip(&parser.arguments) {
        if written.name == "check" {
            let scoped = unlabelled(body.clone(), 1).1;
            for ((_, data), written) in scoped.members().into_iter().zip(&written.inner) {
                if written.name == "data" {
                    add(&parser, written, data.clone(), file);
                }
            }
        }
        add(&parser, written, body, file);
    }
    Ok(())
}

/// The arguments of a `.tfvars` file, or of a backend's file.
pub fn arguments(text: &str) -> Result<Expr, Fault> {
    Parser::new(text).file().map(Expr::Object)
}

pub fn template(text: &str) -> Option<Expr> {
    Parser::new(text).whole_template().ok()
}

fn add(parser: &Parser, written: &Argument, body: Expr, file: &mut File) {
    let text = parser.text;
    let is_block =
        text.get(..written.value.start).is_some_and(|before| !before.trim_end().ends_with('='));
    let labels = match written.name.as_str() {
        _ if !is_block => 0,
        "data" => 2,
        "output" | "variable" | "module" | "provider" | "dependency" => 1,
        _ => 0,
    };
    let (labels, body) = unlabelled(body, labels);
    let labels = Vec::from_iter(labels.iter().map(String::as_str));
    let Some((kind, name)) = DataSource::of(&written.name, &labels) else {
        return file.add(&written.name, &labels, body);
    };
    let comments = within(&parser.comments, &written.value);
    file.private.extend(private(parser, written, comments));
    let config = written.inner.iter().find(|it| it.name == "config").map(|it| &it.value);
    let in_config = config.map_or(&[][..], |config| within(comments, config));
    let is_record = |span: &&Range<usize>| text[(*span).clone()].starts_with(RECORD);
    let layout = Layout {
        arguments: written.inner.clone(),
        comments: in_config.iter().map(|span| text[span.clone()].to_owned()).collect(),
        records: comments.iter().filter(is_record).cloned().collect(),
    };
    let line = file::line_at(text, written.start);
    file.remote_states.push(RemoteState { kind, name: name.to_owned(), line, body, layout });
}

fn unlabelled(mut body: Expr, count: usize) -> (Vec<String>, Expr) {
    let mut labels = Vec::new();
    while labels.len() < count
        && let Expr::Object(members) = &mut body
        && let [(Expr::Text(label), inner)] = members.as_mut_slice()
    {
        labels.push(std::mem::take(label));
        body = std::mem::replace(inner, Expr::Null);
    }
    (labels, body)
}

/// `spans` are in order.
fn within<'s>(spans: &'s [Range<usize>], outer: &Range<usize>) -> &'s [Range<usize>] {
    let before = |offset| spans.partition_point(|span| span.start < offset);
    &spans[before(outer.start)..before(outer.end)]
}

fn private(parser: &Parser, block: &Argument, comments: &[Range<usize>]) -> Vec<Range<usize>> {
    fn is_public(text: &str, arguments: &[Argument], string: &Range<usize>) -> bool {
        arguments.iter().filter(|it| it.value.contains(&string.start)).any(|it| {
            match it.value == *string {
                true => file::is_public(&it.name, &text[string.clone()]),
                false => is_public(text, &it.inner, string),
            }
        })
    }
    let holders = block.inner.iter().filter(|it| matches!(it.name.as_str(), "config" | "defaults"));
    let strings = holders.flat_map(|holder| {
        let is_shown = |it: &&Range<usize>| {
            holder.name == "config" && is_public(parser.text, &holder.inner, it)
        };
        within(&parser.strings, &holder.value).iter().filter(move |it| !is_shown(it))
    });
    // An argument that was commented out is as secret as it was before.
    let holds_code = |it: &&Range<usize>| parser.text[(*it).clone()].contains(['=', '"', '@']);
    strings.chain(comments.iter().filter(holds_code)).cloned().collect()
}
