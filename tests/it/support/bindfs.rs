//! A FUSE file system that a test can make hang.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::program::freeze;
use super::{Background, eventually, scratch};

/// It must be dropped before any process that uses it, which cannot end while a call hangs.
pub struct Bindfs {
    server: Background,
    mounted: TempDir,
}

impl Bindfs {
    pub fn mount(backing: &Path, options: &str) -> Self {
        let mounted = scratch();
        let device = || fs::metadata(&mounted).unwrap().dev();
        let before = device();
        let server = Background::start(
            Command::new("bindfs")
                .args([
                    "-f",
                    "-o",
                    &format!("{options},attr_timeout=0,entry_timeout=0"),
                ])
                .args([backing, mounted.path()]),
        );
        eventually("it is mounted", || (device() != before).then_some(()));
        Self { server, mounted }
    }

    pub fn path(&self) -> &Path {
        self.mounted.path()
    }

    pub fn hang(&self) {
        freeze(self.server.pid());
    }

    pub fn resume(&self) {
        self.server.signal(Signal::CONT);
    }
}

impl Drop for Bindfs {
    fn drop(&mut self) {
        self.server.signal(Signal::KILL);
        drop(Command::new("umount").arg("-l").arg(self.path()).status());
    }
}
