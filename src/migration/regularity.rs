//! Folds a draft's entries that follow one rule into one entry: with placeholders that are discovered,
//! or with `for_each`.

use std::collections::{BTreeMap, BTreeSet};

const FEWEST_DISCOVERED: usize = 4;
const FEWEST_LISTED: usize = 3;
/// With these, two entries are a rule already.
const ENVIRONMENTS: [&str; 12] = [
    "dev",
    "development",
    "devstg",
    "test",
    "qa",
    "uat",
    "integration",
    "stage",
    "staging",
    "prd",
    "prod",
    "production",
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Piece {
    /// YAML's own signs and keys, or a comment.
    Syntax(String),
    Text(String),
    /// A text that is a state's key.
    Key(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: String,
    pub for_each: Option<(&'static str, Vec<String>)>,
    pub body: Vec<Piece>,
}

/// An entry, and the positions of those that it stands for.
pub type Fold = (Entry, Vec<usize>);

impl Entry {
    fn key(&self) -> Option<&str> {
        self.body
            .iter()
            .find_map(|piece| if let Piece::Key(key) = piece { Some(key.as_str()) } else { None })
    }

    fn with_texts(&self, change: impl Fn(&str) -> String) -> Self {
        let changed = |piece: &Piece| match piece {
            Piece::Text(text) => Piece::Text(change(text)),
            Piece::Key(key) => Piece::Key(change(key)),
            syntax => syntax.clone(),
        };
        Self {
            name: change(&self.name),
            for_each: None,
            body: self.body.iter().map(changed).collect(),
        }
    }

    /// With a numbered placeholder for each level of its key that its name repeats, and those levels.
    fn generalized(&self) -> Option<(Self, Vec<String>)> {
        let (mut name, mut rest, mut values, mut levels) =
            (String::new(), self.name.as_str(), Vec::new(), Vec::new());
        for level in self.key()?.split('/') {
            let stem = level.trim_end_matches(".tfstate");
            levels.push(match rest.split_once(stem).filter(|_| !stem.is_empty()) {
                Some((before, after)) => {
                    values.push(stem.to_owned());
                    (name, rest) = (format!("{name}{before}{{{}}}", values.len()), after);
                    format!("{{{}}}{}", values.len(), &level[stem.len()..])
                }
                None => level.to_owned(),
            });
        }
        let keyed = |piece: &Piece| {
            if matches!(piece, Piece::Key(_)) {
                Piece::Key(levels.join("/"))
            } else {
                piece.clone()
            }
        };
        Some((
            Self { name: name + rest, for_each: None, body: self.body.iter().map(keyed).collect() },
            values,
        ))
    }
}

/// The entries with placeholders that could stand for several, the largest first.
pub fn discoverable(entries: &[Entry]) -> Vec<Fold> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (position, entry) in entries.iter().enumerate() {
        if let Some((general, values)) = entry.generalized() {
            groups.entry(general).or_default().push((position, values));
        }
    }
    groups.retain(|_, members| members.len() >= FEWEST_DISCOVERED);
    let fold = |(mut entry, members): (Entry, Vec<(usize, Vec<String>)>)| {
        let mut placeholders = (0..)
            .map(|level| if level == 0 { "{stack}".into() } else { format!("{{folder{level}}}") });
        for (index, first) in members[0].1.iter().enumerate().rev() {
            let varies = members.iter().any(|(_, values)| values.get(index) != Some(first));
            let text = if varies { placeholders.next().unwrap_or_default() } else { first.clone() };
            entry = entry.with_texts(|it| it.replace(&format!("{{{}}}", index + 1), &text));
        }
        (entry, members.into_iter().map(|(position, _)| position).collect())
    };
    largest_first(groups.into_iter().map(fold))
}

/// The same with `for_each`, for entries that differ in one word of their names, wherever that stands.
pub fn listable(entries: &[Entry]) -> Vec<Fold> {
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (position, entry) in entries.iter().enumerate() {
        for word in BTreeSet::from_iter(words(&entry.name))
            .into_iter()
            .filter(|it| it.starts_with(char::is_alphanumeric))
        {
            let general = entry.with_texts(|text| {
                words(text).map(|it| if it == word { "{}" } else { it }).collect()
            });
            // Two stacks that only happen to read the same are not one rule.
            if general.body != entry.body {
                groups.entry(general).or_default().insert(word.to_owned(), position);
            }
        }
    }
    let fold = |(general, members): (Entry, BTreeMap<String, usize>)| {
        let are_environments = members.keys().all(|value| ENVIRONMENTS.contains(&value.as_str()));
        let (variable, fewest) =
            if are_environments { ("env", 2) } else { ("name", FEWEST_LISTED) };
        let (values, positions): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let entry = general.with_texts(|text| text.replace("{}", &format!("{{{variable}}}")));
        (values.len() >= fewest)
            .then_some((Entry { for_each: Some((variable, values)), ..entry }, positions))
    };
    largest_first(groups.into_iter().filter_map(fold))
}

/// Makes each fold whose entries are still there, and whose result `is_right`.
pub fn folded(
    entries: &[Entry],
    folds: Vec<Fold>,
    is_right: impl Fn(&[Entry]) -> bool,
) -> Vec<Entry> {
    let mut current = Vec::from_iter(entries.iter().cloned().map(Some));
    let mut used = BTreeSet::new();
    for (entry, positions) in folds {
        if positions.iter().any(|position| used.contains(position)) {
            continue;
        }
        let (mut next, mut entry) = (current.clone(), Some(entry));
        positions.iter().for_each(|position| next[*position] = entry.take());
        if is_right(&Vec::from_iter(next.iter().flatten().cloned())) {
            current = next;
            used.extend(positions);
        }
    }
    current.into_iter().flatten().collect()
}

fn largest_first(folds: impl Iterator<Item = Fold>) -> Vec<Fold> {
    let mut folds = Vec::from_iter(folds);
    folds.sort_by_key(|(_, positions)| std::cmp::Reverse(positions.len()));
    folds
}

/// The words and the signs between them. A placeholder is one sign.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = match text.chars().next()? {
            '{' => text.find('}').map_or(1, |end| end + 1),
            first if first.is_ascii_alphanumeric() => {
                text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(text.len())
            }
            sign => sign.len_utf8(),
        };
        let word;
        (word, text) = text.split_at(end);
        Some(word)
    })
}
