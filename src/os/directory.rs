//! Resolves paths below a directory that someone else controls, such as a container's root.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path};

use rustix::fs::{Dir, FsWord, Mode, OFlags, ResolveFlags, StatVfs, fstatfs, openat, openat2};
use rustix::io::Errno;

use super::foreign_file::{ForeignFile, OpenError, READ_FLAGS};

const HANDLE_FLAGS: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// An open directory. No path that is given to it follows a link or leads outside it.
#[derive(Debug)]
pub struct Directory(OwnedFd);

impl Directory {
    /// Opens the directory itself. Here links are followed: the path is ours or the operator's.
    pub fn open_at(parent: impl AsFd, path: impl AsRef<Path>) -> io::Result<Self> {
        let flags = HANDLE_FLAGS | OFlags::DIRECTORY;
        Ok(Self(openat(parent, path.as_ref(), flags, Mode::empty())?))
    }

    pub fn subdirectory(&self, path: &Path) -> io::Result<Self> {
        Ok(Self(self.resolve(path, HANDLE_FLAGS | OFlags::DIRECTORY)?))
    }

    pub fn open_file(&self, path: &Path) -> Result<ForeignFile, OpenError> {
        match ForeignFile::reopen(&self.resolve(path, HANDLE_FLAGS)?) {
            // Reopening needs a mounted /proc.
            Err(error) if error.is(io::ErrorKind::NotFound) => {
                ForeignFile::adopt(self.resolve(path, READ_FLAGS)?)
            }
            outcome => outcome,
        }
    }

    /// Opens a file that the kernel makes up, if it is on a file system of one of these types. Reading
    /// such a file cannot hang.
    pub fn open_kernel_file(&self, name: &str, types: &[FsWord]) -> Option<File> {
        let is_kernels = |file: &OwnedFd| fstatfs(file).is_ok_and(|it| types.contains(&it.f_type));
        // The first look opens nothing, since a device may be mounted in the file's place.
        self.resolve(name.as_ref(), HANDLE_FLAGS)
            .ok()
            .filter(is_kernels)?;
        let file = self.resolve(name.as_ref(), READ_FLAGS).ok();
        file.filter(is_kernels).map(File::from)
    }

    /// Describes a link itself, not what it points to.
    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        File::from(self.resolve(path, HANDLE_FLAGS)?).metadata()
    }

    pub fn file_system(&self, path: &Path) -> io::Result<StatVfs> {
        Ok(rustix::fs::fstatvfs(self.resolve(path, HANDLE_FLAGS)?)?)
    }

    /// The name and inode of each entry of the subdirectory `path`, in no order. After an error
    /// the listing is incomplete, and says nothing about which files exist.
    pub fn entries(
        &self,
        path: &Path,
    ) -> io::Result<impl Iterator<Item = io::Result<(OsString, u64)>> + use<>> {
        let listing = Dir::new(self.resolve(path, READ_FLAGS | OFlags::DIRECTORY)?)?;
        let entries = listing.map(|entry| {
            let entry = entry?;
            let name = OsString::from_vec(entry.file_name().to_bytes().to_vec());
            Ok((name, entry.ino()))
        });
        Ok(entries.filter(|it| !matches!(it, Ok((name, _)) if name == "." || name == "..")))
    }

    fn resolve(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let how = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS | ResolveFlags::NO_SYMLINKS;
        let flags = flags | OFlags::NOFOLLOW;
        match openat2(&self.0, path, flags, Mode::empty(), how) {
            // Kernels before 5.6 and systemd's sandboxes give ENOSYS, old seccomp profiles
            // EPERM, and a rename during the walk EAGAIN.
            Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN) => self.walk(path, flags),
            outcome => outcome,
        }
    }

    /// Does what `resolve` does without `openat2`, one component at a time.
    fn walk(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let mut names = Vec::new();
        for component in path.components() {
            match component {
                Component::Normal(name) => names.push(name),
                Component::ParentDir => drop(names.pop()),
                _ => {}
            }
        }
        let last = names.pop().unwrap_or(".".as_ref());
        let step = HANDLE_FLAGS | OFlags::DIRECTORY | OFlags::NOFOLLOW;
        let mut parent = None;
        for name in names {
            let from = parent.as_ref().unwrap_or(&self.0);
            parent = Some(openat(from, name, step, Mode::empty())?);
        }
        let from = parent.as_ref().unwrap_or(&self.0);
        openat(from, last, flags | OFlags::NOFOLLOW, Mode::empty())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use rustix::fs::{CWD, FileType, mknodat};

    use super::*;

    #[test]
    fn both_resolvers_stay_inside_and_open_regular_files_only() {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("root");
        fs::create_dir_all(root.join("tmp")).unwrap();
        fs::write(outer.path().join("secret"), "outside").unwrap();
        fs::write(root.join("tmp/region"), "inside").unwrap();
        symlink(outer.path().join("secret"), root.join("tmp/link")).unwrap();
        symlink(outer.path(), root.join("way_out")).unwrap();
        mknodat(CWD, root.join("tmp/fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();

        let directory = Directory::open_at(CWD, &root).unwrap();
        let with_openat2 = |path: &Path| directory.open_file(path);
        let without = |path: &Path| ForeignFile::reopen(&directory.walk(path, HANDLE_FLAGS)?);
        let resolvers: [&dyn Fn(&Path) -> _; 2] = [&with_openat2, &without];
        for open in resolvers {
            let read = |path: &str| open(path.as_ref()).map(|file| file.copy(64).unwrap());
            let refusal = |path| read(path).unwrap_err().to_string();
            assert_eq!(read("/tmp/region").unwrap(), b"inside");
            assert_eq!(read("/../../tmp/region").unwrap(), b"inside");
            assert!(read("../secret").is_err());
            assert!(read("/way_out/secret").is_err());
            assert!(refusal("/tmp/link").contains("symbolic link"));
            assert!(refusal("/tmp/fifo").contains("FIFO"));
            assert!(refusal("/tmp").contains("directory"));
        }
    }
}
