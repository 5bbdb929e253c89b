//! The file system as a process sees it.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::{Credentials, Process};
use crate::os::Directory;

/// This is enough for a passwd file or a file of options.
const TEXT_LIMIT: usize = 1 << 20;

pub struct Root {
    pub directory: Directory,
    /// What procfs puts before the paths of a process that has called `chroot`.
    prefix: PathBuf,
    working_directory: PathBuf,
    owner: Credentials,
}

impl Process {
    pub fn root(&self, owner: Credentials) -> io::Result<Root> {
        Ok(Root {
            directory: Directory::open_at(&self.directory, &*self.path_of("root"))?,
            prefix: self.read_link("root")?,
            working_directory: self.read_link("cwd").unwrap_or_default(),
            owner,
        })
    }
}

impl Root {
    /// Turns a path from procfs into the one that the process would use.
    pub fn inner_path(&self, shown: &Path) -> PathBuf {
        Path::new("/").join(shown.strip_prefix(&self.prefix).unwrap_or(shown))
    }

    /// Reads a small file, but only if its mode lets the process read it too.
    pub fn read_text(&self, path: &Path) -> Option<String> {
        let path = self.inner_path(&self.working_directory).join(path);
        let searchable = |parent| {
            let metadata = self.directory.metadata(parent);
            metadata.is_ok_and(|metadata| self.permits(&metadata, 0o1))
        };
        if !path.ancestors().skip(1).all(searchable) {
            return None;
        }
        let file = self.directory.open_file(&path).ok()?;
        let length = usize::try_from(file.metadata().len()).ok()?;
        if length > TEXT_LIMIT || !self.permits(file.metadata(), 0o4) {
            return None;
        }
        Some(String::from_utf8_lossy(&file.copy(length).ok()?).into_owned())
    }

    pub fn permits(&self, metadata: &Metadata, wanted: u32) -> bool {
        self.owner.permits(metadata, wanted)
    }

    /// Looks `inner_uid` up in the process's own passwd file. Ours would name another user.
    pub fn user_name(&self, inner_uid: u32) -> Option<String> {
        let passwd = self.read_text(Path::new("/etc/passwd"))?;
        passwd.lines().find_map(|line| {
            let mut fields = line.split(':');
            let name = fields.next().filter(|name| !name.is_empty())?;
            (fields.nth(1)?.parse() == Ok(inner_uid)).then(|| name.to_owned())
        })
    }
}
