//! Bodies and expressions. It must read whatever Terraform does, and may read a little more.

use super::cursor::{Parsed, Parser};
use crate::migration::expression::{Expr, Form, Loop, Step};
use crate::migration::file::{Fault, line_at};

const OPERATORS: [&str; 13] =
    ["||", "&&", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%"];

impl Parser<'_> {
    /// As the JSON syntax would have it: a block is a member, with an object for each of its labels.
    pub fn file(&mut self) -> Result<Vec<(Expr, Expr)>, Fault> {
        let members = self.body().and_then(|members| match self.rest() {
            "" => Ok(members),
            _ => self.fail("this `}` closes nothing"),
        });
        members.map_err(|(at, why)| (line_at(self.text, at), why.to_owned()))
    }

    fn body(&mut self) -> Parsed<Vec<(Expr, Expr)>> {
        let mut members = Vec::new();
        while !matches!(self.skip(true).chars().next(), None | Some('}')) {
            let (start, name) = (self.at, self.name()?);
            let value = match self.eat("=") {
                true => self.value_of(name, start, Self::expression)?,
                false => self.value_of(name, start, Self::block)?,
            };
            members.push((Expr::Text(name.to_owned()), value));
            if !matches!(self.peek().chars().next(), None | Some('\n' | '}')) {
                return self.fail("expected the end of the line");
            }
        }
        Ok(members)
    }

    fn block(&mut self) -> Parsed<Expr> {
        if self.eat("{") {
            let members = self.deeper(Self::body)?;
            return self.expect("}", "a block is not closed").map(|()| Expr::Object(members));
        }
        let label = match self.word() {
            Some(_) => Expr::Text(self.name()?.to_owned()),
            None if self.peek().starts_with('"') => self.unnoted(Self::string)?,
            None => return self.fail("expected `=`, a label or `{`"),
        };
        Ok(Expr::Object(vec![(label, self.deeper(Self::block)?)]))
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        let (mut operands, mut operators) = (vec![self.operand()?], Vec::new());
        while let Some(operator) = OPERATORS.into_iter().find(|operator| self.eat(operator)) {
            operators.push(operator);
            operands.push(self.operand()?);
        }
        let first = match <[Expr; 1]>::try_from(operands) {
            Ok([only]) => only,
            Err(operands) => Expr::Other(Form::Operators(operators), operands),
        };
        if !self.eat("?") {
            return Ok(first);
        }
        let if_true = self.deeper(Self::expression)?;
        self.expect(":", "expected the `:` of a condition")?;
        Ok(Expr::Choice([first, if_true, self.deeper(Self::expression)?].into()))
    }

    fn operand(&mut self) -> Parsed<Expr> {
        if let Some(prefix) = ["-", "!"].into_iter().find(|prefix| self.eat(prefix)) {
            return Ok(Expr::Other(Form::Prefix(prefix), vec![self.deeper(Self::operand)?]));
        }
        let (base, mut steps) = (self.term()?, Vec::new());
        while let Some(step) = self.step()? {
            steps.push(step);
        }
        Ok(if steps.is_empty() { base } else { Expr::Access(base.into(), steps) })
    }

    fn step(&mut self) -> Parsed<Option<Step>> {
        Ok(Some(if self.eat("[") {
            self.nested(true, |parser| {
                let step = match parser.eat("*") {
                    true => Step::Splat("[*]"),
                    false => Step::Index(parser.expression()?),
                };
                parser.expect("]", "an index is not closed").map(|()| step)
            })?
        } else if self.peek().starts_with("...") || !self.eat(".") {
            return Ok(None);
        } else if self.eat("*") {
            Step::Splat(".*")
        } else {
            let (rest, digits) = (self.peek(), digits(self.peek()));
            self.advance(digits);
            Step::Attribute(if digits > 0 { &rest[..digits] } else { self.name()? }.to_owned())
        }))
    }

    fn term(&mut self) -> Parsed<Expr> {
        let rest = self.peek();
        if rest.starts_with('"') || rest.starts_with("<<") {
            self.string()
        } else if digits(rest) > 0 {
            let number = &rest[..number_length(rest)];
            self.advance(number.len());
            Ok(Expr::Literal(number.to_owned()))
        } else if self.eat("(") {
            self.nested(true, |parser| {
                let inner = parser.expression()?;
                parser.expect(")", "a parenthesis is not closed").map(|()| inner)
            })
        } else if self.eat("[") {
            self.nested(true, |parser| match parser.eat_word("for") {
                true => parser.repetition("]"),
                false => Ok(Expr::Other(Form::Tuple, parser.items("]")?.0)),
            })
        } else if self.eat("{") {
            match self.nested(true, |parser| Ok(parser.eat_word("for")))? {
                true => self.nested(true, |parser| parser.repetition("}")),
                false => self.nested(false, Self::object),
            }
        } else if self.word().is_some() {
            self.name_or_call()
        } else {
            self.fail("expected an expression")
        }
    }

    fn name_or_call(&mut self) -> Parsed<Expr> {
        let mut name = self.name()?.to_owned();
        while self.eat("::") {
            name = format!("{name}::{}", self.name()?);
        }
        if self.eat("(") {
            let (arguments, spreads) = self.nested(true, |parser| parser.items(")"))?;
            return Ok(match spreads {
                true => Expr::Other(Form::Spread(name), arguments),
                false => Expr::Call(name, arguments),
            });
        }
        Ok(match name.as_str() {
            "null" => Expr::Null,
            "true" | "false" => Expr::Literal(name),
            _ => Expr::Name(name),
        })
    }

    /// With whether the last ends in `...`.
    fn items(&mut self, close: &str) -> Parsed<(Vec<Expr>, bool)> {
        let (mut items, mut spreads) = (Vec::new(), false);
        while !self.eat(close) {
            items.push(self.expression()?);
            spreads = self.eat("...");
            if !self.eat(",") && !self.peek().starts_with(close) {
                return self.fail("expected a comma or a closing bracket");
            }
        }
        Ok((items, spreads))
    }

    /// A key may repeat, and then the last counts.
    fn object(&mut self) -> Parsed<Expr> {
        let mut members = Vec::new();
        while !self.skip(true).starts_with('}') {
            let (start, key) = (self.at, self.key()?);
            if !self.eat("=") && !self.eat(":") {
                return self.fail("expected `=` after an object's key");
            }
            let value = self.value_of(key.text().unwrap_or_default(), start, Self::expression)?;
            members.push((key, value));
            if !self.eat(",") && !self.peek().starts_with(['\n', '}']) {
                return self.fail("expected a comma, a new line or `}`");
            }
        }
        self.advance(1);
        Ok(Expr::Object(members))
    }

    fn key(&mut self) -> Parsed<Expr> {
        let (bare, key) = (self.word(), self.unnoted(Self::expression)?);
        Ok(match (bare, key) {
            (Some(word), Expr::Name(_) | Expr::Literal(_) | Expr::Null) => {
                Expr::Text(word.to_owned())
            }
            (_, key) => key,
        })
    }

    /// The names and the collection that follow `for`.
    pub(super) fn loop_heading(&mut self) -> Parsed<(Option<String>, String, Expr)> {
        let (mut key, mut element) = (None, self.name()?.to_owned());
        if self.eat(",") {
            key = Some(std::mem::replace(&mut element, self.name()?.to_owned()));
        }
        if !self.eat_word("in") {
            return self.fail("expected `in`");
        }
        Ok((key, element, self.expression()?))
    }

    fn repetition(&mut self, close: &str) -> Parsed<Expr> {
        let (key, element, collection) = self.loop_heading()?;
        self.expect(":", "expected the `:` of a `for`")?;
        let (mut result_key, mut result) = (None, self.expression()?);
        if self.eat("=>") {
            result_key = Some(std::mem::replace(&mut result, self.expression()?));
        }
        let groups = self.eat("...");
        let condition = self.eat_word("if").then(|| self.expression()).transpose()?;
        self.expect(close, "a `for` is not closed")?;
        let each = Loop { key, element, collection, result_key, result, groups, condition };
        Ok(Expr::For(each.into()))
    }
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn number_length(text: &str) -> usize {
    let extended = |length: usize, marks: &[&str]| {
        let after = marks.iter().filter_map(|mark| text[length..].strip_prefix(mark));
        let after = after.filter(|after| digits(after) > 0).map(|after| &after[digits(after)..]);
        after.map(|after| text.len() - after.len()).next().unwrap_or(length)
    };
    extended(extended(digits(text), &["."]), &["e", "E", "e+", "E+", "e-", "E-"])
}
