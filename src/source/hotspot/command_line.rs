//! Finds a JVM's options and the name of its program in its command line.

use std::path::Path;

/// Launcher options whose value is the next argument.
const OPTIONS_WITH_VALUE: &[&str] = &[
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-exports",
    "--add-opens",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
    "--source",
];
const LONG_OPTIONS_WITHOUT_VALUE: &[&str] = &["--enable-preview", "--show-version"];
const SOURCE_LAUNCHER: &str = "jdk.compiler/com.sun.tools.javac.launcher.";

/// Splits the arguments of `java` into its own options and the program with its arguments.
pub fn split_at_program(arguments: &[String]) -> (&[String], &[String]) {
    let mut index = 0;
    while let Some(option) = arguments.get(index)
        && option.starts_with(['-', '@'])
        && !option.starts_with("--module=")
    {
        index += 1 + usize::from(OPTIONS_WITH_VALUE.contains(&option.as_str()));
    }
    arguments.split_at(index.min(arguments.len()))
}

/// Splits a line of options as the JVM does: at spaces, but not inside quotes.
pub fn split_quoted(line: &str) -> Vec<String> {
    split_line(line, false).0
}

/// Splits a file of options. Returns `None` if a quote goes on past its line, which is rare and has
/// rules of its own.
pub fn split_file(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for (line, is_in_quote) in text.lines().map(|it| split_line(it, true)) {
        words.extend((!is_in_quote).then_some(line)?);
    }
    Some(words)
}

/// Also returns whether the line ends inside a quote.
fn split_line(line: &str, has_comments: bool) -> (Vec<String>, bool) {
    let (mut words, mut quote) = (vec![String::new()], None);
    for c in line.chars() {
        match quote {
            Some(opening) if c == opening => quote = None,
            None if matches!(c, '"' | '\'') => quote = Some(c),
            None if c.is_whitespace() => words.push(String::new()),
            None if c == '#' && has_comments && words.last().is_some_and(String::is_empty) => break,
            _ => words.last_mut().into_iter().for_each(|word| word.push(c)),
        }
    }
    words.retain(|word| !word.is_empty());
    (words, quote.is_some())
}

/// Returns the program that the arguments of `java` name.
pub fn program_of_arguments(arguments: &[String]) -> Option<String> {
    let (options, rest) = split_at_program(arguments);
    // After an `@file` or an unknown option, the next word may be a secret and not the program.
    let is_opaque = |option: &str| {
        let is_known = OPTIONS_WITH_VALUE.contains(&option)
            || LONG_OPTIONS_WITHOUT_VALUE.contains(&option)
            || option == "--module";
        option.starts_with('@') || (option.starts_with("--") && !option.contains('=') && !is_known)
    };
    if options.iter().any(|option| is_opaque(option)) {
        return None;
    }
    let main = rest.first()?.trim_start_matches("--module=");
    if options.iter().any(|option| option == "-jar") {
        archive_name(main)
    } else if options
        .iter()
        .any(|it| it == "--source" || it.starts_with("--source="))
    {
        // The file is a script, which may have any name.
        Some(Path::new(main).file_stem()?.to_str()?.into())
    } else {
        source_name(main).or_else(|| class_name(main))
    }
}

/// Returns the program in `sun.rt.javaCommand`, where spaces join it to its arguments.
pub fn program_of_command(command: &str, class_path: Option<&str>) -> Option<String> {
    // With -jar the class path is the jar, which shows where a path with spaces ends.
    let jar = class_path.filter(|path| {
        let rest = command.strip_prefix(path).filter(|_| !path.is_empty());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    });
    let mut words = command.split(' ');
    let first = words.next()?;
    if let Some(jar) = jar {
        archive_name(jar)
    } else if strip_archive_extension(first).is_some() {
        archive_name(first)
    } else if first.starts_with(SOURCE_LAUNCHER) {
        source_name(words.next()?)
    } else {
        class_name(first)
    }
}

/// Returns the class in `Class` or `module/Class`.
pub fn class_name(main: &str) -> Option<String> {
    let module_and_class = main
        .split_once('/')
        .filter(|(module, _)| !module.is_empty());
    let class = module_and_class.map_or(main, |(_, class)| class);
    let is_legal = |c: char| c.is_alphanumeric() || matches!(c, '.' | '_' | '$');
    (!class.is_empty() && class.chars().all(is_legal)).then(|| class.to_owned())
}

