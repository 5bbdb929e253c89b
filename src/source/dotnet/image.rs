//! The ELF file that holds the runtime, as it is loaded: its version, and its native functions by name.

use std::ops::Range;

use memchr::memmem;

use crate::process_memory::{Address, EXECUTABLE, Fault, Library, MemoryView, check};

pub const LIBRARY: &str = "libcoreclr.so";
/// An array of the addresses of the runtime's globals, for debuggers. Every build exports it.
pub const GLOBALS: &str = "g_dacTable";
/// The libraries that can hold a garbage collector in place of the built-in one.
const COLLECTORS: [&str; 2] = ["libclrgc.so", "libclrgcexp.so"];
const VERSION_MARK: &[u8] = b"@(#)Version ";
/// A real one has about 400 KB.
const MAX_DATA_BYTES: u64 = 2 << 20;
const MAX_GLOBALS: u64 = 1024;

/// How a native function is bound to its name. The two kinds have tables of different shapes.
#[derive(Clone, Copy)]
pub enum Binding {
    /// An FCall, whose entry has the function and then the name.
    Fast(&'static str),
    /// A QCall, whose entry has the name and then the function.
    Quick(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    pub major: u32,
    minor: u32,
    patch: u32,
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

pub struct Image {
    pub library: Library,
    /// A copy of each writable segment.
    data: Vec<Vec<u8>>,
}

impl Image {
    /// A self-contained program in a single file has the runtime in its executable.
    pub fn find(memory: &MemoryView<'_>) -> Result<Self, Fault> {
        let library =
            Library::find(memory, LIBRARY).or_else(|_| Library::find(memory, EXECUTABLE))?;
        let writable = library.segments.iter().filter(|it| it.is_writable);
        let lengths = writable.map(|it| {
            (
                it.range.start,
                it.range.end.0.wrapping_sub(it.range.start.0),
            )
        });
        let total = lengths.clone().map(|it| it.1).fold(0, u64::saturating_add);
        check(total <= MAX_DATA_BYTES, "the runtime's data")?;
        let copy = |(start, length): (Address, u64)| {
            let padding = start.0.wrapping_neg() % 8;
            memory.bytes(start + padding, length.saturating_sub(padding) as usize)
        };
        Ok(Self {
            data: lengths.map(copy).collect::<Result<_, _>>()?,
            library,
        })
    }

    /// The text is like `8.0.1525.16413`, which is patch 15.
    pub fn version(&self) -> Option<Version> {
        let text = self
            .data
            .iter()
            .find_map(|it| it.get(memmem::find(it, VERSION_MARK)? + VERSION_MARK.len()..))?;
        let mut numbers = text
            .split(|&it| it == b'.')
            .map(|it| str::from_utf8(it).ok()?.parse::<u32>().ok());
        Some(Version {
            major: numbers.next()??,
            minor: numbers.next()??,
            patch: numbers.next()?? / 100,
        })
    }

    /// Where the code is that a getter may run through.
    pub fn code(&self, memory: &MemoryView<'_>) -> Vec<Range<Address>> {
        let collectors = Vec::from_iter(
            COLLECTORS
                .iter()
                .filter_map(|it| Library::find(memory, it).ok()),
        );
        let segments = [&self.library]
            .into_iter()
            .chain(&collectors)
            .flat_map(|it| &it.segments);
        segments
            .filter(|it| it.is_executable)
            .map(|it| it.range.clone())
            .collect()
    }

    pub fn globals(&self, memory: &MemoryView<'_>) -> Result<Vec<Address>, Fault> {
        let exports = self.library.exports(memory, GLOBALS)?;
        let table = exports
            .iter()
            .find(|it| it.name.is_empty())
            .ok_or(Fault::Missing("table for debuggers"))?;
        memory.pointers(table.address, (table.size / 8).min(MAX_GLOBALS))
    }

    /// Lists every name in the data that has a function before or after it.
    pub fn functions(&self, memory: &MemoryView<'_>) -> Result<Functions, Fault> {
        let segments = &self.library.segments;
        let is_in = |address: &Address, is_code: bool| {
            let mut fitting = segments
                .iter()
                .filter(|it| !it.is_writable && (it.is_executable || !is_code));
            fitting.any(|it| it.range.contains(address))
        };
        let mut entries = Vec::new();
        for words in self
            .data
            .iter()
            .flat_map(|it| it.as_chunks::<8>().0.windows(3))
        {
            let [before, name, after] = [0, 1, 2].map(|it| Address(u64::from_le_bytes(words[it])));
            let [before, after] = [before, after].map(|it| Some(it).filter(|it| is_in(it, true)));
            // Most linkers keep text apart from code. Where one does not, all tables of functions are tried too.
            let is_apart = segments.iter().filter(|it| !it.is_writable).count() > 1;
            if (before.is_some() || after.is_some())
                && is_in(&name, false)
                && !(is_apart && is_in(&name, true))
            {
                entries.push((name, before, after));
            }
        }
        entries.sort_unstable();
        let mut functions = Vec::new();
        for (name, before, after) in entries {
            match memory.name(name) {
                Ok(name) if name.contains("Get") || name.contains("Count") => {
                    functions.push((name, before, after))
                }
                Err(fault) if fault.is_final() => return Err(fault),
                _ => {}
            }
        }
        Ok(Functions(functions))
    }
}

/// Each name, with the functions before and after it.
pub struct Functions(Vec<(String, Option<Address>, Option<Address>)>);

impl Functions {
    /// Takes the first of `bindings` that this build has. A name that leads to two functions is not taken.
    pub fn find(&self, bindings: &[Binding]) -> Option<Address> {
        bindings.iter().find_map(|&binding| {
            let mut found = self
                .0
                .iter()
                .filter_map(|(name, before, after)| match binding {
                    Binding::Fast(wanted) => before.filter(|_| name == wanted),
                    Binding::Quick(wanted) => after.filter(|_| name == wanted),
                });
            let first = found.next()?;
            found.all(|it| it == first).then_some(first)
        })
    }
}
