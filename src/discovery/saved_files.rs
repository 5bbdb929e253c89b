//! Files named on the command line. Nothing here asks `/proc`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pool_directory::PoolDirectory;
use super::{DiscoveredTarget, Region};
use crate::model::{Problem, Reason};
use crate::os::{Directory, ForeignFile, OpenError};
use crate::source::{HEAD_LENGTH, Sources, Writer};

/// `path` itself, or for a directory the regions in it and in its `hsperfdata_*` directories, and
/// itself if workers have written to it.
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
        let remedy = "name a region, or a directory such as /tmp or /dev/shm that holds some";
        return Err(Problem::new(
            Reason::NoRegion,
            "the directory holds no region",
            remedy,
        ));
    }
    Ok(files)
}

/// A finding with one region, or with an inlet.
pub fn open_saved(path: &Path, sources: &Sources) -> Result<DiscoveredTarget, Problem> {
    open_region(path, sources).or_else(|problem| {
        let by_file = || {
            let mut sources_in_turn = sources
                .iter()
                .filter(|_| problem.reason == Reason::UnknownFormat);
            let (source, inlet) = sources_in_turn
                .find_map(|it| Some((it, it.open_saved(path, &sources.options)?)))?;
            Some(DiscoveredTarget {
                inlet: Some(inlet),
                ..DiscoveredTarget::at_path(path.into(), Some(source))
            })
        };
        by_file()
            .or_else(|| open_pool(path, sources))
            .ok_or(problem)
    })
}

fn open_pool(path: &Path, sources: &Sources) -> Option<DiscoveredTarget> {
    let directory = Directory::open_at(rustix::fs::CWD, path).ok()?;
    let source = directory
        .names(Path::new("."))
        .ok()?
        .find_map(|name| sources.source_of_worker_file(&name))?;
    let pool_directory = PoolDirectory::new(source, Arc::new(directory), path).ok()?;
    Some(DiscoveredTarget {
        inlet: Some(pool_directory.open(None, &sources.options)?),
        info: pool_directory.info(None),
        ..DiscoveredTarget::default()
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
            _ => "the file has the header of no known format, and no line of an Xtensa console"
                .to_owned(),
        };
        return Err(Problem::at(0, Reason::UnknownFormat, cause));
    };
    let mut discovered = DiscoveredTarget::at_path(path.into(), Some(source));
    discovered.regions.push(Region {
        source: Arc::clone(source),
        file: Arc::new(file),
        writer: Writer::Saved,
        mapped: None,
    });
    Ok(discovered)
}
