//! Loads numbers and strings from an address space, within a limit on the number of reads.
//!
//! Each read fetches an aligned block, and the last few blocks are kept. That merges the loads from one
//! structure into one system call, and the alignment keeps the kernel's copy from splitting a word.

use std::cell::{Cell, RefCell};

use object::pod::{self, Pod};

use super::{Address, AddressSpace, Fault, check};

/// No page is smaller, so a block touches no page but that of the value which was asked for.
const BLOCK_SIZE: usize = 2048;
const BLOCKS: usize = 8;
/// A load from a kept block counts too, so that a circular list within one block ends.
const LOADS_PER_READ: usize = 32;

pub struct MemoryView<'a> {
    pub space: &'a dyn AddressSpace,
    block_size: usize,
    cache: RefCell<Cache>,
    loads_left: Cell<usize>,
}

struct Cache {
    starts: [Option<Address>; BLOCKS],
    blocks: [[u8; BLOCK_SIZE]; BLOCKS],
    /// The block to overwrite next.
    oldest: usize,
}

macro_rules! loads {
    ($($type:ident)*) => {
        $(pub fn $type(&self, address: Address) -> Result<$type, Fault> {
            let mut bytes = [0; size_of::<$type>()];
            self.fill(address, &mut bytes)?;
            Ok($type::from_le_bytes(bytes))
        })*
    };
}

impl<'a> MemoryView<'a> {
    pub fn new(space: &'a dyn AddressSpace, max_reads: usize) -> Self {
        let block_size = BLOCK_SIZE.min(space.read_ahead());
        Self {
            space,
            block_size,
            cache: RefCell::new(Cache {
                starts: [None; BLOCKS],
                blocks: [[0; BLOCK_SIZE]; BLOCKS],
                oldest: 0,
            }),
            loads_left: Cell::new(max_reads * LOADS_PER_READ * (BLOCK_SIZE / block_size)),
        }
    }

    /// Makes later loads see the memory as it is from now on. Call it after loading a pointer to
    /// something that may be new, which a kept block would show as it was before it was made.
    pub fn refresh(&self) {
        self.cache.borrow_mut().starts = [None; BLOCKS];
    }

    loads!(u8 u16 u32 i32 u64 i64);

    pub fn pointer(&self, address: Address) -> Result<Address, Fault> {
        self.u64(address).map(Address)
    }

    /// Loads a size or a count, which is never negative.
    pub fn size(&self, address: Address) -> Result<i64, Fault> {
        let size = self.i64(address)?;
        check((0..1 << 56).contains(&size), "a size")?;
        Ok(size)
    }

    pub fn pointers(&self, address: Address, count: u64) -> Result<Vec<Address>, Fault> {
        (0..count)
            .map(|index| self.pointer(address.item(index, 8)))
            .collect()
    }

    pub fn structure<T: Pod>(&self, address: Address) -> Result<T, Fault> {
        let bytes = self.bytes(address, size_of::<T>())?;
        let (structure, _) = pod::from_bytes::<T>(&bytes).map_err(|()| Fault::Unreadable)?;
        Ok(*structure)
    }

    /// The caller must bound `length`.
    pub fn bytes(&self, address: Address, length: usize) -> Result<Vec<u8>, Fault> {
        let mut bytes = vec![0; length];
        self.fill(address, &mut bytes)?;
        Ok(bytes)
    }

    /// Loads a short C string of printable ASCII, as the names in a runtime's own structures are.
    pub fn name(&self, address: Address) -> Result<String, Fault> {
        const LONGEST: usize = 160;
        let mut name = String::new();
        loop {
            let end = self.with_block(address + name.len() as u64, |bytes| {
                let printable = bytes.iter().take_while(|it| (b' '..=b'~').contains(it));
                let before = name.len();
                name.extend(printable.take(LONGEST - before).map(|&it| char::from(it)));
                bytes.get(name.len() - before).copied()
            })?;
            if let Some(end) = end {
                return check(end == 0, "a name").map(|()| name);
            }
        }
    }

