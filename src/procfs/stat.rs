//! `/proc/<pid>/stat`. Fields are numbered as in proc(5).

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::process::{Process, is_gone, malformed};

const EXITING: u64 = 0x4;
const FORKED_WITHOUT_EXEC: u64 = 0x40;
const KERNEL_THREAD: u64 = 0x20_0000;
const SIGKILL_PENDING: u64 = 1 << (libc::SIGKILL - 1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// The first 15 bytes of the executable's name, unless the process has changed it.
    pub command: String,
    pub parent: u32,
    /// The pid of the process that began its session.
    pub session: u32,
    /// The main thread's state, as the letter that `ps` shows.
    state: u8,
    flags: u64,
    pending_signals: u64,
    page_faults: u64,
    pub threads: u64,
    cpu_ticks: u64,
    user_ticks: u64,
    start_ticks: u64,
    pub(super) virtual_bytes: u64,
    resident_pages: u64,
    /// The addresses of code and stack, which an `exec` moves. Only a tracer may see them.
    image: [u64; 3],
    has_lost_main_thread: bool,
    /// The status that its parent's `wait` will get, once it has exited. Only a tracer sees other than 0.
    pub(super) wait_status: Option<i32>,
}

impl Stat {
    pub(super) fn read(file: &File) -> io::Result<Self> {
        let mut buffer = [0; 1280];
        let length = file.read_at(&mut buffer, 0)?;
        Self::parse(&buffer[..length]).ok_or_else(|| malformed("stat"))
    }

    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        // The command may itself hold spaces and parentheses.
        let open = line.iter().position(|&byte| byte == b'(')?;
        let close = memchr::memrchr(b')', line)?;
        let rest = std::str::from_utf8(line.get(close + 1..)?).ok()?;
        let mut fields = [""; 32];
        let mut texts = rest.split_ascii_whitespace();
        for field in &mut fields[3..] {
            *field = texts.next()?;
        }
        let number = |field: usize| fields[field].parse::<u64>().ok();
        let (state, threads) = (*fields[3].as_bytes().first()?, number(20)?);
        let has_exited = matches!(state, b'Z' | b'X') && threads <= 1;
        let wait_status = has_exited.then(|| texts.nth(52 - fields.len())?.parse().ok());
        Some(Self {
            state,
            threads,
            wait_status: wait_status.flatten(),
            command: String::from_utf8_lossy(line.get(open + 1..close)?).into_owned(),
            parent: fields[4].parse().ok()?,
            // A process that is exiting has -1.
            session: fields[6].parse().unwrap_or(0),
            flags: number(9)?,
            pending_signals: number(31)?,
            page_faults: number(10)?.wrapping_add(number(12)?),
            cpu_ticks: number(14)?.checked_add(number(15)?)?,
            user_ticks: number(14)?,
            start_ticks: number(22)?,
            virtual_bytes: number(23)?,
            resident_pages: number(24)?,
            image: [number(26)?, number(27)?, number(28)?],
            has_lost_main_thread: false,
        })
    }

    /// When the process started, on the clock of [`since_boot`](crate::os::clock::since_boot).
    pub fn started(&self) -> Duration {
        ticks_to_duration(self.start_ticks)
    }

    /// The user and system time, for a process with that of its threads that have ended.
    pub fn cpu_millis(&self) -> u64 {
        ticks_to_duration(self.cpu_ticks).as_millis() as u64
    }

    pub fn user_millis(&self) -> u64 {
        ticks_to_duration(self.user_ticks).as_millis() as u64
    }

    pub fn resident_bytes(&self) -> u64 {
        self.resident_pages
            .saturating_mul(rustix::param::page_size() as u64)
    }

    /// Whether it has got a fatal signal, is exiting or is a zombie.
    pub fn is_dying(&self) -> bool {
        self.flags & EXITING != 0 || self.pending_signals & SIGKILL_PENDING != 0
    }

    /// Whether a signal or a debugger has stopped it.
    pub fn is_stopped(&self) -> bool {
        matches!(self.state, b'T' | b't')
    }

    /// Whether we lack the permission of a tracer. A process that is exiting looks the same.
    pub(super) fn is_hidden(&self) -> bool {
        self.image[2] == 0
    }

    /// The file describes only the main thread's state, and the other threads may run on.
    pub(super) fn may_outlive_main_thread(&self) -> bool {
        self.flags & EXITING != 0 && self.threads > 1
    }

    /// Whether the process runs on although its main thread has ended.
    pub fn has_lost_main_thread(&self) -> bool {
        self.has_lost_main_thread
    }

    pub fn is_kernel_thread(&self) -> bool {
        self.flags & KERNEL_THREAD != 0
    }

    /// Whether it still runs its parent's program.
    pub fn is_fork(&self) -> bool {
        self.flags & FORKED_WITHOUT_EXEC != 0
    }

    /// Returns false once the process is dying or has called `exec`, or its pid has gone to another.
    pub fn continues(&self, earlier: &Self) -> bool {
        let is_same_program = if self.is_hidden() || earlier.is_hidden() {
            // A process may rename itself, but an `exec` changes its size as well.
            self.command == earlier.command || self.virtual_bytes == earlier.virtual_bytes
        } else {
            self.image == earlier.image
        };
        is_same_program && self.start_ticks == earlier.start_ticks && !self.is_dying()
    }

    /// A process cannot map and fill a region without a page fault.
    pub fn may_have_mapped_since(&self, earlier: &Self) -> bool {
        self.page_faults != earlier.page_faults || self.has_resized_since(earlier)
    }

    pub fn has_resized_since(&self, earlier: &Self) -> bool {
        self.virtual_bytes != earlier.virtual_bytes
    }
}

