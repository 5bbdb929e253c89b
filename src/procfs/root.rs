//! The file system as a process sees it.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::{Credentials, Process};
use crate::os::{Directory, ForeignFile};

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
            working_directory: self.path_in_link("cwd").unwrap_or_default(),
            owner,
        })
    }
}

impl Root {
    /// Turns a path from procfs into the one that the process would use.
    pub fn inner_path(&self, shown: &Path) -> PathBuf {
        Path::new("/").join(shown.strip_prefix(&self.prefix).unwrap_or(shown))
    }

    pub fn working_directory(&self) -> PathBuf {
        self.inner_path(&self.working_directory)
    }

    /// Opens a file, but only if its mode lets the process read it too.
    pub fn open_file(&self, path: &Path) -> Option<ForeignFile> {
        let path = self.working_directory().join(path);
        let searchable = |parent| {
            let metadata = self.directory.metadata(parent);
            metadata.is_ok_and(|metadata| self.permits(&metadata, 0o1))
        };
        if !path.ancestors().skip(1).all(searchable) {
            return None;
        }
        let file = self.directory.open_file(&path).ok()?;
        self.permits(file.metadata(), 0o4).then_some(file)
    }

    /// Reads a small file as `open_file` allows, and returns its metadata too.
    pub fn read_text(&self, path: &Path) -> Option<(String, Metadata)> {
        let file = self.open_file(path)?;
        let length = usize::try_from(file.metadata().len()).ok();
        let bytes = file.copy(length.filter(|&it| it <= TEXT_LIMIT)?).ok()?;
        Some((
            String::from_utf8_lossy(&bytes).into_owned(),
            file.metadata().clone(),
        ))
    }

    pub fn permits(&self, metadata: &Metadata, wanted: u32) -> bool {
        self.owner.permits(metadata, wanted)
    }

    /// Looks `inner_uid` up in the process's own passwd file. Ours would name another user.
    pub fn user_name(&self, inner_uid: u32) -> Option<String> {
        let (passwd, _) = self.read_text(Path::new("/etc/passwd"))?;
        passwd.lines().find_map(|line| {
            let mut fields = line.split(':');
            let name = fields.next().filter(|name| !name.is_empty())?;
            (fields.nth(1)?.parse() == Ok(inner_uid)).then(|| name.to_owned())
        })
    }
}
