//! Links `libmono-profiler-shm.so` to the library. Mono opens that name, and cargo allows no hyphen
//! in a library's name.

use std::io::ErrorKind;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The library must never be unloaded, since its threads keep running after Mono closes it.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    let build = out.ancestors().find(|it| it.ends_with("build"));
    let Some(link) = build.map(|it| it.with_file_name("libmono-profiler-shm.so")) else {
        return;
    };
    match std::os::unix::fs::symlink("libmono_profiler_shm.so", &link) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            println!(
                "cargo::warning=cannot make {link:?}: {error}; rename libmono_profiler_shm.so by hand"
            );
        }
        _ => {}
    }
}
