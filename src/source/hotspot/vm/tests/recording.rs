//! Makes the captures in `tests/fixtures/jvm-captures`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use flate2::write::GzEncoder;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::super::capture::{readers, walk_everything};
use super::super::tables::LIBRARY;
use crate::process_memory::{Address, AddressSpace, Fault, Library, MemoryView, ProcessMemory};
use crate::procfs::{Procfs, Program};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture(name: &str) -> PathBuf {
    project("tests/fixtures/jvm-captures").join(name)
}

/// Keeps each word that is read, and when it was first read.
struct Recorder(ProcessMemory, Mutex<HashMap<u64, (usize, u64)>>);

impl AddressSpace for Recorder {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        self.0.read(address, buffer)?;
        let mut words = self.1.lock();
        for (address, &word) in (address.0..).step_by(8).zip(buffer.as_chunks().0) {
            let order = words.len();
            words
                .entry(address)
                .or_insert((order, u64::from_le_bytes(word)));
        }
        Ok(())
    }

    fn library_base(&self, file_name: &str) -> Result<Address, Fault> {
        self.0.library_base(file_name)
    }

    fn private_symbols(&self, _: &str, names: &[&str]) -> Vec<Option<u64>> {
        vec![None; names.len()]
    }

    fn read_ahead(&self) -> usize {
        8
    }
}

fn record(pid: u32) -> Vec<u8> {
    let process = Procfs::default().open(pid).unwrap();
    let (stat, credentials) = (process.stat().unwrap(), process.credentials().unwrap());
    let memory = ProcessMemory::open(&Arc::new(Program::new(process, stat)), credentials).unwrap();
    let space = Arc::new(Recorder(memory, Mutex::default()));
    let view = MemoryView::new(&*space, 10_000);
    let library = Library::find(&view, LIBRARY).unwrap();
    for (instances, length) in super::untabled_structures(&*space) {
        instances
            .iter()
            .for_each(|&it| drop(view.bytes(it, length as usize)));
    }
    assert!(walk_everything(&*space, &mut readers(&space)) > 3);

    // The search of the static variables comes across pieces of text, such as paths. They are left out, and
    // so are the zeros, but look through new captures for any that remain.
    let words = space.1.lock();
    let is_text =
        |value: u64| value >> 56 != 0 && value.to_le_bytes().iter().all(u8::is_ascii_graphic);
    let is_noise = |address: u64, value: u64| {
        library.zeroed_statics.contains(&Address(address))
            && (is_text(value) || value == 0 && !address.is_multiple_of(4096))
    };
    let mut kept = Vec::from_iter(
        words
            .iter()
            .filter(|it| !is_noise(*it.0, it.1.1))
            .map(|(&address, &(order, value))| (order, address, value)),
    );
    kept.sort_unstable();
    let mut numbers = vec![library.range.start.0];
    for run in kept.chunk_by(|a, b| a.1 + 8 == b.1) {
        if matches!(*run, [(_, _, value)] if is_text(value) && value as u8 == b'/') {
            continue;
        }
        numbers.extend(
            [run[0].1, run.len() as u64]
                .into_iter()
                .chain(run.iter().map(|it| it.2)),
        );
    }
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::best());
    numbers
        .iter()
        .for_each(|it| gzip.write_all(&it.to_le_bytes()).unwrap());
    gzip.finish().unwrap()
}

#[test]
#[ignore = "rewrites the captures, and needs scripts/install-runtimes"]
fn rewrite_captures() {
    let classes = tempfile::tempdir().unwrap();
    let mut javac = Command::new("javac");
    javac
        .args(["--release", "8", "-d"])
        .arg(classes.path())
        .arg(project("tests/programs/Truth.java"));
    assert!(javac.status().unwrap().success());
    for (name, java, options) in [
        (
            "jdk8-parallel",
            project("target/tools/jdk-8/bin/java"),
            "-XX:+UseParallelGC",
        ),
        ("jdk17-g1", "java".into(), "-XX:+UseG1GC"),
        (
            "jdk25-zgc",
            project("target/tools/jdk-25/bin/java"),
            "-XX:+UseZGC -XX:+UseCompactObjectHeaders",
        ),
    ] {
        let mut command = Command::new(java);
        // The performance counters hold paths, so only the JDK in the usual place has them.
        let counters = if name == "jdk17-g1" {
            "-XX:+PerfDisableSharedMem"
        } else {
            "-XX:-UsePerfData"
        };
        command
            .args(["-Xms256m", "-Xmx256m", "-Xbatch", counters])
            .env_remove("LD_LIBRARY_PATH");
        command
            .args(options.split(' '))
            .arg("Truth")
            .current_dir(&classes);
        let mut jvm = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut answers, input) = (
            BufReader::new(jvm.stdout.take().unwrap()).lines(),
            jvm.stdin.take().unwrap(),
        );
        answers.next();
        let mut ask = |command| {
            writeln!(&input, "{command}").unwrap();
            answers.next().unwrap().unwrap()
        };
        for command in ["monitors", "locks", "mixed", "add 4000000", "gc"] {
            ask(command);
        }
        let (fields, before) = (ask("fields"), ask("print"));
        let signal = |signal| kill_process(Pid::from_child(&jvm), signal).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(1));
        signal(Signal::STOP);
        std::fs::write(fixture(&format!("{name}.gz")), record(jvm.id())).unwrap();
        signal(Signal::CONT);
        let after = ask("print");
        let series = before
            .split_terminator('\t')
            .zip(after.split_terminator('\t'));
        let series = series
            .map(|(before, after)| format!("{before} {}\n", after.rsplit(' ').next().unwrap()));
        let fields = fields
            .split_terminator('\t')
            .filter_map(|it| it.split_once(' '));
        let fields =
            fields.map(|(path, value)| format!("field{{path=\"{path}\"}} {value} {value}\n"));
        std::fs::write(
            fixture(&format!("{name}.mxbeans.txt")),
            String::from_iter(series.chain(fields)),
        )
        .unwrap();
        drop(input);
        jvm.wait().unwrap();
    }
}
