//! Compiles the programs that the tests run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Run, binary, fixture, java_tool, project, scratch};

/// One of the workspace's libraries, which cargo builds as a dependency of the tests.
pub fn library(name: &str) -> PathBuf {
    Path::new(binary()).with_file_name("deps").join(name)
}

/// Runs `commands` in a new directory, and returns the file `output` from it.
fn built(output: &str, commands: &mut [&mut Command]) -> Vec<u8> {
    let directory = scratch();
    for command in commands {
        Run::of(command.current_dir(&directory), "").ok();
    }
    fs::read(directory.path().join(output)).unwrap()
}

pub fn assembly(name: &str, sources: &[&str]) -> Vec<u8> {
    let sources = sources.iter().map(|it| project(it));
    built(
        name,
        &mut [Command::new("mcs")
            .arg(format!("-out:{name}"))
            .args(sources)],
    )
}

/// `producer.c`, linked to that file of `shm-counters`.
pub fn c_producer(linked_to: &str) -> Vec<u8> {
    let mut compile = Command::new("cc");
    compile
        .args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-I"])
        .arg(project("crates/shm-counters/include"));
    compile.args([project("tests/programs/producer.c"), library(linked_to)]);
    built("a.out", &mut [compile.args(["-lpthread", "-ldl", "-lm"])])
}

/// A jar that any JDK from 8 can run.
fn jar(main_class: &str, sources: &[PathBuf]) -> Vec<u8> {
    built(
        "a.jar",
        &mut [
            Command::new("mkdir").arg("classes"),
            Command::new(java_tool("javac"))
                .args(["-source", "8", "-target", "8", "-d", "classes"])
                .args(sources),
            Command::new(java_tool("jar")).args(["cfe", "a.jar", main_class, "-C", "classes", "."]),
        ],
    )
}

pub static JAR: LazyLock<Vec<u8>> = LazyLock::new(|| {
    jar(
        "Driver",
        &[
            project("tests/programs/Driver.java"),
            fixture("hotspot/Probe.java"),
        ],
    )
});

pub static TRUTH: LazyLock<Vec<u8>> =
    LazyLock::new(|| jar("Truth", &[project("tests/programs/Truth.java")]));

pub static INCIDENT: LazyLock<Vec<u8>> =
    LazyLock::new(|| jar("Incident", &[project("tests/programs/Incident.java")]));

pub static DOTNET: LazyLock<Vec<u8>> =
    LazyLock::new(|| super::dotnet::compile(&project("tests/programs/Runtime.cs"), 8, None));

pub static SHOP: LazyLock<Vec<u8>> =
    LazyLock::new(|| assembly("Shop.exe", &["tests/programs/Shop.cs"]));

pub static C_PRODUCER: LazyLock<Vec<u8>> = LazyLock::new(|| c_producer("libshm_counters.a"));
