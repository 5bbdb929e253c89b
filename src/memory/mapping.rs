//! Maps another process's file read-only. Every access is a bounds-checked atomic load.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use memmap2::{MmapOptions, MmapRaw};

use super::Memory;
use super::sigbus::SigbusGuard;
use crate::os::ForeignFile;

/// The start of a foreign file, mapped read-only and guarded against truncation.
#[derive(Debug)]
pub struct Mapping {
    // The guard is declared first, so that it is dropped before the addresses are unmapped.
    guard: SigbusGuard,
    map: MmapRaw,
}

impl Mapping {
    /// Returns `None` if mapping the file is unsafe or fails. The caller can then use plain reads.
    pub fn new(file: &ForeignFile, length: usize) -> Option<Self> {
        if !file.is_safe_to_map() {
            return None;
        }
        let map = map(file, length).ok()?;
        let start = map.as_ptr() as usize;
        let guard = SigbusGuard::register(start..start + map.len())?;
        Some(Self { guard, map })
    }

    /// Whether truncation has removed a page. If so, discard the values loaded and the mapping.
    pub fn faulted(&self) -> bool {
        self.guard.faulted()
    }

    /// The address of the aligned, pointer-sized word that holds the byte at `offset`.
    pub(super) fn address_of_word(&self, offset: usize) -> Option<usize> {
        let start = offset - offset % size_of::<usize>();
        (offset < self.map.len()).then(|| self.map.as_ptr().expose_provenance() + start)
    }

    /// `A` must be an atomic integer no wider than a pointer, and may only be loaded from,
    /// with `Relaxed`: that is all that Rust allows on read-only memory.
    fn atomic<A>(&self, offset: usize) -> Option<&A> {
        let fits = offset.checked_add(size_of::<A>())? <= self.map.len();
        (fits && offset.is_multiple_of(size_of::<A>())).then(|| {
            // SAFETY: the bytes lie within a page-aligned mapping that lives as long as `self`,
            // at a multiple of their size. Any bits are a valid atomic integer, atomics may
            // change at any time, and the guard backs a truncated page with zeros.
            unsafe { &*self.map.as_ptr().add(offset).cast::<A>() }
        })
    }

    /// Loads eight bytes that are only 4-aligned. The high half is loaded before and after the low
    /// half, to detect a carry. A live writer has the same byte order as the exporter.
    fn load_halves(&self, offset: usize) -> Option<[u8; 8]> {
        let first = self.atomic::<AtomicU32>(offset)?;
        let second = self.atomic::<AtomicU32>(offset.checked_add(4)?)?;
        let (low, high) = if cfg!(target_endian = "little") {
            (first, second)
        } else {
            (second, first)
        };
        (0..4).find_map(|_| {
            let before = high.load(Relaxed);
            fence(Acquire);
            let low = low.load(Relaxed);
            fence(Acquire);
            let value = u64::from(before) << 32 | u64::from(low);
            (high.load(Relaxed) == before).then(|| value.to_ne_bytes())
        })
    }
}

impl Memory for Mapping {
    #[inline(always)]
    fn load<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        let whole = cfg!(target_pointer_width = "64") && offset.is_multiple_of(8);
        match N {
            1 => [self.atomic::<AtomicU8>(offset)?.load(Relaxed)].load(0),
            2 => (self
                .atomic::<AtomicU16>(offset)?
                .load(Relaxed)
                .to_ne_bytes())
            .load(0),
            4 => (self
                .atomic::<AtomicU32>(offset)?
                .load(Relaxed)
                .to_ne_bytes())
            .load(0),
            8 if whole => (self
                .atomic::<AtomicU64>(offset)?
                .load(Relaxed)
                .to_ne_bytes())
            .load(0),
            8 => self.load_halves(offset)?.load(0),
            _ => None,
        }
    }
}

/// Maps one page of `file` without ever touching it, and passes its address to `inspect`.
pub fn with_untouched_mapping<T>(
    file: &ForeignFile,
    inspect: impl FnOnce(usize) -> T,
) -> io::Result<T> {
    let map = map(file, 1)?;
    Ok(inspect(map.as_ptr() as usize))
}

fn map(file: &ForeignFile, length: usize) -> io::Result<MmapRaw> {
    MmapOptions::new()
        .len(length)
        .map_raw_read_only(file.as_file())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;
    use std::os::unix::fs::FileExt;

    use tempfile::NamedTempFile;

    use super::*;

    fn mapped(bytes: &[u8]) -> (NamedTempFile, Mapping) {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        file.as_file().sync_all().unwrap();
        let foreign = ForeignFile::open_named(file.path()).unwrap();
        (file, Mapping::new(&foreign, bytes.len()).unwrap())
    }

    #[test]
    fn loads_are_checked_for_bounds_and_alignment() {
        let (_file, mapping) = mapped(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
        assert_eq!(mapping.load(8), Some([8, 9, 10, 11, 12, 13, 14, 15]));
        assert_eq!(mapping.load(4), Some([4, 5, 6, 7, 8, 9, 10, 11]));
        assert_eq!(mapping.load(14), Some([14, 15]));
        assert_eq!(mapping.load(15), Some([15]));
        assert_eq!(mapping.load::<8>(12), None);
        assert_eq!(mapping.load::<8>(2), None);
        assert_eq!(mapping.load::<4>(1), None);
        assert_eq!(mapping.load::<4>(usize::MAX - 3), None);
    }

    #[test]
    fn truncation_marks_that_mapping_alone() {
        let (file, truncated) = mapped(&[7; 4096]);
        let (_other_file, other) = mapped(&[9; 4096]);
        file.as_file().set_len(0).unwrap();
        assert_eq!(truncated.load(8), Some([0; 8]));
        assert!(truncated.faulted());
        assert_eq!(other.load(8), Some([9; 8]));
        assert!(!other.faulted());
    }

    #[test]
    fn a_change_detector_sees_its_own_words_and_truncation() {
        let (file, mapping) = mapped(&[7; 4092]);
        let mut detector =
            crate::memory::ChangeDetector::new(mapping.into(), [9, 4091, 5000].into_iter());
        let mut detects = |change: &dyn Fn(&File)| {
            detector.set();
            change(file.as_file());
            detector.has_changed()
        };
        assert!(!detects(&|file| file.write_all_at(&[1], 100).unwrap()));
        assert!(detects(&|file| file.write_all_at(&[1], 9).unwrap()));
        assert!(detects(&|file| file.write_all_at(&[1], 4091).unwrap()));
        assert!(detects(&|file| file.set_len(0).unwrap()));
    }

    #[test]
    fn a_sent_sigbus_leaves_the_guard_in_place() {
        let (file, mapping) = mapped(&[7; 4096]);
        // SAFETY: the guard's handler is installed and ignores a sent signal.
        assert_eq!(unsafe { libc::raise(libc::SIGBUS) }, 0);
        file.as_file().set_len(0).unwrap();
        assert_eq!(mapping.load(0), Some([0; 4]));
        assert!(mapping.faulted());
    }

    #[test]
    fn a_sparse_file_is_not_mapped() {
        let file = NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 30).unwrap();
        let foreign = ForeignFile::open_named(file.path()).unwrap();
        assert!(Mapping::new(&foreign, 4096).is_none());
    }
}
