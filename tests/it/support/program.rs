//! Real runtimes, driven a line at a time.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::build::{DOTNET, INCIDENT, JAR, SHOP};
use super::dotnet::{SETTINGS, dotnet_root};
use super::{eventually, fixture, scratch};

/// From `JAVA_HOME` if it is set, so that the live tests can run on any JDK.
pub fn java_tool(name: &str) -> PathBuf {
    let home = std::env::var_os("JAVA_HOME");
    home.map_or(name.into(), |home| Path::new(&home).join("bin").join(name))
}

/// A command line under construction. Every one holds a secret that must not get out.
pub struct Launch {
    words: Vec<String>,
    directory: TempDir,
    is_contained: bool,
}

impl Launch {
    /// Its `process_name` is `name`.
    pub fn jvm(name: &str, options: &str) -> Self {
        let line = format!(
            "{} -Xms32m -Xmx128m -Dpassword=EXAMPLE-1 {options} -jar {name}-1.2.3.jar EXAMPLE-2",
            java_tool("java").display()
        );
        Self::new(&line).with_file(&format!("{name}-1.2.3.jar"), &JAR)
    }

    /// See `Incident.java`. Its `process_name` is `name`.
    pub fn incident(name: &str, options: &str) -> Self {
        Self::incident_on(&java_tool("java"), name, options)
    }

    pub fn incident_on(java: &Path, name: &str, options: &str) -> Self {
        let line = format!(
            "{} -Xmx64m -XX:+UseSerialGC -Dpassword=EXAMPLE-1 {options} -jar {name}.jar",
            java.display()
        );
        Self::new(&line).with_file(&format!("{name}.jar"), &INCIDENT)
    }

    /// Its `process_name` is `name`. `variables` are like `DOTNET_gcServer=1`.
    pub fn dotnet(release: u32, name: &str, variables: &str) -> Self {
        let line = format!(
            "env {variables} {} {name}.dll EXAMPLE-2",
            dotnet_root(release).join("dotnet").display()
        );
        let launch = Self::new(&line).with_file(&format!("{name}.dll"), &DOTNET);
        launch.with_file(&format!("{name}.runtimeconfig.json"), SETTINGS.as_bytes())
    }

    pub fn mono(name: &str) -> Self {
        Self::new(&format!("mono --debug {name}.exe EXAMPLE-2"))
            .with_file(&format!("{name}.exe"), &SHOP)
    }

    /// See `writer.py`.
    pub fn writer() -> Self {
        Self::new("/usr/bin/python3 writer.py")
            .with_file("writer.py", include_bytes!("../../programs/writer.py"))
    }

    pub fn new(line: &str) -> Self {
        Self {
            words: line.split_whitespace().map(Into::into).collect(),
            directory: scratch(),
            is_contained: false,
        }
    }

    /// Puts a file in its working directory.
    pub fn with_file(self, name: &str, content: &[u8]) -> Self {
        let path = self.directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Runs it through a command such as `env` or `setpriv`.
    pub fn through(mut self, words: &[&str]) -> Self {
        self.words
            .splice(..0, words.iter().map(|&word| word.into()));
        self
    }

    pub fn with_user(self, uid: u32) -> Self {
        let id = uid.to_string();
        self.through(&["setpriv", "--reuid", &id, "--regid", &id, "--clear-groups"])
    }

    /// As pid 1 with its own `/tmp` and `/dev/shm`, after the shell command `setup`.
    pub fn contained(mut self, setup: &str) -> Self {
        let script =
            format!("mount -t tmpfs none /tmp; mount -t tmpfs none /dev/shm\n{setup}\nexec \"$@\"");
        self.is_contained = true;
        self.through(&[
            "unshare",
            "-mpf",
            "--mount-proc",
            "--kill-child",
            "sh",
            "-ec",
            &script,
            "sh",
        ])
    }

    #[track_caller]
    pub fn start(self) -> Program {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .current_dir(self.directory.path());
        command
            .env("SECRET", "EXAMPLE-3")
            .env_remove("JAVA_TOOL_OPTIONS")
            .env_remove("LD_LIBRARY_PATH");
        let mut program = Program::spawn(command);
        program.directory = Some(self.directory);
        // A JVM prints its warnings first.
        while program.read_line() != "ready" {}
        if self.is_contained {
            let children = format!("/proc/{0}/task/{0}/children", program.pid);
            program.pid = fs::read_to_string(children)
                .unwrap()
                .trim()
                .parse()
                .unwrap();
        }
        program
    }
}

pub struct Program {
    child: Child,
    output: BufReader<ChildStdout>,
    /// Of the runtime itself, as the host sees it.
    pub pid: u32,
    directory: Option<TempDir>,
}

impl Program {
    pub fn spawn(mut command: Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.expect("scripts/install-test-tools installs the runtimes");
        Self {
            output: BufReader::new(child.stdout.take().unwrap()),
            pid: child.id(),
            child,
            directory: None,
        }
    }

    pub fn directory(&self) -> &Path {
        self.directory.as_ref().unwrap().path()
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    #[track_caller]
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        let length = self.output.read_line(&mut line).unwrap();
        assert!(
            length > 0,
            "the program has ended; scripts/test installs its tools and runs as root"
        );
        line.trim_end().into()
    }

    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        self.tell(line);
        self.read_line()
    }

    /// Has the writer map a copy of a HotSpot capture, and returns the copy's path.
    pub fn map_capture(&mut self, capture: &str) -> PathBuf {
        let directory = self.directory().join("hsperfdata_app");
        fs::create_dir_all(&directory).unwrap();
        self.ask(&format!(
            "map {} {}/",
            fixture(capture).display(),
            directory.display()
        ));
        directory.join(self.pid.to_string())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid as i32).unwrap(), signal).unwrap();
    }

    /// Returns once every thread has stopped.
    pub fn freeze(&self) {
        freeze(self.pid);
    }

    /// Ends its input, and expects it to exit well.
    #[track_caller]
    pub fn finish(&mut self) {
        self.signal(Signal::CONT);
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // A frozen one must run again to see its input end. It then removes its own region.
        if let Ok(None) = self.child.try_wait() {
            let pid = Pid::from_raw(self.pid as i32).unwrap();
            let _ = kill_process(pid, Signal::CONT);
            drop(self.child.stdin.take());
            wait_or_kill(&mut self.child);
        }
    }
}

/// A program can hang while it ends, as Celery does on an early signal. That must not hang the tests.
pub(super) fn wait_or_kill(child: &mut Child) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    drop(child.kill());
    drop(child.wait());
}

/// Returns once every thread of the process has stopped.
pub(super) fn freeze(pid: u32) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::STOP).unwrap();
    let is_stopped = |task: std::io::Result<fs::DirEntry>| {
        let stat = fs::read_to_string(task.unwrap().path().join("stat"));
        stat.is_err() || stat.is_ok_and(|stat| stat.contains(") T "))
    };
    let tasks = || fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    eventually("it has stopped", || tasks().all(is_stopped).then_some(()));
}

/// A server that is killed when the test ends.
pub struct Background(Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(
            command
                .spawn()
                .expect("scripts/install-test-tools installs the servers"),
        )
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn terminate(mut self) {
        self.signal(Signal::TERM);
        wait_or_kill(&mut self.0);
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}
