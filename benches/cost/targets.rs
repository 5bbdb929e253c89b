//! Small processes that each map a copy of a real JVM's region under their own pid.

use std::fs::{self, File};
use std::io::{PipeWriter, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const CAPTURE: &[u8] = include_bytes!("../../tests/fixtures/hotspot/jdk17-g1.bin");

pub struct Targets {
    children: Vec<Child>,
    /// They all read from this, and end with it.
    input: Option<PipeWriter>,
    directory: tempfile::TempDir,
}

impl Targets {
    /// Each has `threads` threads, which sleep.
    pub fn start(count: usize, threads: usize) -> Self {
        Self::start_with_busy(count, threads, 0)
    }

    /// Of the `threads` threads of each, `busy` are at work.
    pub fn start_with_busy(count: usize, threads: usize, busy: usize) -> Self {
        Self::spawn(count, |directory| {
            let mut command = super::myself();
            command
                .arg("target")
                .arg(directory)
                .args([threads, busy].map(|it| it.to_string()));
            command
        })
    }

    /// Processes that are no targets.
    pub fn bystanders(count: usize) -> Self {
        Self::spawn(count, |_| {
            let mut command = Command::new("sh");
            command.args(["-c", "echo; read -r line"]);
            command
        })
    }

    fn spawn(count: usize, command: impl Fn(&Path) -> Command) -> Self {
        let directory = tempfile::Builder::new()
            .prefix("hsperfdata_")
            .tempdir_in("/dev/shm")
            .unwrap();
        let (reader, input) = std::io::pipe().unwrap();
        let start = |_| {
            let mut command = command(directory.path());
            let mut child = command
                .stdin(reader.try_clone().unwrap())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
            child
        };
        Self {
            children: (0..count).map(start).collect(),
            input: Some(input),
            directory,
        }
    }

    /// Has each finish a young collection of 20 ms every second, in turn.
    pub fn collect(&self, duration: Duration) {
        let [count, time] =
            ["sun.gc.collector.0.invocations", "sun.gc.collector.0.time"].map(offset_of);
        let files = self.files();
        let (started, gap) = (Instant::now(), Duration::from_secs(1) / files.len() as u32);
        for (turn, file) in (0..)
            .zip(files.iter().cycle())
            .take_while(|_| started.elapsed() < duration)
        {
            std::thread::sleep((gap * turn).saturating_sub(started.elapsed()));
            add(file, count, 1);
            add(file, time, 20_000_000);
        }
    }

    /// Moves the other counters that a busy JVM moves between two scrapes.
    pub fn work(&self) {
        let offsets = [
            "java.ci.totalTime",
            "java.cls.loadedClasses",
            "java.threads.live",
            "java.threads.started",
            "sun.ci.nmethodSize",
            "sun.ci.standardCompiles",
            "sun.cls.time",
            "sun.gc.generation.0.agetable.bytes.01",
            "sun.gc.generation.0.space.0.used",
            "sun.gc.generation.0.space.2.used",
            "sun.gc.generation.1.space.0.used",
            "sun.gc.metaspace.used",
            "sun.gc.policy.desiredSurvivorSize",
            "sun.os.hrt.ticks",
            "sun.rt.safepointSyncTime",
            "sun.rt.safepointTime",
            "sun.rt.safepoints",
        ]
        .map(offset_of);
        for file in self.files() {
            offsets.iter().for_each(|&it| add(&file, it, 8));
        }
    }

    fn files(&self) -> Vec<File> {
        let open = |path| File::options().read(true).write(true).open(path).unwrap();
        let entries = self.directory.path().read_dir().unwrap();
        entries.map(|it| open(it.unwrap().path())).collect()
    }
}

fn add(file: &File, offset: u64, amount: i64) {
    let mut cell = [0; 8];
    file.read_exact_at(&mut cell, offset).unwrap();
    let sum = i64::from_le_bytes(cell) + amount;
    file.write_all_at(&sum.to_le_bytes(), offset).unwrap();
}

/// A value follows its name and the name's NUL, at the next multiple of 8.
fn offset_of(name: &str) -> u64 {
    let name = format!("{name}\0");
    let start = CAPTURE
        .windows(name.len())
        .position(|it| it == name.as_bytes());
    (start.unwrap() + name.len()).next_multiple_of(8) as u64
}

impl Drop for Targets {
    fn drop(&mut self) {
        self.input = None;
        for child in &mut self.children {
            drop(child.wait());
        }
    }
}

/// Runs until its standard input is closed.
pub fn play(directory: &Path, threads: usize, busy: usize) {
    // The first never rests, and any other works in bursts that are shorter than a tick.
    let work = |number| loop {
        let started = Instant::now();
        while started.elapsed() < Duration::from_millis(1) {}
        if number > 0 {
            std::thread::sleep(Duration::from_millis(6));
        }
    };
    (0..busy).for_each(|number| drop(std::thread::spawn(move || work(number))));
    (1 + busy..threads).for_each(|_| drop(std::thread::spawn(std::thread::park)));
    let path = directory.join(std::process::id().to_string());
    fs::write(&path, CAPTURE).unwrap();
    let file = File::options().read(true).write(true).open(path).unwrap();
    let _mapping = memmap2::MmapRaw::map_raw(&file).unwrap();
    println!();
    std::io::stdin().lines().for_each(drop);
}
