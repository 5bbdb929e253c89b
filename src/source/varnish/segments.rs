//! The segments of one writer, the manager or the child, and their values.
//!
//! Files are opened for each read and never mapped, so none outlives its writer because of us.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::description;
use super::index::{Class, Index, Segment};
use super::names::{BACKENDS, Counter, name_counter, unnamed_configuration};
use crate::memory::AllocationGuard;
use crate::model::{Limits, Problem, keyed_hash};
use crate::os::{Directory, FileId, ForeignFile, OpenError};
use crate::process_memory::Fault;
use crate::source::server::Fields;

const INDEX: &str = "_.index";
/// A segment starts with whether it is ready, the offset of its body, and the id of its description.
const HEAD_LENGTH: usize = 24;

pub enum Failure {
    Open(OpenError),
    Format(Fault),
    Refused(Problem),
}

impl From<OpenError> for Failure {
    fn from(error: OpenError) -> Self {
        Self::Open(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Open(error.into())
    }
}

/// What an index has listed. It holds for as long as the index has the same inode and length.
pub struct Layout {
    stamp: (FileId, u64),
    pub pid: u32,
    pub segments: Vec<CounterSegment>,
    pub heap_bytes: usize,
}

pub struct CounterSegment {
    pub group: String,
    pub instance: String,
    pub counters: Arc<[Counter]>,
    /// It is another for a segment that takes this one's place.
    pub identity: u64,
    file: String,
    offset: u64,
    length: usize,
}

impl CounterSegment {
    pub fn unnamed_configuration(&self) -> Option<&str> {
        unnamed_configuration(&self.instance).filter(|_| self.group == BACKENDS)
    }

    /// It is 0 if the segment has no counter of that family.
    pub fn value_of(&self, family: &str, body: &[u8]) -> u64 {
        self.counters
            .iter()
            .find(|it| it.family.name() == family)
            .and_then(|it| it.value_in(body))
            .unwrap_or(0)
    }
}

/// Keeps the last file open, since the segments of one file come one after the other.
struct Files<'a> {
    directory: &'a Directory,
    last: Option<(&'a str, ForeignFile)>,
}

impl<'a> Files<'a> {
    /// Returns the id of the segment's description, and its body unless it is hidden or not yet written.
    fn read(
        &mut self,
        name: &'a str,
        offset: u64,
        length: usize,
    ) -> Result<(u64, Option<Vec<u8>>), Failure> {
        let file = match self.last.take().filter(|it| it.0 == name) {
            Some((_, file)) => file,
            None => open(self.directory, name)?,
        };
        let mut bytes = vec![0; length.max(HEAD_LENGTH)];
        let outcome = self
            .last
            .insert((name, file))
            .1
            .as_file()
            .read_exact_at(&mut bytes, offset);
        outcome.map_err(|_| Failure::Format(Fault::Invalid("a segment's range")))?;
        let body = usize::try_from(bytes.u64_at(8))
            .ok()
            .filter(|it| (HEAD_LENGTH..=length).contains(it) && bytes.u32_at(0) == 1);
        Ok((bytes.u64_at(16), body.map(|it| bytes.split_off(it))))
    }
}

fn open(directory: &Directory, name: &str) -> Result<ForeignFile, OpenError> {
    directory.open_file(Path::new(name))?.require_single_link()
}

fn stamp_of(index: &ForeignFile) -> (FileId, u64) {
    (index.id(), index.metadata().len())
}

impl Layout {
    /// Returns `known` if the index is still the one that it was made from.
    pub fn read(
        directory: &Directory,
        known: Option<Self>,
        limits: &Limits,
    ) -> Result<Self, Failure> {
        let file = open(directory, INDEX)?;
        let stamp = stamp_of(&file);
        if let Some(known) = known.filter(|it| it.stamp == stamp) {
            return Ok(known);
        }
        limits
            .check_region(stamp.1 as usize)
            .map_err(Failure::Refused)?;
        let text = file.copy(stamp.1 as usize)?;
        let text = String::from_utf8_lossy(&text);
        let index = Index::parse(&text).map_err(Failure::Format)?;
        let bytes = index.segments.iter().fold(0, |sum: usize, it| {
            sum.saturating_add(it.length as usize)
                .saturating_add(HEAD_LENGTH)
        });
        limits.check_region(bytes).map_err(Failure::Refused)?;

        let mut files = Files {
            directory,
            last: None,
        };
        let of_class = |class| index.segments.iter().filter(move |it| it.class == class);
        let mut descriptions = HashMap::new();
        for it in of_class(Class::Description) {
            let (id, body) = files.read(it.file, it.offset, it.length as usize)?;
            let elements = body
                .ok_or(Fault::Starting)
                .and_then(|it| description::parse(&it));
            descriptions.insert(id, elements.map_err(Failure::Format)?);
        }
        let (mut layout, mut named) = (
            Self {
                stamp,
                pid: index.pid,
                segments: Vec::new(),
                heap_bytes: 0,
            },
            HashMap::new(),
        );
        let mut guard = AllocationGuard::new(limits);
        for segment @ &Segment {
            file,
            offset,
            length,
            name,
            ..
        } in of_class(Class::Counters)
        {
            let (group, instance) = name.split_once('.').unwrap_or((name, ""));
            let (id, _) = files.read(file, offset, HEAD_LENGTH)?;
            // A segment is listed before it is written, and a hidden one keeps its id.
            let elements = descriptions
                .get(&id)
                .ok_or(Failure::Format(Fault::Starting))?;
            let of_names = if named.contains_key(&(id, group)) {
                0
            } else {
                400 + 2 * group.len()
            };
            let bytes = 200 + file.len() + name.len() + elements.len() * of_names;
            // The series that are made of it take far more than the segment itself.
            guard
                .allow(bytes + elements.len() * (100 + name.len()))
                .map_err(Failure::Refused)?;
            layout.heap_bytes += bytes;
            let counters = named.entry((id, group)).or_insert_with(|| {
                Arc::from_iter(elements.iter().map(|it| name_counter(group, it)))
            });
            layout.segments.push(CounterSegment {
                group: group.into(),
                instance: instance.into(),
                counters: Arc::clone(counters),
                identity: keyed_hash((index.header, segment)),
                file: file.into(),
                offset,
                length: length as usize,
            });
        }
        Ok(layout)
    }

    /// Copies the body of each segment that is shown.
    pub fn read_bodies(&self, directory: &Directory) -> Result<Vec<Option<Vec<u8>>>, Failure> {
        let mut files = Files {
            directory,
            last: None,
        };
        let bodies = self
            .segments
            .iter()
            .map(|it| Ok(files.read(&it.file, it.offset, it.length)?.1));
        let bodies = bodies.collect::<Result<_, Failure>>()?;
        // A backend can take the place of one that was removed meanwhile.
        match stamp_of(&open(directory, INDEX)?) == self.stamp {
            true => Ok(bodies),
            false => Err(Failure::Format(Fault::Unsteady)),
        }
    }
}