fn source_name(path: &str) -> Option<String> {
    class_name(path.rsplit('/').next()?.strip_suffix(".java")?)
}

pub fn archive_name(path: &str) -> Option<String> {
    const LONGEST_FILE_NAME: usize = 255;
    let file = path
        .rsplit('/')
        .next()
        .filter(|file| file.len() <= LONGEST_FILE_NAME)?;
    let stem = strip_archive_extension(file).unwrap_or(file);
    let mut separators = stem.match_indices(['-', '_', '.']).map(|(at, _)| at);
    let version = separators.find(|&at| at > 0 && is_version(&stem[at + 1..]));
    Some(stem[..version.unwrap_or(stem.len())].to_owned()).filter(|name| !name.is_empty())
}

fn strip_archive_extension(file: &str) -> Option<&str> {
    let (stem, extension) = file.rsplit_once('.')?;
    let is_archive = |known: &str| extension.eq_ignore_ascii_case(known);
    ["jar", "war", "ear"]
        .into_iter()
        .any(is_archive)
        .then_some(stem)
}

/// True for `1.2.3-rc1`, `v2`, `2024-01-05` and `7-SNAPSHOT`, but not for `2fa` or `3-api`.
fn is_version(text: &str) -> bool {
    const QUALIFIERS: [&str; 7] = ["snapshot", "rc", "m", "alpha", "beta", "final", "release"];
    let text = text.strip_prefix('v').unwrap_or(text);
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let continues_version = |tail: &str| {
        let word = tail.split(|c: char| !c.is_ascii_alphabetic()).next();
        is_version(tail) || QUALIFIERS.contains(&&*word.unwrap_or_default().to_lowercase())
    };
    rest.len() < text.len()
        && (rest.is_empty()
            || rest.starts_with('.')
            || rest.strip_prefix(['-', '_']).is_some_and(continues_version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_gives_the_program_and_no_argument() {
        for (command, class_path, expected) in [
            (
                "kafka.Kafka server.properties",
                "a.jar:b.jar",
                Some("kafka.Kafka"),
            ),
            (
                "/opt/shop-api-1.4.2-SNAPSHOT.jar --key=x",
                "",
                Some("shop-api"),
            ),
            (
                "/my apps/pay roll_2.0.jar key",
                "/my apps/pay roll_2.0.jar",
                Some("pay roll"),
            ),
            ("/my apps/a.jar key", "", None),
            ("my-2fa-service-7.war", "", Some("my-2fa-service")),
            (
                "minecraft_server.1.20.4.jar nogui",
                "",
                Some("minecraft_server"),
            ),
            ("log4j.jar", "", Some("log4j")),
            ("shop-2024-01-05.jar", "", Some("shop")),
            ("shop-1-RC1.jar", "", Some("shop")),
            ("tier-3-api-7.jar", "", Some("tier-3-api")),
            ("Main secret.jar", ".", Some("Main")),
            ("app/com.acme.Main x", "", Some("com.acme.Main")),
            (
                "jdk.compiler/com.sun.tools.javac.launcher.Main a/Hi.java",
                "",
                Some("Hi"),
            ),
            ("--token=x", "", None),
            ("", "", None),
        ] {
            let program = program_of_command(command, Some(class_path));
            assert_eq!(program.as_deref(), expected, "{command}");
        }
    }

    #[test]
    fn the_arguments_give_the_program_or_nothing() {
        for (line, expected) in [
            ("-Xmx1g -Dkey=x -cp lib Main key", Some("Main")),
            ("--add-opens a/b=c -jar /a/shop-2.1.jar key", Some("shop")),
            ("-p mods -m app/com.acme.Main key", Some("com.acme.Main")),
            ("--module=app/com.acme.Main key", Some("com.acme.Main")),
            ("src/Hi.java key", Some("Hi")),
            ("Main -jar key", Some("Main")),
            ("@options key", None),
            ("--new-option key Main", None),
            ("-cp", None),
        ] {
            let arguments: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(
                program_of_arguments(&arguments).as_deref(),
                expected,
                "{line}"
            );
        }
    }
}
