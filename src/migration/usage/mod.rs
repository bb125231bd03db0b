//! Finds which outputs of each `terraform_remote_state` a stack uses, by following values back
//! through locals, module arguments and module outputs. Where it loses track, all outputs count.

mod demand;
mod uses;

use std::collections::{BTreeMap, BTreeSet};

pub use uses::Uses;

use self::demand::{Demand, EXISTS, FULL, Pick};
use super::expression::{Expr, Loop, Step, is_identifier};
use super::file::{self, DataSource, REPLACED, RemoteState, argument};
use super::stack::Instance;
use super::terragrunt::READ_CONFIG;

const OUTPUTS: [&str; 3] = ["outputs", "values", "nonsensitive_values"];
/// Locals that double one another would take for ever.
const MAX_STEPS: usize = 500_000;

#[derive(Clone, Copy)]
struct Context<'a, 'outer> {
    instance: usize,
    /// The block that `self` stands for.
    block: Option<&'a RemoteState>,
    /// What `each` goes over.
    for_each: Option<&'a Expr>,
    /// The innermost `for`, and the context around it.
    inside: Option<(&'a Loop, &'outer Context<'a, 'outer>)>,
}

impl Context<'_, '_> {
    fn of(instance: usize) -> Self {
        Self { instance, block: None, for_each: None, inside: None }
    }
}

/// A demand on `local`, `var`, `module` or `data` in one module.
type Reference<'a> = (usize, &'a str, Demand);

#[derive(Default)]
pub struct Trace<'a> {
    steps: usize,
    instances: &'a [Instance<'a>],
    seen: BTreeSet<Reference<'a>>,
    pending: Vec<Reference<'a>>,
    uses: BTreeMap<(usize, DataSource, &'a str), Uses>,
}

