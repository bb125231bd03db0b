//! Warnings of entries that discover the same states or names, where no rule settles which counts.

use crate::guard::Mode;
use crate::pattern::Pattern;
use crate::policy::model::{Family, Producer};
use crate::policy::syntax::{Template, quoted};

/// For each family that overlaps an earlier one: the two positions in `families`, and what goes wrong.
pub fn among(families: &[&Family]) -> Vec<(usize, usize, String)> {
    let shapes: Vec<_> = families.iter().map(|family| Shape::of(family)).collect();
    let first_overlap = |(later, one): (usize, &Shape)| {
        let mut earlier = shapes[..later].iter().enumerate();
        earlier.find_map(|(earlier, other)| Some((later, earlier, overlap(one, other)?)))
    };
    shapes.iter().enumerate().filter_map(first_overlap).collect()
}

struct Shape<'a> {
    family: &'a Family,
    names: Pattern,
    keys: Pattern,
}

impl<'a> Shape<'a> {
    fn of(family: &'a Family) -> Self {
        let keys = family.keys.first().map(|key| key.fill(|_| "*")).unwrap_or_default();
        Self { family, names: family.entry.names(), keys: Pattern::new(keys) }
    }
}

/// It is shown by an example, so that no warning is about something that cannot happen.
fn overlap(one: &Shape, other: &Shape) -> Option<String> {
    let (this, that) = (one.family, other.family);
    if this.store == that.store && one.keys.overlaps(&other.keys) {
        let own = [&one.keys, &other.keys].map(|keys| example(keys.as_str()));
        let mut keys = common_example(&one.keys, &other.keys, &['/']).into_iter().chain(own);
        let shared = keys.find_map(|key| Some((this.name_of(&key)?, that.name_of(&key)?, key)));
        match shared {
            Some((here, there, key)) if here != there => {
                let (key, here, there) = (quoted(&key), quoted(&here), quoted(&there));
                return Some(format!(
                    "shares a state such as {key} twice, as {here} and as {there}, and what one \
                     withholds the other may give: make the two give it the same name"
                ));
            }
            Some((name, ..)) if this.literal_length() == that.literal_length() => {
                return Some(format!(
                    "finds a producer such as {} too, and neither has more literal text, so it would \
                     not be shared: give it an entry of its own, or use `overrides` in one entry",
                    quoted(&name)
                ));
            }
            Some(_) => {
                let (wider, narrower) = if this.literal_length() < that.literal_length() {
                    (one, other)
                } else {
                    (other, one)
                };
                if let Some(lost) = lost_protection(&wider.family.entry, narrower) {
                    return Some(format!(
                        "shares some of the same states, and for those the one with more literal text \
                         counts alone, without the other's `{lost}`: repeat that there"
                    ));
                }
            }
            None => {}
        }
    }
    let name = Some(&one.names).filter(|names| names.overlaps(&other.names));
    let name = common_example(name?, &other.names, &['-', '.', '_'])?;
    (location_of(this, &name)? != location_of(that, &name)?).then(|| {
        format!(
            "gives a name such as {} to another state, and only the first of the two would be \
             shared: make the names differ",
            quoted(&name)
        )
    })
}

/// A key of the wider entry that keeps something back, and that the narrower one does not repeat.
fn lost_protection(wider: &Producer, narrower: &Shape) -> Option<&'static str> {
    let (own, strictness) = (&narrower.family.entry, [Mode::Report, Mode::Standard, Mode::Strict]);
    let rank = |entry: &Producer| strictness.iter().position(|mode| *mode == entry.rules.mode);
    let is_shadowed = |names: &Pattern| {
        names.overlaps(&narrower.names) && own.overrides.iter().all(|it| !it.names.overlaps(names))
    };
    let losses = [
        ("withhold", wider.rules.withhold.iter().any(|names| !own.rules.withhold.covers(names))),
        ("leak_guard", rank(own) < rank(wider)),
        ("holds", !own.ephemeral && wider.holds.iter().any(|hold| !own.holds.contains(hold))),
        ("overrides", wider.overrides.iter().any(|it| is_shadowed(&it.names))),
    ];
    losses.into_iter().find_map(|(key, is_lost)| is_lost.then_some(key))
}

fn location_of(family: &Family, name: &str) -> Option<String> {
    let values = family.name.capture(name)?;
    let fill = |key: &Template| key.fill(|name| values.get(name).copied().unwrap_or_default());
    Some(family.entry.source.with_key(&fill(family.keys.first()?)).location())
}

/// A text that both match, in which no placeholder has to span a separator.
fn common_example(one: &Pattern, other: &Pattern, separators: &[char]) -> Option<String> {
    let [here, there] = [one, other].map(|pattern| pattern.as_str().split_inclusive(separators));
    if here.clone().count() != there.clone().count() {
        return None;
    }
    let parts = here.zip(there).map(|(here, there)| {
        Some(Pattern::new(here).common(&Pattern::new(there)).first()?.as_str().to_owned())
    });
    Some(example(&parts.collect::<Option<String>>()?))
}

/// With another letter for each star.
fn example(pattern: &str) -> String {
    let mut letters = ('a'..='z').cycle();
    pattern
        .chars()
        .filter_map(|sign| if sign == '*' { letters.next() } else { Some(sign) })
        .collect()
}
