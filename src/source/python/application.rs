//! Names the application that gunicorn, uvicorn or Celery was told to run.

use std::path::Path;

use super::command_line;
use crate::procfs::CommandLine;

/// Names of modules and directories that say nothing about their application.
const GENERIC: [&str; 12] = [
    "app",
    "application",
    "asgi",
    "celery",
    "code",
    "config",
    "main",
    "run",
    "server",
    "src",
    "tasks",
    "wsgi",
];
/// The options of gunicorn and uvicorn that take no value, so that the application can follow them.
const FLAGS: [&str; 12] = [
    "--access-log",
    "--capture-output",
    "--daemon",
    "--factory",
    "--no-access-log",
    "--no-proxy-headers",
    "--no-server-header",
    "--preload",
    "--proxy-headers",
    "--reload",
    "--reuse-port",
    "-D",
];

/// `directory` names an application whose module is only called `main` or the like.
pub fn name(command_line: &CommandLine, directory: &Path) -> Option<String> {
    let title_words = command_line.called.split_whitespace();
    let words = Vec::from_iter(
        title_words
            .chain(command_line.arguments.iter().map(String::as_str))
            .filter(|it| !it.is_empty()),
    );
    let module = match command_line::program(command_line)?.as_str() {
        "gunicorn" if command_line.called.starts_with("gunicorn: ") => {
            module_in(words.last()?.strip_prefix('[')?.strip_suffix(']')?)
        }
        "gunicorn" | "uvicorn" | "hypercorn" | "daphne" => served_module(&words),
        "celery" => celery_module(&words),
        _ => None,
    }?;
    let directory_name = directory.file_name().and_then(|it| it.to_str());
    let mut candidates = module.split('.').chain(directory_name);
    Some(
        candidates
            .find(|it| !GENERIC.contains(it))
            .unwrap_or(module)
            .into(),
    )
}

/// Finds `module:variable`. The value of an option can look the same and be a secret, so it is skipped.
fn served_module<'a>(words: &[&'a str]) -> Option<&'a str> {
    let takes_value = |word: &str| {
        word.starts_with('-')
            && !word.contains('=')
            && !FLAGS.contains(&word)
            && !is_short_with_value(word)
    };
    let mut positional = words
        .windows(2)
        .filter(|it| !takes_value(it[0]))
        .map(|it| it[1]);
    positional
        .find_map(|it| module_in(it).filter(|module| it.contains(':') || module.ends_with(".wsgi")))
}

/// True for `-w4`.
fn is_short_with_value(word: &str) -> bool {
    !word.starts_with("--") && word.len() > 2
}

/// A title has the same options, in parentheses.
fn celery_module<'a>(words: &[&'a str]) -> Option<&'a str> {
    let mut words = words.iter().map(|it| it.trim_matches(['(', ')']));
    loop {
        match words.next()? {
            "-A" | "--app" => return module_in(words.next()?),
            word if word.starts_with("--app=") => return module_in(&word["--app=".len()..]),
            _ => {}
        }
    }
}

/// Returns the module in `module`, `module:variable` or `module:function(arguments)`.
fn module_in(text: &str) -> Option<&str> {
    let is_identifier = |it: &str| {
        it.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && it.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    let (module, variable) = text.split_once(':').unwrap_or((text, "application"));
    let parts = module
        .split('.')
        .chain(variable.split('(').next()?.split('.'));
    parts.into_iter().all(is_identifier).then_some(module)
}

#[test]
fn an_application_is_named_by_its_package_and_never_by_another_argument() {
    for (line, expected) in [
        ("python3|/v/bin/gunicorn|-w|2|web:app", Some("web")),
        (
            "python3|/v/bin/gunicorn|-b|localhost:80|--preload|shop.wsgi:application",
            Some("shop"),
        ),
        ("python3|-m|gunicorn|-w4|shop.wsgi", Some("shop")),
        (
            "python3|/v/bin/gunicorn|--statsd-host|user:secret|cart:make('secret')",
            Some("cart"),
        ),
        (
            "python3|/v/bin/gunicorn|-c|settings.py|--env|user:secret",
            None,
        ),
        ("gunicorn: worker [shop.wsgi:application]||", Some("shop")),
        (
            "python3|/v/bin/uvicorn|app.main:app|--port|80",
            Some("checkout"),
        ),
        (
            "python3|/v/bin/celery|-b|amqp:secret|-A|mail.celery|worker",
            Some("mail"),
        ),
        ("python3|-m|celery|--app=mail:app|worker", Some("mail")),
        (
            "[celeryd: celery@host:MainProcess] -active- (-A mail worker -c 2)",
            Some("mail"),
        ),
        ("python3|report.py|user:secret", None),
    ] {
        let mut words = line.split('|').map(String::from);
        let command_line = CommandLine {
            executable: "python3".into(),
            path: None,
            called: words.next().unwrap(),
            arguments: words.collect(),
        };
        assert_eq!(
            name(&command_line, "/srv/checkout".as_ref()).as_deref(),
            expected,
            "{line}"
        );
    }
}