fn ticks_to_duration(ticks: u64) -> Duration {
    let millis_per_tick = 1000 / rustix::param::clock_ticks_per_second().clamp(1, 1000);
    Duration::from_millis(ticks.saturating_mul(millis_per_tick))
}

impl Process {
    pub fn stat(&self) -> io::Result<Stat> {
        self.stat_from(&self.open_file("stat")?)
    }

    /// As `stat`, from the file that the caller keeps open. If the main thread has ended, a thread
    /// that still runs speaks for the process, here and for its other files from now on.
    pub(super) fn stat_from(&self, file: &File) -> io::Result<Stat> {
        // When a whole process is killed every thread is dying, so a few are enough to tell.
        const THREADS_TO_TRY: usize = 16;
        let main = Stat::read(file)?;
        if !main.may_outlive_main_thread() {
            self.live_thread.store(self.pid(), Relaxed);
            return Ok(main);
        }
        for id in self.thread_ids(THREADS_TO_TRY)? {
            let file = self.open_file(&format!("task/{id}/stat"));
            match file.and_then(|file| Stat::read(&file)) {
                Ok(thread) if !thread.is_dying() => {
                    self.live_thread.store(id, Relaxed);
                    return Ok(Stat {
                        state: thread.state,
                        flags: main.flags & !EXITING,
                        virtual_bytes: thread.virtual_bytes,
                        resident_pages: thread.resident_pages,
                        image: thread.image,
                        has_lost_main_thread: true,
                        ..main
                    });
                }
                Err(error) if !is_gone(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(main)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "812 (a) R (b) S 7 812 7 0 -1 4194304 900 0 3 0 120 30 0 0 20 0 19 0 4500 \
        8192000 321 18446744073709551615 4096 8192 140730 0 0 0 0 0 0 0 0 0 17 1 0 0 0 0 0\n";

    #[test]
    fn a_command_may_look_like_fields() {
        let stat = Stat::parse(LINE.as_bytes()).unwrap();
        assert_eq!((stat.command.as_str(), stat.parent), ("a) R (b", 7));
        assert_eq!((stat.cpu_ticks, stat.start_ticks), (150, 4500));
        assert_eq!((stat.virtual_bytes, stat.resident_pages), (8_192_000, 321));
        assert!(!stat.is_dying());
    }

    #[test]
    fn a_new_name_is_no_exec_but_a_new_stack_is() {
        let parse = |line: String| Stat::parse(line.as_bytes()).unwrap();
        let before = parse(LINE.into());
        assert!(parse(LINE.replace("(a)", "(x")).continues(&before));
        assert!(!parse(LINE.replace("140730", "140999")).continues(&before));
        assert!(!parse(LINE.replace("4500", "4501")).continues(&before));
    }

    #[test]
    fn a_cut_line_is_refused() {
        assert!((0..100).all(|end| Stat::parse(&LINE.as_bytes()[..end]).is_none()));
    }
}
