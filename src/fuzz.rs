//! What the targets in `fuzz/` run. A source's bytes go all the way to a scrape, which is checked.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue};

use crate::config::Config;
use crate::discovery::{Change, Location, TargetKey, open_saved};
use crate::export::prometheus::{self, Format};
use crate::http::negotiate;
use crate::os::ForeignFile;
use crate::targets::Collector;

/// With a rule, so that the raw counters are listed too.
static CONFIG: LazyLock<Config> =
    LazyLock::new(|| toml::from_str("[[rule]]\ncounter = 'sun.gc.policy.gc*'").unwrap());

pub fn hotspot(bytes: &[u8]) {
    saved("hsperfdata_a/1", bytes);
}

/// Damage to the memory of a captured JVM.
pub fn jvm_memory(bytes: &[u8]) {
    crate::source::fuzz_jvm_memory(bytes);
}

/// As a library's file, and as the path of a `[[field]]`.
pub fn symbols(bytes: &[u8]) {
    crate::process_memory::find_private_symbols(bytes, &["count", "f"]);
    drop(crate::model::FieldPath::try_from(
        String::from_utf8_lossy(bytes).into_owned(),
    ));
}

/// As the code, the metadata and the objects of a .NET runtime.
pub fn dotnet(bytes: &[u8]) {
    crate::source::fuzz_dotnet(bytes);
}

/// As a pool's scoreboard, and as OPcache.
pub fn phpfpm(bytes: &[u8]) {
    crate::source::fuzz_phpfpm(bytes);
}

pub fn apache(bytes: &[u8]) {
    crate::source::fuzz_apache(bytes);
}

pub fn nginx(bytes: &[u8]) {
    crate::source::fuzz_nginx(bytes);
}

/// As an index, and after `~~` the file that it lists.
pub fn varnish(bytes: &[u8]) {
    crate::source::fuzz_varnish(&Scratch::new().0, bytes);
}

pub fn mono(bytes: &[u8]) {
    saved("mono.1", bytes);
}

pub fn native(bytes: &[u8]) {
    saved("shm_counters.1", bytes);
}

pub fn xtensa(bytes: &[u8]) {
    saved("board.log", bytes);
}

/// Steps, parted by `~~`. Each has a byte that chooses a file, and then its content; with none,
/// the file is removed.
pub fn python(bytes: &[u8]) {
    const NAMES: [&str; 12] = [
        "counter_1",
        "counter_2",
        "counter_archive",
        "histogram_1",
        "histogram_2-0",
        "summary_1",
        "gauge_all_1",
        "gauge_liveall_2-0",
        "gauge_min_1",
        "gauge_livesum_1",
        "gauge_mostrecent_1",
        "gauge_mostrecent_2",
    ];
    let directory = Scratch::new();
    fs::write(directory.0.join("counter_0.db"), 8_u64.to_ne_bytes()).unwrap();
    let collector = attach(&directory.0).unwrap();
    let mut rest = bytes;
    for _ in 0..8 {
        let end = rest
            .windows(2)
            .position(|it| it == b"~~")
            .unwrap_or(rest.len());
        let Some((choice, content)) = rest[..end].split_first() else {
            return;
        };
        let path = directory
            .0
            .join(format!("{}.db", NAMES[usize::from(*choice) % NAMES.len()]));
        match content {
            [] => drop(fs::remove_file(path)),
            _ => fs::write(path, content).unwrap(),
        }
        check(&collector);
        rest = rest.get(end + 2..).unwrap_or_default();
    }
}

/// Also as the command line of each runtime.
pub fn procfs(bytes: &[u8]) {
    let command_line = crate::procfs::parse_as_every_file(bytes);
    for source in CONFIG.sources().iter() {
        source.runtime.map(|it| it.program(&command_line));
        source.directory.as_ref().map(|it| {
            (
                it.program(&command_line),
                it.application(&command_line, Path::new("/")),
            )
        });
    }
    crate::source::process::group_of_thread(&String::from_utf8_lossy(bytes));
    crate::source::fuzz_jvm_launch(bytes);
}

pub fn accept(bytes: &[u8]) {
    let mut headers = HeaderMap::new();
    for value in bytes
        .split(|&byte| byte == b'\n')
        .filter_map(|it| HeaderValue::from_bytes(it).ok())
        .take(8)
    {
        for name in [
            "accept",
            "accept-encoding",
            "x-prometheus-scrape-timeout-seconds",
        ] {
            headers.append(name, value.clone());
        }
    }
    negotiate::format(&headers);
    negotiate::accepts_gzip(&headers);
    assert!((0.1..=120.0).contains(&negotiate::timeout(&headers).as_secs_f64()));
}

fn saved(name: &str, bytes: &[u8]) {
    let directory = Scratch::new();
    let path = directory.0.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    attach(&path).inspect(check);
    let sources = CONFIG.sources();
    if let Some(inventory) = sources.detect(&path, bytes).and_then(|it| it.inventory) {
        drop(inventory(
            &ForeignFile::open_named(&path).unwrap(),
            &sources.options,
        ));
    }
}

fn attach(path: &Path) -> Option<Collector> {
    let discovered = open_saved(path, &CONFIG.sources()).ok()?;
    let key = TargetKey {
        created: Duration::ZERO,
        location: Location::Path(path.into()),
    };
    let collector = Collector::new(CONFIG.collect_config());
    collector.apply([Change::Found(key, discovered.into())]);
    Some(collector)
}

/// Each series is there once, under a legal name, and the target's status is its own.
fn check(collector: &Collector) {
    let mut body = Vec::new();
    prometheus::encode(collector.snapshot(None), Format::OpenMetrics, &mut body).unwrap();
    let body = String::from_utf8(body).unwrap();
    let mut seen = HashSet::new();
    for line in body
        .split_terminator('\n')
        .filter(|line| !line.starts_with('#'))
    {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let name = series.split('{').next().unwrap();
        assert!(
            name.bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"_:".contains(&it)),
            "{line}"
        );
        assert!(
            value.parse::<f64>().is_ok() && seen.insert(series),
            "{line}"
        );
    }
    assert_eq!(
        seen.iter()
            .filter(|it| it.starts_with("shm_target_up"))
            .count(),
        1
    );
    assert!(!seen.iter().any(|it| it.starts_with("shm_exporter_")));
    assert!(!body.contains("reason=\"internal_error\""));
}

struct Scratch(PathBuf);

impl Scratch {
    fn new() -> Self {
        let path = PathBuf::from(format!(
            "/dev/shm/shm_exporter-fuzz-{}",
            rustix::thread::gettid()
        ));
        drop(fs::remove_dir_all(&path));
        fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.0));
    }
}

#[test]
fn every_seed_and_every_find_passes() {
    type Target = fn(&[u8]);
    let targets: [(_, Target); 14] = [
        ("hotspot", hotspot),
        ("jvm_memory", jvm_memory),
        ("symbols", symbols),
        ("dotnet", dotnet),
        ("phpfpm", phpfpm),
        ("apache", apache),
        ("nginx", nginx),
        ("varnish", varnish),
        ("mono", mono),
        ("native", native),
        ("python", python),
        ("xtensa", xtensa),
        ("procfs", procfs),
        ("accept", accept),
    ];
    for (name, target) in targets {
        let inputs = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fixtures")
            .join(name);
        for input in inputs.read_dir().unwrap() {
            target(&fs::read(input.unwrap().path()).unwrap());
        }
    }
}
