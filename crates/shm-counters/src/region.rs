//! Creates the region's file and maps it. The mapping lasts as long as the process.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::UNIX_EPOCH;
use std::{ptr, slice};

use rustix::fs::{FallocateFlags, FlockOperation};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use rustix::process::{Resource, getrlimit};

use crate::format::{self, CHANGES, DROPPED, FILE_PREFIX, USED};
use crate::sweep::UNFINISHED;

const _: () = assert!(cfg!(target_endian = "little"), "cells are little-endian");

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub struct Region {
    pub path: PathBuf,
    words: &'static [AtomicU64],
    /// The file's lock tells other producers that it is in use. It is never closed, since a program
    /// that closes every descriptor may have reused the number.
    _file: File,
}

impl Region {
    /// Creates a region of `capacity` bytes, which must be a multiple of 8.
    pub fn create(directory: &Path, capacity: u32, program: &str) -> io::Result<Self> {
        // Going past this limit would raise SIGXFSZ.
        if getrlimit(Resource::Fsize)
            .current
            .is_some_and(|limit| limit < capacity.into())
        {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let pid = std::process::id();
        let tag = RandomState::new().hash_one(pid) as u32;
        let name = format!("{FILE_PREFIX}{pid}.{tag:08x}");
        let path = std::path::absolute(directory.join(&name))?;
        let unfinished_path = path.with_file_name(name + UNFINISHED);
        let file = (File::options().read(true).write(true).create_new(true))
            .mode(0o640)
            .open(&unfinished_path)?;
        // The descriptor is moved above 2, so that a program that has closed its standard output
        // does not print into the region.
        let file = rustix::io::fcntl_dupfd_cloexec(file, 3).map(File::from);
        let file = file.inspect_err(|_| drop(fs::remove_file(&unfinished_path)))?;
        let created = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let finish = || {
            rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive)?;
            allocate(&file, capacity)?;
            file.write_all_at(&format::header(capacity, pid, created, program), 0)?;
            fs::rename(&unfinished_path, &path)?;
            map(&file, capacity as usize)
        };
        let words =
            finish().inspect_err(|_| drop([&unfinished_path, &path].map(fs::remove_file)))?;
        Ok(Self {
            path,
            words,
            _file: file,
        })
    }

    /// Returns the record's offset. Only one thread may append at a time.
    pub fn append(&self, record: &[u8]) -> Option<usize> {
        let offset = self.half_word(USED).load(Relaxed) as usize;
        let (chunks, _) = record.as_chunks();
        let place = self.words.get(offset / 8..offset / 8 + chunks.len())?;
        for (word, &chunk) in place.iter().zip(chunks) {
            word.store(u64::from_le_bytes(chunk), Relaxed);
        }
        let used = (offset + record.len()) as u32;
        self.half_word(USED).store(used, Release);
        self.announce_change();
        Some(offset)
    }

    pub fn announce_change(&self) {
        self.half_word(CHANGES).fetch_add(1, Release);
    }

    pub fn count_drop(&self) {
        self.words[DROPPED / 8].fetch_add(1, Relaxed);
    }

    pub fn cells(&self, offset: usize, count: usize) -> &'static [AtomicU64] {
        &self.words[offset / 8..][..count]
    }

    /// Returns the 32-bit word at `offset`. A published 64-bit word must be accessed either whole
    /// or in halves, never both.
    pub fn half_word(&self, offset: usize) -> &'static AtomicU32 {
        let word = self.words[offset / 8].as_ptr().cast::<u32>();
        // SAFETY: both halves of an aligned word are aligned, and the mapping is never undone.
        unsafe { AtomicU32::from_ptr(word.add(offset % 8 / 4)) }
    }

    /// Puts private zeros in the place of the file, so that a forked child's handles stay valid
    /// and cannot reach its parent's region. It only makes a system call.
    pub fn detach(&self) {
        let (start, length) = (self.words[0].as_ptr().cast(), size_of_val(self.words));
        let flags = MapFlags::PRIVATE | MapFlags::FIXED;
        // SAFETY: the range is this mapping's own, stays readable and writable, and holds only
        // atomics, for which zero is a value.
        let _ = unsafe { mmap_anonymous(start, length, READ_WRITE, flags) };
    }
}

/// Allocates the file's blocks, since a store to a hole in a full file system would raise SIGBUS.
fn allocate(file: &File, capacity: u32) -> io::Result<()> {
    rustix::fs::fallocate(file, FallocateFlags::empty(), 0, capacity.into())
        .or_else(|_| file.write_all_at(&vec![0; capacity as usize], 0))
}

fn map(file: &File, length: usize) -> io::Result<&'static [AtomicU64]> {
    // SAFETY: the kernel chooses the place, which is page-aligned and never unmapped. The file is
    // ours and fully allocated, and any bits are a valid atomic.
    unsafe {
        let start = mmap(
            ptr::null_mut(),
            length,
            READ_WRITE,
            MapFlags::SHARED,
            file,
            0,
        )?;
        Ok(slice::from_raw_parts(start.cast(), length / 8))
    }
}
