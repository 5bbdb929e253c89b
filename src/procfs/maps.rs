//! `/proc/<pid>/maps`: which files a process shares, and which code it runs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::Process;
use crate::memory::with_untouched_mapping;
use crate::os::{FileId, ForeignFile, OpenError};

/// One mapping of a file in a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedFile {
    /// The path starts at our root if the process shares our mounts, and otherwise at its own.
    pub path: PathBuf,
    /// The id as `maps` gives it. On overlayfs and btrfs, `stat` gives another.
    pub id: FileId,
    pub deleted: bool,
    pub start: u64,
    end: u64,
}

impl MappedFile {
    /// Whether `file` is the one that is mapped, which also proves that the process can read it.
    pub fn is(&self, file: &ForeignFile) -> bool {
        file.id() == self.id || id_in_maps(file) == Some(self.id)
    }

    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    fn link(&self) -> String {
        format!("map_files/{:x}-{:x}", self.start, self.end)
    }
}

/// Whether this is what `maps` calls shared memory that has no file.
pub fn is_anonymous(path: &Path) -> bool {
    path == Path::new("/dev/zero") || path == Path::new("/anon_hugepage")
}

#[derive(Debug, Default)]
pub struct Maps {
    /// The files that are mapped shared and writable, and the anonymous memory that is shared.
    pub shared: Vec<MappedFile>,
    /// The file names of the executable and its libraries, and of the rare data that is mapped like them.
    pub code: BTreeSet<String>,
}

impl Process {
    /// Keeps only the shared files whose paths are `wanted`, so that a process with very many mappings
    /// costs little memory.
    pub fn maps(&self, wanted: impl Fn(&Path) -> bool) -> io::Result<Maps> {
        const MAX_SHARED: usize = 1024;
        const MAX_CODE: usize = 8192;
        let mut maps = Maps::default();
        self.each_mapped_file(|line| {
            let path = Path::new(OsStr::from_bytes(line.path));
            if matches!(line.permissions, "rw-s" | "rwxs")
                || (line.permissions == "r--s" && is_anonymous(path))
            {
                let is_new = maps.shared.last().is_none_or(|last| last.id != line.id);
                if is_new && maps.shared.len() < MAX_SHARED && wanted(path) {
                    maps.shared.push(line.into_mapped_file());
                }
            } else if line.is_of_loaded_code()
                && maps.code.len() < MAX_CODE
                && let Some(name) = path.file_name()
            {
                maps.code.insert(name.to_string_lossy().into_owned());
            }
        })?;
        Ok(maps)
    }

    /// Finds the first mapping of a library that is loaded. One that is merely mapped whole, as a profiler
    /// might do, has no writable part after it.
    pub fn library(&self, file_name: &str) -> io::Result<Option<MappedFile>> {
        let (mut first_part, mut loaded) = (None, None);
        self.each_mapped_file(|line| {
            let name = line.path.rsplit(|&byte| byte == b'/').next();
            if loaded.is_some() || name != Some(file_name.as_bytes()) {
                return;
            }
            if line.offset == 0 {
                first_part = Some(line.into_mapped_file());
            } else if line.is_data_segment() {
                loaded = first_part.take().filter(|it| it.id == line.id);
            }
        })?;
        Ok(loaded)
    }

    /// Checks one mapping, which is far cheaper than reading `maps` again.
    pub fn still_maps(&self, file: &MappedFile) -> bool {
        !matches!(self.read_link(&file.link()), Err(error) if super::is_gone(&error))
    }

    /// Reaches a file that has lost its name. Needs CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN.
    pub fn open_mapped(&self, file: &MappedFile) -> Result<ForeignFile, OpenError> {
        ForeignFile::reopen(&self.open_with(&file.link(), OFlags::PATH)?)
    }

    pub fn open_executable(&self) -> Result<ForeignFile, OpenError> {
        ForeignFile::reopen(&self.open_with("exe", OFlags::PATH)?)
    }

