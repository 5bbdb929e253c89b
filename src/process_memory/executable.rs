//! Searches a process's executable, to tell which program it is and what is built into it.
//!
//! Each search is made once for each file. All of them can block.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::os::unix::fs::{FileExt, MetadataExt};

use memchr::memmem::Finder;
use parking_lot::Mutex;
use regex_lite::Regex;

use super::private_symbols::{self, SymbolTable};
use crate::model::keyed_hash;
use crate::os::ForeignFile;
use crate::procfs::Process;

const MAX_KEPT: usize = 1024;
/// Text is looked for in this many chunks from the file's start. A program's strings come before its debugging data.
const MAX_CHUNKS: usize = 512;
const CHUNK_LENGTH: usize = 128 << 10;
/// The most bytes that a [`TextPattern`] can match after its prefix.
const MAX_REST: usize = 80;
const MAX_CANDIDATES: usize = 1000;

/// The answers so far, by a hash of the file and the question.
static ANSWERS: Mutex<BTreeMap<u64, Option<String>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Hash)]
pub struct TextPattern {
    pub prefix: &'static str,
    /// A regular expression for what follows the prefix. Its first group is the result.
    pub rest: &'static str,
}

fn search_once(
    process: &Process,
    question: impl Hash,
    search: impl FnOnce(&ForeignFile) -> Option<String>,
) -> Option<String> {
    let file = process.open_executable().ok()?;
    let key = keyed_hash((
        file.id(),
        file.metadata().ctime(),
        file.metadata().ctime_nsec(),
        question,
    ));
    if let Some(answer) = ANSWERS.lock().get(&key) {
        return answer.clone();
    }
    let answer = search(&file);
    let mut answers = ANSWERS.lock();
    if answers.len() == MAX_KEPT {
        answers.pop_first();
    }
    answers.insert(key, answer.clone());
    answer
}

pub fn executable_exports(process: &Process, symbol: &str) -> bool {
    let search = |file: &ForeignFile| {
        let read_at = |buffer: &mut [u8], at| file.as_file().read_exact_at(buffer, at).ok();
        let values = private_symbols::find(&read_at, SymbolTable::Exported, &[symbol])?;
        // A symbol that the file only imports has the value 0.
        (values[0] > Some(0)).then(String::new)
    };
    search_once(process, symbol, search).is_some()
}

/// It is false only for an executable that is known to be of another kind.
pub fn is_64_bit(process: &Process) -> bool {
    const ELF_32: &[u8] = b"\x7fELF\x01";
    !process
        .open_executable()
        .is_ok_and(|file| file.copy(ELF_32.len()).is_ok_and(|it| it == ELF_32))
}

pub fn find_in_executable(process: &Process, pattern: TextPattern) -> Option<String> {
    search_once(process, pattern, |file| {
        let (finder, rest) = (Finder::new(pattern.prefix), Regex::new(pattern.rest).ok()?);
        let (mut buffer, mut candidates) = (
            vec![0; CHUNK_LENGTH + pattern.prefix.len() + MAX_REST],
            0..MAX_CANDIDATES,
        );
        for offset in (0..MAX_CHUNKS).map(|it| (it * CHUNK_LENGTH) as u64) {
            let length = file
                .read_at(&mut buffer, offset)
                .ok()
                .filter(|&it| it > 0)?;
            for start in finder
                .find_iter(&buffer[..length])
                .filter(|&it| it < CHUNK_LENGTH)
            {
                candidates.next()?;
                let after = &buffer[start + pattern.prefix.len()..length];
                if let Some(found) = rest.captures(&String::from_utf8_lossy(
                    &after[..after.len().min(MAX_REST)],
                )) {
                    return Some(found[1].into());
                }
            }
        }
        None
    })
}
