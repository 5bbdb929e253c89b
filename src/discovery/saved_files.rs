//! Opens the files that are named on the command line. Nothing here asks `/proc`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::DiscoveredTarget;
use super::pool_directory::PoolDirectory;
use crate::model::{Problem, Reason};
use crate::os::{Directory, ForeignFile, OpenError};
use crate::source::{HEAD_LENGTH, Input, Origin, Region, Source, Sources, WorkerDirectory, Writer};

/// Returns `path` itself if it is a file. For a directory it returns the regions in it and in its
/// runtimes' subdirectories, and the directory itself if it is a pool.
pub fn saved_files(path: &Path, sources: &Sources) -> Result<Vec<PathBuf>, Problem> {
    let list = |directory: &Path| -> Result<Vec<_>, Problem> {
        let entries = directory.read_dir();
        let paths = entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        paths.map_err(|error| OpenError::from(error).into_problem("the directory"))
    };
    if !path.is_dir() || sources.claim(path).is_some() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in list(path)? {
        if sources.claim_directory(&entry).is_some() && entry.is_dir() && !entry.is_symlink() {
            files.extend(list(&entry)?);
        } else {
            files.push(entry);
        }
    }
    let is_region = |file: &Path| !file.is_symlink() && open_region(file, sources).is_ok();
    files.retain(|file| sources.claim(file).is_some() || is_region(file));
    files.extend(open_pool(path, sources).map(|_| path.into()));
    files.sort();
    if files.is_empty() {
        let remedy = "name a counter file, or a directory such as /tmp or /dev/shm that holds some";
        return Err(Problem::new(
            Reason::NoRegion,
            "the directory holds no counter file",
            remedy,
        ));
    }
    Ok(files)
}

/// Opens a region, one file of a pool, a device's log, or a whole pool.
pub fn open_saved(path: &Path, sources: &Sources) -> Result<DiscoveredTarget, Problem> {
    open_region(path, sources).or_else(|problem| {
        let target = match problem.reason {
            Reason::UnknownFormat => {
                open_worker_file(path, sources).or_else(|| open_log(path, sources))
            }
            _ => open_pool(path, sources),
        };
        target.ok_or(problem)
    })
}

fn target_of(path: &Path, source: &Arc<Source>, origin: Origin) -> DiscoveredTarget {
    DiscoveredTarget {
        inputs: vec![Input::new(source, origin)],
        ..DiscoveredTarget::at_path(path.into(), Some(source))
    }
}

fn open_log(path: &Path, sources: &Sources) -> Option<DiscoveredTarget> {
    sources.iter().find_map(|source| {
        let log = source.device.as_ref()?.open_log(path)?;
        Some(target_of(path, source, Origin::Device(log)))
    })
}

fn open_worker_file(path: &Path, sources: &Sources) -> Option<DiscoveredTarget> {
    let (name, parent) = (path.file_name()?, Path::new(".").join(path.parent()?));
    let source = sources.source_of_worker_file(name)?;
    let directory = Arc::new(Directory::open_at(rustix::fs::CWD, &parent).ok()?);
    let directory = WorkerDirectory {
        only: Some(name.into()),
        ..PoolDirectory::new(source, directory, &parent)
            .ok()?
            .for_reading(None)
    };
    Some(target_of(
        path,
        source,
        Origin::Directory(Arc::new(directory)),
    ))
}

fn open_pool(path: &Path, sources: &Sources) -> Option<DiscoveredTarget> {
    let directory = Directory::open_at(rustix::fs::CWD, path).ok()?;
    let mut entries = directory.entries(Path::new(".")).ok()?;
    let source = entries.find_map(|entry| sources.source_of_worker_file(&entry.ok()?.0))?;
    let pool = PoolDirectory::new(source, Arc::new(directory), path).ok()?;
    let origin = Origin::Directory(Arc::new(pool.for_reading(None)));
    Some(DiscoveredTarget {
        info: pool.info(None),
        ..target_of(path, source, origin)
    })
}

fn open_region(path: &Path, sources: &Sources) -> Result<DiscoveredTarget, Problem> {
    let open = || {
        // The operator's own links are followed, but one in a region's place is not theirs.
        if sources.claim(path).is_some() && path.is_symlink() {
            return Err(OpenError::SYMLINK);
        }
        let file = ForeignFile::open_named(path)?;
        Ok((file.copy(HEAD_LENGTH)?, file))
    };
    let (head, file) = open().map_err(|error| error.into_problem("it"))?;
    let Some(source) = sources.detect(path, &head) else {
        let cause = match head.len() {
            0 => "the file is empty".into(),
            length @ ..16 => format!("the file ends after {length} bytes, before any header would"),
            _ => "the file has the header of no known format, and no line of a known device's console"
                .to_owned(),
        };
        return Err(Problem::at(0, Reason::UnknownFormat, cause));
    };
    let region = Region::of_file(file, Writer::Saved);
    Ok(target_of(path, source, Origin::File(region)))
}
