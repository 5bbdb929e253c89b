//! Looks up symbols in the file of a library. Those that it does not export are only there, in `.symtab`.
//!
//! That table and its names take megabytes, so they are searched a piece at a time.

use memchr::memmem;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::pod::{self, Pod};
use object::read::elf::{FileHeader, SectionHeader, Sym};

const MAX_SECTIONS: u16 = 256;
const MAX_SECTION_BYTES: u64 = 64 << 20;
const PIECE: u64 = 2048 * size_of::<Sym64<LE>>() as u64;

/// Fills a buffer from an offset of the file.
pub type ReadAt<'a> = &'a dyn Fn(&mut [u8], u64) -> Option<()>;

#[derive(Clone, Copy)]
pub enum SymbolTable {
    All,
    Exported,
}

/// Returns the value of each symbol, or `None` if the file has no such table.
pub fn find(read_at: ReadAt<'_>, table: SymbolTable, names: &[&str]) -> Option<Vec<Option<u64>>> {
    let header: FileHeader64<LE> = *read_items(read_at, 0, 1)?.first()?;
    let count = header.e_shnum(LE).min(MAX_SECTIONS);
    let sections: Vec<SectionHeader64<LE>> = read_items(read_at, header.e_shoff(LE), count.into())?;
    let wanted = match table {
        SymbolTable::All => elf::SHT_SYMTAB,
        SymbolTable::Exported => elf::SHT_DYNSYM,
    };
    let symbols = sections.iter().find(|it| it.sh_type(LE) == wanted)?;
    let strings = sections.get(symbols.sh_link(LE) as usize)?;

    // A name can also be the end of a longer one, so it may be found at several offsets.
    let mut name_offsets = Vec::new();
    let needles = Vec::from_iter(names.iter().map(|name| format!("{name}\0")));
    let overlap = needles.iter().map(String::len).max()? as u64;
    each_piece(read_at, strings, overlap, |start, piece| {
        for (index, needle) in needles.iter().enumerate() {
            let found = memmem::find_iter(piece, needle).map(|at| (start + at as u64, index));
            name_offsets.extend(found.take(64_usize.saturating_sub(name_offsets.len())));
        }
    })?;

    let mut values = vec![None; names.len()];
    each_piece(read_at, symbols, 0, |_, piece| {
        for symbol in pod::slice_from_all_bytes::<Sym64<LE>>(piece).unwrap_or_default() {
            let is_its_name = |it: &&(u64, usize)| it.0 == u64::from(symbol.st_name(LE));
            if let Some(&(_, index)) = name_offsets.iter().find(is_its_name) {
                values[index] = Some(symbol.st_value(LE));
            }
        }
    })?;
    Some(values)
}

#[cfg(any(test, fuzzing))]
pub fn find_in(file: &[u8], names: &[&str]) -> Option<Vec<Option<u64>>> {
    let read_at = |buffer: &mut [u8], at: u64| {
        buffer.copy_from_slice(file.get(at as usize..)?.get(..buffer.len())?);
        Some(())
    };
    find(&read_at, SymbolTable::All, names)
}

fn read_items<T: Pod>(read_at: ReadAt<'_>, offset: u64, count: usize) -> Option<Vec<T>> {
    let mut bytes = vec![0; count * size_of::<T>()];
    read_at(&mut bytes, offset)?;
    Some(pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
}

/// Shows `visit` each piece with its offset in the section. A piece runs `overlap` bytes into the next.
fn each_piece(
    read_at: ReadAt<'_>,
    section: &SectionHeader64<LE>,
    overlap: u64,
    mut visit: impl FnMut(u64, &[u8]),
) -> Option<()> {
    let size = Some(section.sh_size(LE)).filter(|&it| it <= MAX_SECTION_BYTES)?;
    let mut piece = Vec::new();
    for start in (0..size).step_by(PIECE as usize) {
        piece.resize((size - start).min(PIECE + overlap) as usize, 0);
        read_at(&mut piece, section.sh_offset(LE).checked_add(start)?)?;
        visit(start, &piece);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::sync::LazyLock;

    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    /// A library with two private variables, and what `nm` says of it.
    static LIBRARY: LazyLock<(Vec<u8>, String)> = LazyLock::new(|| {
        let directory = tempfile::tempdir().unwrap();
        let source =
            "static volatile long count, total_count; long f() { return count + total_count; }";
        std::fs::write(directory.path().join("a.c"), source).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", "cc -shared -fPIC -o a.so a.c && nm a.so"]);
        let listing = shell.current_dir(&directory).output().unwrap().stdout;
        let file = std::fs::read(directory.path().join("a.so")).unwrap();
        (file, String::from_utf8(listing).unwrap())
    });

    #[test]
    fn symbols_are_where_nm_says() {
        let (file, listing) = &*LIBRARY;
        let names = ["count", "total_count", "ount"];
        let expected = names.map(|name| {
            let line = listing
                .lines()
                .find(|it| it.ends_with(&format!(" {name}")))?;
            u64::from_str_radix(&line[..16], 16).ok()
        });
        assert_eq!(expected.map(|it| it.is_some()), [true, true, false]);
        assert_eq!(find_in(file, &names).unwrap(), expected);
    }

    proptest! {
        #![proptest_config(seeded())]

        /// The headers and the table of symbols are at the two ends of the file.
        #[test]
        fn a_damaged_file_gives_an_answer_for_each_name_or_none(
            patches in proptest::collection::vec((-3000..64_isize, any::<u8>()), 1..40),
        ) {
            let mut file = LIBRARY.0.clone();
            for (place, byte) in patches {
                let place = place.rem_euclid(file.len() as isize) as usize;
                file[place] = byte;
            }
            prop_assert!(find_in(&file, &["count", "f"]).is_none_or(|it| it.len() == 2));
        }
    }
}
