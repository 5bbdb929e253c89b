//! Finds the .NET runtimes that `scripts/install-runtimes` installs, and compiles for them. The benchmark uses this too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const SETTINGS: &str = r#"{"runtimeOptions": {"rollForward": "Major", "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"},
    "configProperties": {"System.Globalization.Invariant": true}}}"#;

/// The directory that holds `dotnet`. That of .NET 10 has the SDK too.
pub fn dotnet_root(release: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("target/tools/dotnet-{release}/lib/dotnet"))
}

/// The only entry of a directory that holds one for each version.
pub fn only_entry(directory: &Path) -> PathBuf {
    let mut entries = directory
        .read_dir()
        .expect("scripts/install-runtimes installs .NET");
    entries.next().unwrap().unwrap().path()
}

pub fn libraries_of(release: u32) -> PathBuf {
    only_entry(&dotnet_root(release).join("shared/Microsoft.NETCore.App"))
}

/// Compiles one file against the libraries of a release, and `more` of them. What is compiled for one release
/// runs on the later ones too.
pub fn compile(source: &Path, release: u32, more: Option<&Path>) -> Vec<u8> {
    let (directory, mut compiler) = (
        tempfile::tempdir().unwrap(),
        Command::new(dotnet_root(10).join("dotnet")),
    );
    compiler.arg(only_entry(&dotnet_root(10).join("sdk")).join("Roslyn/bincore/csc.dll"));
    let libraries = libraries_of(release)
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .chain(more.map(Into::into));
    let libraries = libraries.filter(|it| it.extension().is_some_and(|it| it == "dll"));
    compiler.args(libraries.map(|it| format!("-r:{}", it.display())));
    compiler
        .args(["-nologo", "-optimize", "-out:a.dll"])
        .arg(source)
        .current_dir(&directory);
    assert!(
        compiler
            .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
            .status()
            .unwrap()
            .success()
    );
    fs::read(directory.path().join("a.dll")).unwrap()
}
