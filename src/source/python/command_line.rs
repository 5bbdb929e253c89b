//! Names the application that a worker belongs to.

use std::path::Path;

use crate::procfs::CommandLine;

/// Servers that replace their command line with a title, which starts with their name.
const TITLES: [&str; 8] = [
    "gunicorn",
    "celery",
    "uwsgi",
    "puma",
    "unicorn",
    "pitchfork",
    "sidekiq",
    "resque",
];

/// The options that an interpreter may have before its script. They differ: `-W` takes a value in
/// Python and none in Ruby, so with the wrong table an argument would be taken for the script.
struct Interpreter {
    names: &'static [&'static str],
    flags: &'static [&'static str],
    options_with_value: &'static [&'static str],
    /// The option whose value is the module to run.
    module_option: Option<&'static str>,
}

const INTERPRETERS: [Interpreter; 2] = [
    Interpreter {
        names: &["python", "pypy"],
        flags: &["-B", "-E", "-I", "-O", "-OO", "-P", "-s", "-S", "-u"],
        options_with_value: &["-W", "-X"],
        module_option: Some("-m"),
    },
    Interpreter {
        names: &["ruby"],
        flags: &["-s", "-S", "-w", "-W"],
        options_with_value: &["-C", "-E", "-I", "-r", "-X"],
        module_option: None,
    },
];

impl Interpreter {
    /// Accepts `python3.13t` and `ruby3.1`, but no other program whose name starts the same.
    fn is_called(&self, file_name: &str) -> bool {
        let is_version = |rest: &str| {
            let digits = rest
                .trim_end_matches("-dbg")
                .trim_end_matches(['d', 'm', 't']);
            digits.chars().all(|c| c.is_ascii_digit() || c == '.')
        };
        let mut rests = self
            .names
            .iter()
            .filter_map(|name| file_name.strip_prefix(name));
        rests.any(is_version)
    }
}

/// Returns the server named in the process title, or else the script or module that is run.
pub fn program(command_line: &CommandLine) -> Option<String> {
    let called = command_line
        .called
        .trim_start_matches('[')
        .to_ascii_lowercase();
    if let Some(&title) = TITLES.iter().find(|&title| called.starts_with(title)) {
        return Some(title.into());
    }
    // Under any other title, the "arguments" may be the rest of that title.
    if called.contains(' ') {
        return None;
    }
    let file_name = Path::new(&called).file_name()?.to_str()?;
    let interpreter = INTERPRETERS.iter().find(|it| it.is_called(file_name))?;
    let mut arguments = command_line.arguments.iter().map(String::as_str);
    loop {
        let argument = arguments.next()?;
        if !argument.starts_with('-') {
            return Some(Path::new(argument).file_stem()?.to_string_lossy().into());
        } else if interpreter.module_option == Some(argument) {
            return arguments.next().map(Into::into);
        } else if interpreter.options_with_value.contains(&argument) {
            arguments.next();
        } else if !interpreter.flags.contains(&argument) {
            // An unknown option may take a value, so the next word may be anything.
            return None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_server_script_or_module_and_never_an_argument() {
        for (line, expected) in [
            (
                "/venv/bin/python3|/venv/bin/gunicorn|app:app",
                Some("gunicorn"),
            ),
            ("python3|-u|-X|dev|-m|celery|secret", Some("celery")),
            ("python|tasks/mail.py|secret", Some("mail")),
            ("gunicorn: worker [secret]||", Some("gunicorn")),
            ("[celeryd: a@b:ForkPoolWorker-1]", Some("celery")),
            ("python3|-c|secret", None),
            ("ruby|-e|secret", None),
            ("ruby|-W|worker.rb|secret", Some("worker")),
            ("ruby3.1|-E|secret|-I|secret|worker.rb", Some("worker")),
            ("ruby|-m|secret", None),
            ("python3.13t|-W|secret|-E|worker.py", Some("worker")),
            ("python-tool|secret", None),
            ("rubyfmt|secret", None),
            ("python worker --token|secret", None),
            ("/usr/bin/uwsgi|secret", None),
        ] {
            let mut words = line.split('|').map(String::from);
            let command_line = CommandLine {
                executable: String::new(),
                path: None,
                called: words.next().unwrap(),
                arguments: words.collect(),
            };
            assert_eq!(program(&command_line).as_deref(), expected, "{line}");
        }
    }
}
