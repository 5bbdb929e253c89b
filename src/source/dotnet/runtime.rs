//! Recognises a .NET process, and names it by its command line until its memory can be read.

use std::collections::BTreeSet;
use std::path::Path;

use super::image::LIBRARY;
use crate::procfs::CommandLine;
use crate::source::Runtime;

/// The options of `dotnet` and `dotnet exec`. Each takes a value.
const OPTIONS: [&str; 6] = [
    "--additional-deps",
    "--additionalprobingpath",
    "--depsfile",
    "--fx-version",
    "--roll-forward",
    "--runtimeconfig",
];

pub struct Dotnet;

impl Runtime for Dotnet {
    fn name(&self) -> &'static str {
        ".NET"
    }

    fn launchers(&self) -> &'static [&'static str] {
        &["dotnet"]
    }

    fn own_thread(&self) -> &'static str {
        ".NET Finalizer"
    }

    fn runs_in(&self, code: &BTreeSet<String>) -> bool {
        code.contains(LIBRARY)
    }

    fn program(&self, command_line: &CommandLine) -> Option<String> {
        let mut arguments = command_line.arguments.iter().map(String::as_str);
        loop {
            match arguments.next()? {
                "exec" => {}
                option if OPTIONS.contains(&option) => drop(arguments.next()),
                path => {
                    return path
                        .ends_with(".dll")
                        .then(|| assembly_name(path))
                        .flatten();
                }
            }
        }
    }
}

/// The name of a file without its directory and `.dll`.
pub fn assembly_name(path: &str) -> Option<String> {
    let file = Path::new(path).file_name()?.to_str()?;
    Some(file.strip_suffix(".dll").unwrap_or(file).to_owned()).filter(|it| !it.is_empty())
}

#[test]
fn the_assembly_is_the_name_and_no_other_argument_is() {
    for (line, expected) in [
        ("/app/Shop.Api.dll --key secret.dll", Some("Shop.Api")),
        (
            "exec --depsfile secret.dll --roll-forward Major Shop.dll",
            Some("Shop"),
        ),
        ("run --project secret.dll", None),
        ("--unknown secret.dll", None),
    ] {
        let command_line = CommandLine {
            executable: "dotnet".into(),
            path: None,
            called: "dotnet".into(),
            arguments: line.split(' ').map(Into::into).collect(),
        };
        assert_eq!(Dotnet.program(&command_line).as_deref(), expected);
    }
}
