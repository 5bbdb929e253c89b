//! Sleeps until a watched process exits, so that its files can be let go at once.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Program;

/// Marks a wake-up among the events. No process has this pid.
const WOKEN: u32 = 0;

pub struct ExitWatcher {
    epoll: OwnedFd,
    waker: Waker,
}

/// Ends a wait from another thread.
#[derive(Clone)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    pub fn wake(&self) {
        // It fails only if so many wake-ups are pending that one more is of no matter.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}

impl ExitWatcher {
    pub fn new() -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let data = epoll::EventData::new_u64(WOKEN.into());
        epoll::add(
            &epoll,
            &event,
            data,
            epoll::EventFlags::IN | epoll::EventFlags::ET,
        )?;
        let waker = Waker(Arc::new(event));
        Ok(Self { epoll, waker })
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// The watch lasts as long as `program`. Before Linux 5.3 there is none, and the exit shows in the
    /// next listing instead.
    pub fn watch(&self, program: &Program) {
        let pid = program.process.pid();
        let open = || {
            let pidfd =
                pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
            let data = epoll::EventData::new_u64(pid.into());
            let events = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
            epoll::add(&self.epoll, &pidfd, data, events).ok()?;
            Some(pidfd)
        };
        if program.pidfd.get().is_none()
            && let Some(pidfd) = open()
        {
            program.pidfd.get_or_init(|| pidfd);
        }
    }

    /// Returns the pids that exited, or none after `timeout`, a signal or a wake-up.
    pub fn wait(&self, timeout: Duration) -> Vec<u32> {
        let mut events = [const { MaybeUninit::uninit() }; 64];
        let timeout = Timespec::try_from(timeout).unwrap_or_default();
        match epoll::wait(&self.epoll, &mut events, Some(&timeout)) {
            Ok((ready, _)) => {
                let pids = ready.iter().map(|event| event.data.u64() as u32);
                pids.filter(|&pid| pid != WOKEN).collect()
            }
            Err(_) => Vec::new(),
        }
    }
}
