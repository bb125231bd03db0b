//! The list of commands, by who uses them. clap has no headings for commands.

const GROUPS: [(&str, &str); 6] = [
    ("Trying it out", "demo inspect scan migrate"),
    ("For a stack that reads", "exec env login logout get catalog whoami explain verify"),
    ("For a stack that is read", "impact preview refresh rollout"),
    (
        "For operators",
        "status graph diff approve acknowledge events triggers deliveries sessions purge forget",
    ),
    ("Running it", "serve policy doctor db keygen token"),
    ("Your shell", "completions"),
];

pub fn template(all: clap::Command) -> String {
    let line =
        |name: &str| Some(format!("  {name:12} {}\n", all.find_subcommand(name)?.get_about()?));
    let groups = GROUPS.map(|(title, names)| {
        format!("{title}:\n{}\n", String::from_iter(names.split(' ').filter_map(line)))
    });
    format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}Options:\n{{options}}", groups.concat())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_listed_once() {
        let command = crate::cli::Arguments::command();
        let help = command.clone().render_help().to_string();
        for name in command.get_subcommands().map(clap::Command::get_name) {
            assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name}");
        }
    }
}
