//! How a process was started. All of it may be secret, so nothing here can be printed.

use std::path::PathBuf;

use super::Process;

/// Each argument takes at least 24 bytes here, and only one in the process.
const MAX_ARGUMENTS: usize = 20_000;

pub struct CommandLine {
    /// The file name of the program that runs.
    pub executable: String,
    /// Where it is, unless that is hidden from us.
    pub path: Option<PathBuf>,
    /// `argv[0]`, or the title that the program has put there.
    pub called: String,
    /// Without the program's own name.
    pub arguments: Vec<String>,
}

impl CommandLine {
    pub(super) fn parse(line: &str, executable: String, path: Option<PathBuf>) -> Self {
        let mut words = line.split_terminator('\0').map(String::from);
        Self {
            executable,
            path,
            called: words.next().unwrap_or_default(),
            arguments: words.take(MAX_ARGUMENTS).collect(),
        }
    }
}

pub struct Environment(pub(super) String);

impl Environment {
    /// Each is `NAME=value`.
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.0.split('\0').filter(|it| it.contains('='))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.entries()
            .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    /// A program that sets a long title takes the memory of its variables for it, and blanks the rest.
    pub fn is_overwritten(&self) -> bool {
        self.0.ends_with("\0\0") || (!self.0.is_empty() && self.entries().next().is_none())
    }
}

impl Process {
    /// `command` is the name from `stat`, used where the executable is hidden from us.
    pub fn command_line(&self, command: &str) -> CommandLine {
        // Not `argv[0]`: programs overwrite it with titles, and put arguments in those.
        let path = self.path_in_link("exe").ok();
        let executable = path.as_ref().and_then(|path| path.file_name()?.to_str());
        let line = self.read_text("cmdline").unwrap_or_default();
        CommandLine::parse(&line, executable.unwrap_or(command).to_owned(), path)
    }

    /// The file name in `argv[0]`. It may hold arguments, so it is only for comparing.
    pub fn called(&self) -> Option<String> {
        let line = self.read_text("cmdline").ok()?;
        Some(line.split('\0').next()?.rsplit('/').next()?.to_owned())
    }

    /// The variables that the process was started with. They are empty if they are closed to us.
    pub fn environment(&self) -> Environment {
        Environment(self.read_text("environ").unwrap_or_default())
    }
}