pub fn trace<'a>(instances: &'a [Instance<'a>]) -> Trace<'a> {
    let mut trace = Trace { instances, ..Trace::default() };
    if instances.iter().any(|instance| instance.module.remote_states().next().is_some()) {
        instances.iter().enumerate().for_each(|(index, instance)| trace.module(index, instance));
    }
    while let Some(reference) = trace.pending.pop().filter(|_| !trace.has_given_up()) {
        trace.follow(reference);
    }
    trace
}

impl<'a> Trace<'a> {
    pub fn of(&self, instance: usize, block: &RemoteState) -> Uses {
        let mut uses =
            self.uses.get(&(instance, block.kind, &block.name)).cloned().unwrap_or_default();
        uses.all |= self.has_given_up();
        uses.all_may_be_missed |= self.has_given_up();
        uses
    }

    fn has_given_up(&self) -> bool {
        self.steps > MAX_STEPS
    }

    fn module(&mut self, index: usize, instance: &'a Instance<'a>) {
        let context = Context::of(index);
        for file in &instance.module.files {
            for (_, value) in &file.locals {
                self.demand(value, &EXISTS, context);
            }
            for (_, body) in &file.outputs {
                self.block(body, context, |name| name == "value" && instance.caller.is_some());
            }
            for (_, body) in &file.calls {
                let is_seen = file::local_source(body).is_some();
                self.block(body, context, |name| is_seen && name != "count");
            }
            for (name, body) in &file.variables {
                self.block(body, context, |_| false);
                if let Some(ty) = argument(body, "type") {
                    self.convert(ty, &[Pick::Key(name.clone())], context);
                }
            }
            for block in &file.remote_states {
                self.block(&block.body, Context { block: Some(block), ..context }, |_| false);
            }
            for body in &file.other_blocks {
                self.block(body, context, |_| false);
            }
        }
    }

    /// A variable of an object type needs each attribute, even one that its module never uses.
    fn convert(&mut self, ty: &Expr, picks: &[Pick], context: Context<'a, '_>) {
        let below = |pick| [picks, &[pick]].concat();
        match ty {
            Expr::Call(kind, inner) if kind == "object" => {
                for (name, ty) in inner.iter().flat_map(Expr::members) {
                    let picks = below(Pick::Key(name.to_owned()));
                    let has_fallback = matches!(ty, Expr::Call(kind, _) if kind == "optional");
                    self.name(
                        "var",
                        &Demand { has_fallback, ..EXISTS }.after(picks.clone()),
                        context,
                    );
                    self.convert(ty, &picks, context);
                }
            }
            Expr::Call(kind, inner) if kind == "optional" => {
                inner.iter().take(1).for_each(|ty| self.convert(ty, picks, context));
            }
            Expr::Call(_, inner) | Expr::Other(_, inner) => {
                inner.iter().for_each(|ty| self.convert(ty, &below(Pick::Any), context));
            }
            // The JSON syntax has types in strings.
            Expr::Text(text) if text.contains("object") => {
                self.name("var", &FULL.after(picks.to_vec()), context);
            }
            _ => {}
        }
    }

    /// An argument that is passed on is used only as far as its receiver uses it.
    fn block(
        &mut self,
        body: &'a Expr,
        context: Context<'a, '_>,
        is_passed_on: impl Fn(&str) -> bool,
    ) {
        let Expr::Object(arguments) = body else { return self.demand(body, &FULL, context) };
        let for_each = argument(body, "for_each");
        for (name, value) in arguments {
            let context =
                Context { for_each: for_each.filter(|it| !std::ptr::eq(*it, value)), ..context };
            match name.text().unwrap_or_default() {
                "depends_on" => {}
                "for_each" => self.demand(value, &EXISTS.after([Pick::Any]), context),
                name if is_passed_on(name) => self.demand(value, &EXISTS, context),
                _ => self.demand(value, &FULL, context),
            }
        }
    }

    fn demand(&mut self, expression: &'a Expr, demand: &Demand, context: Context<'a, '_>) {
        self.steps += 1;
        match expression {
            _ if self.has_given_up() => {}
            Expr::Null | Expr::Text(_) | Expr::Literal(_) => {}
            Expr::Template(parts) | Expr::Other(_, parts) => {
                self.each(parts, &demand.whole(), context)
            }
            Expr::Name(name) => self.name(name, demand, context),
            Expr::Object(members) => {
                for (key, value) in members {
                    self.demand(key, &demand.whole(), context);
                    match key.text().is_none_or(|key| demand.reaches(key)) {
                        true => self.demand(value, &demand.of_member(), context),
                        false => self.demand(value, &demand.presence(), context),
                    }
                }
            }
            Expr::Access(base, steps) => {
                let picks = steps.iter().map(|step| match step {
                    Step::Attribute(name) => Pick::Key(name.clone()),
                    Step::Index(index) => self.pick(index, demand, context),
                    Step::Splat(_) => Pick::Splat,
                });
                let demand = demand.after(picks);
                self.demand(base, &demand, context);
            }
            Expr::Choice(parts) => {
                self.demand(&parts[0], &demand.whole(), context);
                self.each(&parts[1..], demand, context);
            }
            Expr::For(each) => {
                let (whole, inside) =
                    (demand.whole(), Context { inside: Some((each, &context)), ..context });
                self.demand(&each.collection, &demand.presence().after([Pick::Any]), context);
                each.result_key
                    .iter()
                    .chain(&each.condition)
                    .for_each(|it| self.demand(it, &whole, inside));
                self.demand(
                    &each.result,
                    &if each.groups { whole } else { demand.of_member() },
                    inside,
                );
            }
            Expr::Call(function, arguments) => match (function.as_str(), arguments.as_slice()) {
                ("lookup", [map, key, default @ ..]) => {
                    let pick = self.pick(key, demand, context);
                    let of_map =
                        if default.is_empty() { demand.clone() } else { demand.with_fallback() };
                    self.demand(map, &of_map.after([pick]), context);
                    self.each(default, demand, context);
                }
                ("try", _) | ("merge", [_, _, ..]) => {
                    self.each(arguments, &demand.with_fallback(), context)
                }
                ("merge" | "sensitive" | "nonsensitive" | "tomap", _) => {
                    self.each(arguments, demand, context)
                }
                ("can", _) => self.each(arguments, &FULL.with_fallback(), context),
                (READ_CONFIG, _) if demand.reaches("dependency") => {
                    self.name("dependency", &demand.of_member(), context)
                }
                ("one", _) => self.each(arguments, &demand.after([Pick::Any]), context),
                ("values", _) => {
                    self.each(arguments, &demand.of_member().after([Pick::Any]), context)
                }
                ("length" | "keys", _) => {
                    self.each(arguments, &demand.presence().after([Pick::Any]), context)
                }
                _ => self.each(arguments, &demand.whole(), context),
            },
        }
    }

    fn each(&mut self, expressions: &'a [Expr], demand: &Demand, context: Context<'a, '_>) {
        expressions.iter().for_each(|expression| self.demand(expression, demand, context));
    }

    fn pick(&mut self, index: &'a Expr, outer: &Demand, context: Context<'a, '_>) -> Pick {
        self.demand(index, &outer.whole(), context);
        index.text().map_or(Pick::Some, |key| Pick::Key(key.to_owned()))
    }

    fn name(&mut self, name: &'a str, demand: &Demand, context: Context<'a, '_>) {
        match (context.inside, context.block) {
            (Some((each, outer)), _) if each.element == name => {
                self.demand(&each.collection, &demand.after([Pick::Any]), *outer);
            }
            (Some((each, _)), _) if each.key.as_deref() == Some(name) => {}
            (Some((_, outer)), _) => self.name(name, demand, *outer),
            (None, Some(block)) if name == "self" => self.note(context.instance, block, demand),
            _ if name == "each" && demand.reaches("value") => {
                let wanted = demand.of_member().after([Pick::Any]);
                let outside = Context { for_each: None, ..context };
                context.for_each.into_iter().for_each(|it| self.demand(it, &wanted, outside));
            }
            _ if matches!(name, "local" | "var" | "module" | "data" | "dependency") => {
                let reference = (context.instance, name, demand.clone());
                if self.seen.insert(reference.clone()) {
                    self.pending.push(reference);
                }
            }
            _ => {}
        }
    }

    fn follow(&mut self, (index, kind, demand): Reference<'a>) {
        let instances = self.instances;
        let Some(Instance { module, caller, .. }) = instances.get(index) else { return };
        let inner = demand.of_member();
        match (kind, *caller) {
            ("local", _) => {
                let locals = module.files.iter().flat_map(|file| &file.locals);
                for (_, value) in locals.filter(|(name, _)| demand.reaches(name)) {
                    self.demand(value, &inner, Context::of(index));
                }
            }
            ("var", Some((caller, call))) => {
                for body in instances[caller].module.named(|file| &file.calls, call) {
                    let context =
                        Context { for_each: argument(body, "for_each"), ..Context::of(caller) };
                    for (_, value) in
                        body.members().into_iter().filter(|(name, _)| demand.reaches(name))
                    {
                        self.demand(value, &inner, context);
                    }
                }
            }
            ("module", _) => {
                for (child, instance) in instances.iter().enumerate() {
                    let call = instance.caller.filter(|(caller, _)| *caller == index);
                    let Some((_, call)) = call.filter(|(_, call)| demand.reaches(call)) else {
                        continue;
                    };
                    let mut arguments =
                        module.named(|file| &file.calls, call).flat_map(Expr::members);
                    let is_repeated = arguments.any(|(key, _)| matches!(key, "count" | "for_each"));
                    let wanted = inner.within_instance(is_repeated);
                    let outputs = instance.module.files.iter().flat_map(|file| &file.outputs);
                    let outputs = outputs.filter(|(name, _)| wanted.reaches(name));
                    for value in outputs.filter_map(|(_, body)| argument(body, "value")) {
                        self.demand(value, &wanted.of_member(), Context::of(child));
                    }
                }
            }
            ("data" | "dependency", _) => {
                for (_, block) in module.remote_states() {
                    let by_name = match block.kind.address().strip_prefix("data.") {
                        Some(ty) => (kind == "data" && demand.reaches(ty)).then_some(&inner),
                        None => (kind == "dependency").then_some(&demand),
                    };
                    if let Some(by_name) = by_name.filter(|it| it.reaches(&block.name)) {
                        self.note(
                            index,
                            block,
                            &by_name.of_member().within_instance(block.is_repeated()),
                        );
                    }
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, instance: usize, block: &'a RemoteState, demand: &Demand) {
        let uses = self.uses.entry((instance, block.kind, &block.name)).or_default();
        uses.arguments |= REPLACED.iter().any(|key| demand.reaches(key));
        let reaches_outputs = OUTPUTS.iter().any(|key| demand.reaches(key));
        // As in Terraform 0.11's `data.terraform_remote_state.network.vpc_id`.
        uses.all |= !demand.picks.is_empty()
            && !reaches_outputs
            && !REPLACED.iter().chain(&["defaults"]).any(|key| demand.reaches(key));
        let wanted = demand.of_member();
        match wanted.picks.first().filter(|_| reaches_outputs) {
            Some(Pick::Key(name)) if is_identifier(name) => {
                uses.names.insert(name.clone());
                uses.may_be_missed.extend(wanted.has_fallback.then(|| name.clone()));
            }
            Some(Pick::Key(_) | Pick::Some) => {
                (uses.all, uses.all_may_be_missed) =
                    (true, uses.all_may_be_missed || wanted.has_fallback);
            }
            None if !reaches_outputs || !wanted.in_full => {}
            _ => (uses.all, uses.all_may_be_missed) = (true, true),
        }
    }
}
