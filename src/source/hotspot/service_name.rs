//! Finds the name that an operator would give a JVM: one that they gave already, or else that of the
//! application behind a launcher.

use std::path::Path;

use super::command_line::{archive_name, class_name, program_of_arguments, split_at_program};
use super::manifest::{self, Manifest};
use super::options::Options;
use crate::source::{RuntimeProcess, SERVICE_VARIABLE};

/// Names of jars that say nothing about their application.
const GENERIC_JARS: [&str; 8] = [
    "app",
    "application",
    "main",
    "quarkus-run",
    "root",
    "run",
    "server",
    "service",
];
/// The packages of main classes that only start an application.
const LAUNCHERS: [&str; 2] = [SPRING_BOOT, "io.quarkus."];
const SPRING_BOOT: &str = "org.springframework.boot.loader.";

pub fn find(process: &RuntimeProcess<'_>) -> Option<String> {
    let options = Options::of(process);
    let is_given = |it: &&str| !it.is_empty();
    let property = |name| options.property(name).filter(is_given);
    // As for OpenTelemetry's agent, its property overrides its variable.
    let given = property("otel.service.name")
        .or_else(|| process.environment.get(SERVICE_VARIABLE).filter(is_given))
        .or_else(|| property("spring.application.name"));
    let directory = |name| Some(process.root.working_directory().join(property(name)?));
    given
        .map(Into::into)
        .or_else(|| last_name(&directory("catalina.base")?, &[]))
        .or_else(|| {
            last_name(
                &directory("jboss.server.base.dir").or_else(|| directory("jboss.home.dir"))?,
                &["standalone"],
            )
        })
        .or_else(|| application(process, &options))
}

/// The last part of a path that is none of `skipped`.
fn last_name(path: &Path, skipped: &[&str]) -> Option<String> {
    // A script often gives its own directory and then `..`.
    let mut names = Vec::new();
    for name in path.iter().skip(1).filter_map(|it| it.to_str()) {
        match name {
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names
        .into_iter()
        .rfind(|it| !skipped.contains(it))
        .map(Into::into)
}

fn application(process: &RuntimeProcess<'_>, options: &Options) -> Option<String> {
    let program = program_of_arguments(&options.arguments)?;
    let (launcher_options, rest) = split_at_program(&options.arguments);
    if program.starts_with(SPRING_BOOT) {
        let is_class_path =
            |it: &&[String]| matches!(&*it[0], "-cp" | "-classpath" | "--class-path");
        let class_path = launcher_options
            .windows(2)
            .rfind(is_class_path)
            .map_or(".", |it| &it[1]);
        let first = Path::new(class_path.split(':').next()?);
        let unpacked = process.root.read_text(&first.join(manifest::PATH));
        return name_in(
            &unpacked
                .map(|it| Manifest::parse(&it.0))
                .or_else(|| Manifest::of_jar(process.root, first))?,
        );
    }
    let is_jar = launcher_options.iter().any(|it| it == "-jar");
    let jar = Path::new(
        rest.first()
            .filter(|_| is_jar && GENERIC_JARS.contains(&&*program.to_lowercase()))?,
    );
    let of_quarkus = || {
        let directory = process
            .root
            .working_directory()
            .join(jar.parent()?)
            .join("app");
        let entries = process.root.directory.entries(&directory).ok()?;
        let jars = entries
            .take(64)
            .filter_map(|it| it.ok()?.0.into_string().ok());
        archive_name(&jars.filter(|it| it.ends_with(".jar")).min()?)
    };
    let name = (program == "quarkus-run").then(of_quarkus).flatten();
    name.or_else(|| name_in(&Manifest::of_jar(process.root, jar)?))
}

fn name_in(manifest: &Manifest) -> Option<String> {
    let is_own = |class: &&str| !LAUNCHERS.iter().any(|it| class.starts_with(it));
    let title = || manifest.get("Implementation-Title").map(Into::into);
    let main_class = || class_name(manifest.get("Main-Class").filter(is_own)?);
    manifest
        .get("Start-Class")
        .and_then(class_name)
        .or_else(title)
        .or_else(main_class)
}
