//! Reports that are printed either for a terminal or as Markdown.

use std::fmt::Display;

use super::output;

#[derive(Clone, Copy)]
pub enum Style {
    Plain,
    Markdown,
}

impl Style {
    pub fn of(is_markdown: bool) -> Self {
        if is_markdown { Self::Markdown } else { Self::Plain }
    }

    pub fn names(self, names: impl IntoIterator<Item = impl Display>) -> String {
        Vec::from_iter(names.into_iter().map(|name| self.name(name))).join(", ")
    }

    /// In a code span nothing is markup, a link or a mention.
    pub fn name(self, name: impl Display) -> String {
        let name = output::printable(&name.to_string());
        let longest_run = name.split(|character| character != '`').map(str::len).max();
        let fence = "`".repeat(longest_run.unwrap_or(0) + 1);
        match self {
            Self::Plain => name,
            Self::Markdown if fence.len() > 1 || name.is_empty() => {
                format!("{fence} {name} {fence}")
            }
            Self::Markdown => format!("`{name}`"),
        }
    }

    /// Cells have their names in [`Self::name`] already.
    pub fn table<const N: usize>(
        self,
        heading: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> String {
        let line = |cells: [String; N]| {
            format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
        };
        match self {
            Self::Plain => output::table(heading, rows).trim_end().to_owned(),
            Self::Markdown => Vec::from_iter(
                [heading.map(String::from), [(); N].map(|()| "---".into())]
                    .into_iter()
                    .chain(rows)
                    .map(line),
            )
            .join("\n"),
        }
    }

    /// `None` if there are no lines.
    pub fn section(self, title: &str, lines: impl Iterator<Item = String>) -> Option<String> {
        let lines: Vec<_> = lines.map(|line| format!("- {line}")).collect();
        let title = match self {
            Self::Plain => format!("{title}:"),
            Self::Markdown => format!("#### {title}\n"),
        };
        (!lines.is_empty()).then(|| format!("{title}\n{}", lines.join("\n")))
    }
}
