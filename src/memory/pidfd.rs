//! Asks a pidfd how its process ended. It is in this module because the call is `unsafe`.

use std::os::fd::{AsRawFd, BorrowedFd};

/// Returns the status that the parent's `wait` got. Linux tells it from 6.15, once the parent has waited.
pub fn wait_status(pidfd: BorrowedFd<'_>) -> Option<i32> {
    // SAFETY: the structure holds only integers, for which zero is valid.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    info.mask = libc::PIDFD_INFO_EXIT.into();
    // SAFETY: the request's number holds the size of `pidfd_info`, and the kernel writes no more than that.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) };
    (result == 0 && info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
}
