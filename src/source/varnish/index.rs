//! The file `_.index`, which lists *segments*: named ranges of the other files in its directory.

use std::collections::BTreeSet;

use crate::process_memory::Fault;

pub struct Index<'a> {
    /// The writer's pid in its own namespace.
    pub pid: u32,
    /// The first line, which is new for each writer.
    pub header: &'a str,
    pub segments: BTreeSet<Segment<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Segment<'a> {
    pub file: &'a str,
    pub offset: u64,
    pub length: u64,
    pub class: Class,
    pub name: &'a str,
}

/// The other classes hold the log of requests and the admin address, and are never opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Counters,
    Description,
}

impl<'a> Index<'a> {
    /// A last line without its end is still being written, and is left out.
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        let mut lines = text
            .split_inclusive('\n')
            .filter_map(|it| it.strip_suffix('\n'));
        let header = lines.next().ok_or(Fault::Starting)?;
        let pid = match header.split(' ').collect::<Vec<_>>()[..] {
            ["#", pid, started] if started.parse::<u64>().is_ok() => pid.parse().ok(),
            _ => None,
        };
        let (pid, mut segments) = (
            pid.ok_or(Fault::Missing("index of the known kind"))?,
            BTreeSet::new(),
        );
        for line in lines {
            // Before 6.3, lines have no sign.
            if let Some(removed) = line.strip_prefix("- ").and_then(Segment::parse) {
                segments.remove(&removed);
            } else {
                segments.extend(Segment::parse(line.strip_prefix("+ ").unwrap_or(line)));
            }
        }
        Ok(Self {
            pid,
            header,
            segments,
        })
    }
}

impl<'a> Segment<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.splitn(5, ' ');
        let file = fields.next().filter(|it| !it.contains('/'))?;
        let (offset, length) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let class = match fields.next()? {
            "Stat" => Class::Counters,
            "StatDoc" => Class::Description,
            _ => return None,
        };
        Some(Self {
            file,
            offset,
            length,
            class,
            name: fields.next()?,
        })
    }
}