    pub fn fill(&self, mut address: Address, mut buffer: &mut [u8]) -> Result<(), Fault> {
        while !buffer.is_empty() {
            let length = self.with_block(address, |bytes| {
                let length = bytes.len().min(buffer.len());
                buffer[..length].copy_from_slice(&bytes[..length]);
                length
            })?;
            (address, buffer) = (address + length as u64, &mut buffer[length..]);
        }
        Ok(())
    }

    /// Shows `visit` the bytes from `address` to the end of its block.
    fn with_block<T>(&self, address: Address, visit: impl FnOnce(&[u8]) -> T) -> Result<T, Fault> {
        let offset = address.0 as usize & (self.block_size - 1);
        let start = Address(address.0 - offset as u64);
        let cache = &mut *self.cache.borrow_mut();
        let kept = cache.starts.iter().position(|&it| it == Some(start));
        let cost = if kept.is_some() { 1 } else { LOADS_PER_READ };
        let left = self.loads_left.get().checked_sub(cost);
        self.loads_left.set(left.unwrap_or(0));
        left.ok_or(Fault::TooLong)?;

        let index = kept.unwrap_or(cache.oldest);
        let block = &mut cache.blocks[index][..self.block_size];
        if kept.is_none() {
            cache.starts[index] = None;
            self.space.read(start, block)?;
            (cache.starts[index], cache.oldest) = (Some(start), (index + 1) % BLOCKS);
        }
        Ok(visit(&block[offset..]))
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// Memory from address 0, and how often it was read.
    struct Flat(Mutex<(Vec<u8>, usize)>);

    impl AddressSpace for Flat {
        fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
            let (bytes, reads) = &mut *self.0.lock();
            *reads += 1;
            let rest = bytes.get(address.0 as usize..).unwrap_or_default();
            buffer.copy_from_slice(rest.get(..buffer.len()).ok_or(Fault::Unreadable)?);
            Ok(())
        }

        fn library_base(&self, _: &str) -> Result<Address, Fault> {
            Err(Fault::Unreadable)
        }

        fn private_symbols(&self, _: &str, _: &[&str]) -> Vec<Option<u64>> {
            Vec::new()
        }
    }

    fn flat(at: usize, bytes: &[u8]) -> Flat {
        let mut memory = vec![0; 2 * BLOCK_SIZE];
        memory[at..][..bytes.len()].copy_from_slice(bytes);
        Flat(Mutex::new((memory, 0)))
    }

    #[test]
    fn neighbours_share_a_read_until_the_view_is_refreshed() {
        let space = flat(8, &[1, 0, 0, 0, 2]);
        let view = MemoryView::new(&space, 10);
        assert_eq!((view.u32(Address(8)), view.u8(Address(12))), (Ok(1), Ok(2)));
        space.0.lock().0[8] = 3;
        assert_eq!((view.u32(Address(8)), space.0.lock().1), (Ok(1), 1));
        view.refresh();
        assert_eq!(view.u32(Address(8)), Ok(3));
        assert_eq!(view.u64(Address(u64::MAX)), Err(Fault::Unreadable));
    }

    #[test]
    fn a_name_may_cross_blocks_but_must_end_and_be_printable() {
        let name = |at: usize, bytes: &[u8]| {
            MemoryView::new(&flat(at, bytes), 10).name(Address(at as u64))
        };
        assert_eq!(name(BLOCK_SIZE - 4, b"Metaspace").unwrap(), "Metaspace");
        assert_eq!(name(2 * BLOCK_SIZE - 2, b"ab"), Err(Fault::Unreadable));
        assert!(name(0, b"a\nb").is_err() && name(BLOCK_SIZE - 160, &[b'a'; 500]).is_err());
    }

    #[test]
    fn a_pointer_to_itself_is_followed_only_so_often() {
        let space = flat(8, &[8]);
        let view = MemoryView::new(&space, 10);
        let steps = std::iter::successors(Some(Address(8)), |&it| view.pointer(it).ok());
        assert!(steps.take(10_000).count() <= 10 * LOADS_PER_READ);
        assert_eq!(view.u8(Address(0)), Err(Fault::TooLong));
    }
}
