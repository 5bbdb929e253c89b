//! A shared library as it is loaded. Only memory is read, so its file may be gone or replaced.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, GnuHashHeader, HashHeader, ProgramHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, GnuHashTable, ProgramHeader, Sym};

use super::{Address, Fault, MemoryView, check};

const MAX_SEGMENTS: u16 = 64;
const MAX_DYNAMIC_ENTRIES: u64 = 256;
const MAX_SYMBOLS: u32 = 100_000;

pub struct Library {
    /// Everything that it has loaded.
    pub range: Range<Address>,
    /// Its static variables that start as zero, known as `.bss`.
    pub zeroed_statics: Range<Address>,
    /// The parts that are loaded from its file.
    pub segments: Vec<Segment>,
    pub is_x86_64: bool,
    pub is_arm64: bool,
    dynamic_section: Address,
}

pub struct Segment {
    pub range: Range<Address>,
    pub is_writable: bool,
    pub is_executable: bool,
}

pub struct Export {
    /// What follows the prefix that was asked for.
    pub name: String,
    pub address: Address,
    pub size: u64,
}

impl Library {
    pub fn find(memory: &MemoryView<'_>, file_name: &str) -> Result<Self, Fault> {
        let base = memory.space.library_base(file_name)?;
        let header: FileHeader64<LE> = memory.structure(base)?;
        if !header.is_supported() || !header.is_little_endian() {
            return Err(Fault::Missing("64-bit little-endian library"));
        }
        let mut library = Self {
            range: base..base,
            zeroed_statics: base..base,
            segments: Vec::new(),
            is_x86_64: header.e_machine(LE) == elf::EM_X86_64,
            is_arm64: header.e_machine(LE) == elf::EM_AARCH64,
            dynamic_section: Address(0),
        };
        for index in 0..header.e_phnum(LE).min(MAX_SEGMENTS) {
            let size = size_of::<ProgramHeader64<LE>>() as u64;
            let segment: ProgramHeader64<LE> =
                memory.structure((base + header.e_phoff(LE)).item(index.into(), size))?;
            let start = base + segment.p_vaddr(LE);
            let zeroed = start + segment.p_filesz(LE)..start + segment.p_memsz(LE);
            if segment.p_type(LE) == elf::PT_DYNAMIC {
                library.dynamic_section = start;
            } else if segment.p_type(LE) == elf::PT_LOAD {
                library.range.end = library.range.end.max(zeroed.end);
                library.segments.push(Segment {
                    range: start..zeroed.start,
                    is_writable: segment.p_flags(LE).contains(elf::PF_W),
                    is_executable: segment.p_flags(LE).contains(elf::PF_X),
                });
                if !zeroed.is_empty() {
                    library.zeroed_statics = zeroed;
                }
            }
        }
        Ok(library)
    }

    /// Lists the exported symbols whose names start with `prefix`.
    pub fn exports(&self, memory: &MemoryView<'_>, prefix: &str) -> Result<Vec<Export>, Fault> {
        let [mut symbols, mut names, mut hash, mut gnu_hash] = [Address(0); 4];
        for index in 0..MAX_DYNAMIC_ENTRIES {
            let size = size_of::<Dyn64<LE>>() as u64;
            let entry: Dyn64<LE> = memory.structure(self.dynamic_section.item(index, size))?;
            // glibc has added the base to these addresses, and musl has not.
            let address = match Address(entry.d_val(LE)) {
                address if self.range.contains(&address) => address,
                Address(offset) => self.range.start + offset,
            };
            match entry.d_tag(LE) {
                elf::DT_NULL => break,
                elf::DT_SYMTAB => symbols = address,
                elf::DT_STRTAB => names = address,
                elf::DT_HASH => hash = address,
                elf::DT_GNU_HASH => gnu_hash = address,
                _ => {}
            }
        }
        let count = match hash.non_null() {
            Some(hash) => memory
                .structure::<HashHeader<LE>>(hash)?
                .chain_count
                .get(LE),
            None => count_symbols(memory, gnu_hash)?,
        };
        check(count <= MAX_SYMBOLS, "the library's table of symbols")?;

        let mut exports = Vec::new();
        for index in 0..count {
            let size = size_of::<Sym64<LE>>() as u64;
            let symbol: Sym64<LE> = memory.structure(symbols.item(index.into(), size))?;
            let name = names + u64::from(symbol.st_name(LE));
            if !symbol.is_undefined(LE) && memory.bytes(name, prefix.len())? == prefix.as_bytes() {
                exports.push(Export {
                    name: memory.name(name + prefix.len() as u64)?,
                    address: self.range.start + symbol.st_value(LE),
                    size: symbol.st_size(LE),
                });
            }
        }
        Ok(exports)
    }
}

/// The dynamic section does not say how many symbols there are, but the hash table's last chain ends
/// with the last of them. Nor does it say how long that table is, so more is copied until the end shows.
fn count_symbols(memory: &MemoryView<'_>, gnu_hash: Address) -> Result<u32, Fault> {
    let mut length = size_of::<GnuHashHeader<LE>>();
    while length <= 16 * MAX_SYMBOLS as usize {
        let bytes = memory.bytes(gnu_hash, length)?;
        let table = GnuHashTable::<FileHeader64<LE>>::parse(LE, &bytes);
        if let Some(count) = table.ok().and_then(|it| it.symbol_table_length(LE)) {
            return Ok(count);
        }
        length *= 2;
    }
    Err(Fault::Invalid("the library's hash table"))
}
