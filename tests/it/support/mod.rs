mod bindfs;
mod browser;
pub mod build;
mod cgroup;
mod daemon;
pub mod dotnet;
mod isolation;
mod large_inputs;
mod mxbeans;
mod pki;
mod program;
mod receiver;
mod scrape;
pub mod servers;
pub mod source_tree;
mod truth;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use bindfs::Bindfs;
pub use browser::Browser;
pub use cgroup::Cgroup;
pub use daemon::{Daemon, OPENMETRICS, Reply, get};
pub use isolation::{Herd, alone};
pub use large_inputs::{LargeInput, announce_change};
pub use mxbeans::assert_agrees_with_mxbeans;
pub use pki::Pki;
pub use program::{Background, Launch, Program, java_tool};
pub use receiver::{Point, Receiver, Request, Resource, number};
pub use scrape::{Sample, Scrape};
pub use servers::WebServer;
pub use truth::{
    Expect, compare_with_mxbeans, field_tables, java_of, parse_fields, usual_expectation,
};

/// The one that cargo built for the tests, unless `SHM_EXPORTER_UNDER_TEST` names another.
pub fn binary() -> &'static str {
    static CHOSEN: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("SHM_EXPORTER_UNDER_TEST").ok());
    CHOSEN
        .as_deref()
        .unwrap_or(env!("CARGO_BIN_EXE_shm_exporter"))
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture(path: &str) -> PathBuf {
    project("tests/fixtures").join(path)
}

/// The captures of one format.
pub fn captures(format: &str) -> Vec<PathBuf> {
    let files = fixture(format)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut captures: Vec<_> = files
        .filter(|path| path.extension().unwrap() == "bin")
        .collect();
    captures.sort();
    assert!(!captures.is_empty());
    captures
}

pub fn read_json(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// A program that `scripts/install-test-tools` installs, or else one on the path.
pub fn tool(name: &str) -> Command {
    let installed = project("target/tools/bin").join(name);
    Command::new(if installed.exists() {
        installed
    } else {
        name.into()
    })
}

/// A directory that other users can enter, and that a private `/tmp` does not hide.
pub fn scratch() -> tempfile::TempDir {
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    tempfile::Builder::new()
        .permissions(mode)
        .tempdir_in("/var/tmp")
        .unwrap()
}

/// For a server that cannot be asked to choose its port.
pub fn free_address() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().to_string()
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command, input: &str) -> Self {
        let piped = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = piped
            .spawn()
            .expect("scripts/install-test-tools installs the tools");
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();
        let output = child.wait_with_output().unwrap();
        Self {
            status: output.status.code().expect("a signal ended it"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout
    }
}

/// Runs the exporter with `words`, and then `paths`, as its arguments.
#[track_caller]
pub fn exporter(words: &str, paths: &[&dyn AsRef<OsStr>]) -> Run {
    Run::of(
        Command::new(binary())
            .args(words.split_whitespace())
            .args(paths),
        "",
    )
}

pub fn dump(path: &Path) -> Scrape {
    Scrape::parse("text", &exporter("dump", &[&path]).ok())
}

/// Polls for something that must happen. The limit is generous: these are no timing tests.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
