//! Reads a serial port, a pseudo-terminal or a growing file. Nothing is ever written to it.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{ControlModes, InputModes, OptionalActions, tcgetattr, tcsetattr};

use super::settings::Settings;
use crate::model::{Problem, Reason};
use crate::os::FileId;
use crate::os::clock::unix_seconds;

/// The longest that a read waits.
const TIMEOUT: Duration = Duration::from_millis(250);
/// How many of the last bytes read are compared with the file, to detect truncation.
const TAIL: usize = 256;
/// How long a log whose path is gone may be silent before that is an error.
const GRACE: Duration = Duration::from_secs(5);

pub enum Port {
    Terminal(File),
    Log(Log),
}

pub struct Log {
    file: File,
    offset: u64,
    /// The bytes before `offset`.
    tail: Vec<u8>,
    /// The file's length when it was opened. Text before this offset has no known time.
    backlog: u64,
    last_text: Instant,
}

pub enum ReadOutcome {
    /// The number of bytes read, and the Unix time of their arrival unless the log held them
    /// already.
    Bytes(usize, Option<f64>),
    Nothing,
    /// The log has been rotated, and what follows does not continue what came before.
    NewFile,
}

impl Port {
    pub fn open(settings: &Settings) -> io::Result<Self> {
        check(&settings.path)?;
        let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(&settings.path, flags, Mode::empty())?);
        let metadata = file.metadata()?;
        if metadata.is_file() {
            return Ok(Self::Log(Log {
                file,
                offset: 0,
                tail: Vec::new(),
                backlog: metadata.len(),
                last_text: Instant::now(),
            }));
        }
        let mut modes = tcgetattr(&file)?;
        modes.make_raw();
        modes.set_speed(settings.baud.0)?;
        // Flow control would move RTS or send bytes, and hanging up on close would drop DTR. Those
        // lines reset the board.
        modes.control_modes -= ControlModes::HUPCL | ControlModes::CRTSCTS | ControlModes::CSTOPB;
        modes.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
        modes.input_modes -= InputModes::IXOFF | InputModes::IXANY;
        tcsetattr(&file, OptionalActions::Now, &modes)?;
        Ok(Self::Terminal(file))
    }

    /// Reads what has arrived. After an error a terminal must be opened again, but a log can be
    /// retried and continues where it was.
    pub fn read(&mut self, settings: &Settings, buffer: &mut [u8]) -> io::Result<ReadOutcome> {
        let log = match self {
            Self::Terminal(file) => return read_terminal(file, &settings.path, buffer),
            Self::Log(log) => log,
        };
        // The path is checked before the read, so that a rotated file is read to its end.
        let named = settings.path.metadata();
        let is_intact = log.is_continued_by(&log.file);
        if is_intact && let Some(outcome) = log.read(buffer)? {
            return Ok(outcome);
        }
        let is_own = |it: &Metadata| {
            log.file
                .metadata()
                .is_ok_and(|own| FileId::from(&own) == FileId::from(it))
        };
        match named {
            Err(error) if log.last_text.elapsed() > GRACE => return Err(error),
            Err(_) => return Ok(ReadOutcome::Nothing),
            // Until the new file has text, the writer may still be writing to the old one.
            Ok(it) if is_intact && (is_own(&it) || (it.is_file() && it.len() == 0)) => {
                return Ok(ReadOutcome::Nothing);
            }
            Ok(_) => {}
        }
        match Self::open(settings)? {
            // The new file is a longer copy of the old one, as rsync leaves.
            Self::Log(new) if is_intact && log.is_continued_by(&new.file) => {
                log.file = new.file;
                return self.read(settings, buffer);
            }
            Self::Log(new) => *log = Log { backlog: 0, ..new },
            terminal => *self = terminal,
        }
        Ok(ReadOutcome::NewFile)
    }

    /// Waits briefly for more text. Call it after `ReadOutcome::Nothing`.
    pub fn wait(&self) {
        match self {
            Self::Terminal(file) => drop(poll(
                &mut [PollFd::new(file, PollFlags::IN)],
                Timespec::try_from(TIMEOUT).ok().as_ref(),
            )),
            Self::Log(_) => std::thread::sleep(TIMEOUT),
        }
    }
}

impl Log {
    fn is_continued_by(&self, file: &File) -> bool {
        let mut found = vec![0; self.tail.len()];
        file.read_exact_at(&mut found, self.offset - self.tail.len() as u64)
            .is_ok()
            && found == self.tail
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<ReadOutcome>> {
        let old = usize::try_from(self.backlog.saturating_sub(self.offset)).unwrap_or(usize::MAX);
        let most = if old > 0 {
            old.min(buffer.len())
        } else {
            buffer.len()
        };
        let length @ 1.. = self.file.read_at(&mut buffer[..most], self.offset)? else {
            return Ok(None);
        };
        (self.offset, self.last_text) = (self.offset + length as u64, Instant::now());
        self.tail
            .extend(&buffer[length.saturating_sub(TAIL)..length]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        Ok(Some(ReadOutcome::Bytes(
            length,
            (old == 0).then(unix_seconds),
        )))
    }
}

fn read_terminal(file: &mut File, path: &Path, buffer: &mut [u8]) -> io::Result<ReadOutcome> {
    match file.read(buffer) {
        Ok(0) => Err(io::Error::other("it has hung up")),
        Ok(length) => Ok(ReadOutcome::Bytes(length, Some(unix_seconds()))),
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
            ) =>
        {
            let is_same = FileId::from(&path.metadata()?) == FileId::from(&file.metadata()?);
            is_same
                .then_some(ReadOutcome::Nothing)
                .ok_or_else(|| io::Error::other("it is another device now"))
        }
        Err(error) => Err(error),
    }
}

/// Checks that the path could be opened. It does not open it, since opening a port can reset its
/// board.
pub fn check(path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    // Major 1 holds `/dev/zero` and the like, which never end.
    let is_terminal =
        metadata.file_type().is_char_device() && rustix::fs::major(metadata.rdev()) > 1;
    if !metadata.is_file() && !is_terminal {
        return Err(rustix::io::Errno::NOTTY.into());
    }
    Ok(rustix::fs::accessat(
        rustix::fs::CWD,
        path,
        rustix::fs::Access::READ_OK,
        rustix::fs::AtFlags::EACCESS,
    )?)
}

pub fn explain(path: &Path, error: &io::Error) -> Problem {
    let path = path.display();
    if error.raw_os_error() == Some(libc::ENOTTY) {
        let cause = format!("{path} is neither a terminal nor a regular file");
        return Problem::new(
            Reason::NotRegularFile,
            cause,
            "name a serial port, a pseudo-terminal or a log file",
        );
    }
    let (reason, remedy) = match error.kind() {
        io::ErrorKind::PermissionDenied => (
            Reason::PermissionDenied,
            "add the exporter's user to the port's group, often dialout, and let its sandbox see the device",
        ),
        io::ErrorKind::InvalidInput => (Reason::ReadFailed, "choose a baud rate that the port has"),
        _ => (
            Reason::Disconnected,
            "plug the device in, or check the path; it is picked up by itself",
        ),
    };
    Problem::new(reason, format!("cannot read {path}: {error}"), remedy)
}