    fn each_mapped_file(&self, mut visit: impl FnMut(Line<'_>)) -> io::Result<()> {
        let mut reader = BufReader::new(self.open_file("maps")?);
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line)? > 0 {
            if let Some(parsed) = Line::parse(&line) {
                visit(parsed);
            }
            line.clear();
        }
        Ok(())
    }
}

/// Asks the kernel how it names `file` in a list of mappings, by making one.
fn id_in_maps(file: &ForeignFile) -> Option<FileId> {
    let myself = Process::myself().ok()?;
    let look_up = |address: usize| {
        let mut id = None;
        let visited = myself.each_mapped_file(|line| {
            if (line.start..line.end).contains(&(address as u64)) {
                id = Some(line.id);
            }
        });
        visited.ok().and(id)
    };
    with_untouched_mapping(file, look_up).ok()?
}

pub(super) struct Line<'a> {
    start: u64,
    end: u64,
    permissions: &'a str,
    offset: u64,
    id: FileId,
    path: &'a [u8],
    deleted: bool,
}

impl<'a> Line<'a> {
    /// Returns `None` for anonymous memory.
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let mut fields = std::str::from_utf8(fields).ok()?.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let permissions = fields.next()?;
        let offset = u64::from_str_radix(fields.next()?, 16).ok()?;
        let (major, minor) = fields.next()?.split_once(':')?;
        let hex = |text| u32::from_str_radix(text, 16).ok();
        let id = FileId {
            device: rustix::fs::makedev(hex(major)?, hex(minor)?),
            inode: fields.next()?.parse().ok()?,
        };
        let path = path.strip_suffix(b"\n").unwrap_or(path);
        let unlinked = path.strip_suffix(b" (deleted)");
        fields.next().is_none().then_some(Self {
            start: u64::from_str_radix(start, 16).ok()?,
            end: u64::from_str_radix(end, 16).ok()?,
            permissions,
            offset,
            id,
            path: unlinked.unwrap_or(path),
            deleted: unlinked.is_some(),
        })
    }

    /// qemu-user maps its guest's code without the execute bit, so there only the data tells.
    fn is_of_loaded_code(&self) -> bool {
        self.permissions.contains('x') || self.is_data_segment()
    }

    /// A loader makes such a mapping for a file's variables. A file that is mapped whole has none.
    fn is_data_segment(&self) -> bool {
        self.permissions == "rw-p" && self.offset != 0
    }

    fn into_mapped_file(self) -> MappedFile {
        MappedFile {
            path: OsStr::from_bytes(self.path).into(),
            id: self.id,
            deleted: self.deleted,
            start: self.start,
            end: self.end,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_file_its_id_and_its_link() {
        let line = b"00a000-00b000 rw-s 00000000 fe:01 77   /my tmp/hsperfdata_a/1 (deleted)\n";
        let file = Line::parse(line).unwrap().into_mapped_file();
        assert_eq!(file.path, Path::new("/my tmp/hsperfdata_a/1"));
        assert_eq!((file.id.device, file.id.inode), (0xfe01, 77));
        assert!(file.deleted);
        assert_eq!(file.link(), "map_files/a000-b000");
    }

    #[test]
    fn a_library_is_code_under_an_emulator_but_not_when_it_is_mapped_whole() {
        for (mapping, is_code) in [
            ("r-xp 00000000", true),
            ("rw-p 00d35000", true),
            ("r--p 00000000", false),
            ("rw-p 00000000", false),
            ("r--p 00d35000", false),
            ("r--s 00000000", false),
            ("rw-s 00d35000", false),
        ] {
            let text = format!("a000-b000 {mapping} fe:01 77 /jdk/libjvm.so\n");
            let line = Line::parse(text.as_bytes()).unwrap();
            assert_eq!(line.is_of_loaded_code(), is_code, "{mapping}");
        }
    }

    #[test]
    fn anonymous_memory_is_no_file_whatever_it_is_named() {
        assert!(Line::parse(b"a000-b000 rw-p 00000000 00:00 0 \n").is_none());
        assert!(Line::parse(b"a000-b000 rw-s 00000000 00:01 5 [anon_shmem:/mono.1]\n").is_none());
    }
}
