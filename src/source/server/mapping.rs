//! One shared mapping of a master. No read through it can leave its range.

use crate::process_memory::{Address, AddressSpace, Fault, check};

#[derive(Clone, Copy)]
pub struct Mapping<'a> {
    pub space: &'a dyn AddressSpace,
    /// It is new for each new mapping.
    pub inode: u64,
    /// Its address in the server, which pointers in it are relative to.
    pub start: u64,
    pub length: u64,
}

impl Mapping<'_> {
    /// Reading a page makes the kernel allocate it, so a format reads only what it needs.
    pub fn copy(&self, offset: u64, length: u64) -> Result<Vec<u8>, Fault> {
        check(offset.saturating_add(length) <= self.length, "an offset")?;
        let mut bytes = vec![0; length as usize];
        self.space.read(Address(self.start + offset), &mut bytes)?;
        Ok(bytes)
    }

    /// Whether a server that asked for `size` bytes would have got this mapping.
    pub fn has_size(&self, size: u64) -> bool {
        size.checked_next_multiple_of(rustix::param::page_size() as u64) == Some(self.length)
    }
}

/// Loads little-endian numbers from a copy. It panics outside the copy, whose length the caller knows.
pub trait Fields {
    fn u32_at(&self, offset: usize) -> u32;

    fn u64_at(&self, offset: usize) -> u64;
}

impl Fields for [u8] {
    fn u32_at(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|it| self[offset + it]))
    }

    fn u64_at(&self, offset: usize) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|it| self[offset + it]))
    }
}
