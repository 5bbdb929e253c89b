//! What happens to a directory. The merge itself is compared with the library in `tests/it`.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::pool_reader::PoolReader;
use crate::model::{Reason, Row};
use crate::os::Directory;
use crate::os::thread_pool::Queue;
use crate::source::testing::Reading;
use crate::source::{MappedFiles, ParsePermit, Reader, ReaderOptions, WorkerDirectory};

struct Fixture(tempfile::TempDir, Mutex<PoolReader>, Arc<WorkerDirectory>);

impl Fixture {
    fn new(files: &[(&str, f64)]) -> Self {
        let path = tempfile::tempdir().unwrap();
        let directory = Directory::open_at(rustix::fs::CWD, path.path()).unwrap();
        let directory = Arc::new(WorkerDirectory {
            directory: Arc::new(directory),
            queue: Queue::NewDirectories,
            on_behalf_of: None,
            only: None,
            mapped_files: Mutex::default(),
        });
        let pool_reader = PoolReader::new(Arc::clone(&directory), Default::default());
        let fixture = Self(path, pool_reader.into(), directory);
        files
            .iter()
            .for_each(|&(id, value)| fixture.write(id, value));
        fixture
    }

    fn path(&self, id: &str) -> std::path::PathBuf {
        self.0.path().join(format!("counter_{id}.db"))
    }

    fn write(&self, id: &str, value: f64) {
        fs::write(self.path(id), file(r#"["a", "a_total", {}, "A."]"#, value)).unwrap();
    }

    fn remove(&self, id: &str) {
        fs::remove_file(self.path(id)).unwrap();
    }

    fn read(&self) -> Reading {
        let mut row = Row::default();
        Reading::evaluate(
            &self
                .1
                .lock()
                .read(&mut row, &mut ParsePermit::new(true))
                .unwrap()
                .unwrap(),
            &mut row,
        )
    }

    #[track_caller]
    fn expect(&self, total: f64, reasons: &[Reason]) {
        let reading = self.read();
        assert_eq!(
            (reading.get("a_total"), &reading.reasons[..]),
            (Some(total), reasons)
        );
    }

    fn maintain(&self, mapped: &[&str]) {
        let mapped_files = MappedFiles {
            mapped: HashSet::from_iter(mapped.iter().map(|id| format!("counter_{id}.db").into())),
            horizon: SystemTime::now() + Duration::from_secs(1),
        };
        *self.2.mapped_files.lock() = (!mapped.is_empty()).then(|| Arc::new(mapped_files));
        self.1.lock().maintain(&ReaderOptions::default());
    }
}

fn file(key: &str, value: f64) -> Vec<u8> {
    let padded = format!("{key:<0$}", (key.len() + 5).next_multiple_of(8) - 4);
    let used = 8 + 4 + padded.len() as i32 + 16;
    let head = [used, 0, key.len() as i32].map(i32::to_ne_bytes);
    [
        head.as_flattened(),
        padded.as_bytes(),
        &value.to_ne_bytes(),
        &[0; 8],
    ]
    .concat()
}

#[test]
fn an_empty_or_corrupt_file_keeps_its_last_values() {
    let fixture = Fixture::new(&[("1", 10.0), ("2", 5.0)]);
    fixture.expect(15.0, &[]);
    for damage in [
        &b""[..],
        &[0; 64],
        &[0xff; 64],
        &file("[not json]", 1.0),
        &file("[]", 1.0)[..20],
    ] {
        fs::write(fixture.path("2"), damage).unwrap();
        fixture.expect(15.0, &[Reason::UnreadableFile]);
    }
    fixture.write("2", 6.0);
    fixture.expect(16.0, &[]);
}

#[test]
fn a_vanished_file_counts_once_until_the_directory_is_emptied() {
    let fixture = Fixture::new(&[("1", 10.0), ("2", 5.0)]);
    fixture.expect(15.0, &[]);
    fixture.write("2", 6.0);
    fixture.remove("2");
    fixture.expect(16.0, &[Reason::VanishedFile]);
    fixture.write("2", 7.0);
    fixture.expect(17.0, &[]);
    fixture.remove("2");
    fixture.write("2", 1.0);
    fixture.expect(18.0, &[Reason::VanishedFile]);
    fixture.remove("1");
    fixture.remove("2");
    fixture.write("1", 2.0);
    fixture.expect(2.0, &[]);
}

#[test]
fn totals_that_move_to_an_archive_count_once_in_either_order() {
    let fixture = Fixture::new(&[("1", 10.0), ("2", 5.0), ("3", 0.1), ("archive", 100.0)]);
    fixture.expect(115.1, &[]);
    fixture.write("archive", 105.0);
    fixture.remove("2");
    fixture.expect(115.1, &[]);
    fixture.remove("3");
    fixture.expect(115.1, &[Reason::VanishedFile]);
    fixture.write("archive", 105.1);
    fixture.expect(115.1, &[]);
}

#[test]
fn the_start_is_that_of_the_oldest_file_until_the_directory_is_emptied() {
    let fixture = Fixture::new(&[]);
    let create = |id, value| {
        // A file's times come from a clock that may tick only every 10 ms.
        std::thread::sleep(Duration::from_millis(20));
        fixture.write(id, value);
        let created = fs::metadata(fixture.path(id)).unwrap().created().ok();
        created.map(|it| {
            it.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap()
                .as_secs_f64()
        })
    };
    let started = || {
        let outcome = fixture
            .1
            .lock()
            .read(&mut Row::default(), &mut ParsePermit::new(true));
        outcome.unwrap().unwrap().info.started
    };
    let first = create("1", 10.0);
    create("2", 5.0);
    assert_eq!(started(), first);
    fixture.remove("1");
    assert_eq!(started(), first);
    create("archive", 15.0);
    fixture.remove("2");
    assert_eq!(started(), first);
    fixture.remove("archive");
    let second = create("3", 500.0);
    assert_eq!(started(), second);
}

#[test]
fn a_renamed_file_counts_once() {
    let fixture = Fixture::new(&[("1", 100.0), ("2", 7.0)]);
    fixture.expect(107.0, &[]);
    fs::rename(fixture.path("1"), fixture.path("dead1")).unwrap();
    fixture.expect(107.0, &[]);
}

#[test]
fn a_masters_file_of_zeros_does_not_hide_a_restart() {
    let fixture = Fixture::new(&[("1", 0.0), ("7", 100.0)]);
    fixture.expect(100.0, &[]);
    for (id, value) in [("1", 0.0), ("7", 5.0)] {
        fixture.remove(id);
        fixture.write(id, value);
    }
    fixture.expect(5.0, &[]);
}

#[test]
fn a_header_that_loses_entries_is_damage() {
    let fixture = Fixture::new(&[("1", 100.0), ("2", 7.0)]);
    let short = fs::read(fixture.path("1")).unwrap();
    let mut long = [&short[..], &file(r#"["b", "b_total", {}, "B."]"#, 1.0)[8..]].concat();
    let used = long.len() as i32;
    long[..4].copy_from_slice(&used.to_ne_bytes());
    for (content, reasons) in [(long, &[][..]), (short, &[Reason::UnreadableFile])] {
        fs::write(fixture.path("1"), content).unwrap();
        fixture.expect(107.0, reasons);
    }
}

#[test]
fn what_an_archive_gains_from_an_unseen_worker_is_not_set_against_a_later_loss() {
    let fixture = Fixture::new(&[("1", 100.0), ("2", 10.0), ("archive", 1000.0)]);
    fixture.expect(1110.0, &[]);
    fixture.write("archive", 1050.0);
    fixture.expect(1160.0, &[]);
    std::thread::sleep(Duration::from_millis(1100));
    fixture.expect(1160.0, &[]);
    fixture.remove("1");
    fixture.expect(1160.0, &[Reason::VanishedFile]);
}

#[test]
fn an_application_may_reset_a_counter() {
    let fixture = Fixture::new(&[("1", 10.0), ("2", 5.0)]);
    fixture.expect(15.0, &[]);
    fixture.write("2", 0.0);
    fixture.expect(10.0, &[]);
}

#[test]
fn a_cached_file_is_not_read_until_its_id_is_back_or_no_worker_is_seen() {
    let fixture = Fixture::new(&[("1", 1.0), ("2", 10.0), ("3", 100.0)]);
    fixture.expect(111.0, &[]);
    fixture.maintain(&["1"]);
    for (id, value) in [("1", 2.0), ("2", 20.0), ("3", 200.0), ("4", 1000.0)] {
        fixture.write(id, value);
    }
    fixture.expect(1112.0, &[]);
    fixture.maintain(&["1", "2"]);
    fixture.expect(1122.0, &[]);
    fixture.maintain(&[]);
    fixture.expect(1222.0, &[]);
}

#[test]
fn names_are_whole_and_legal_and_a_conflict_is_reported() {
    let fixture = Fixture::new(&[("1", 1.0)]);
    for (name, key) in [
        (
            "gauge_all_worker_10",
            r#"["g.x", "g.x", {"b": "\ud800\\ud800\ud83d\ude00", "pid": "7"}]"#,
        ),
        (
            "gauge_liveall_5713-0",
            r#"["r","r",["code","none"],[200,null]]"#,
        ),
        ("gauge_max_1", r#"["a", "a", [], []]"#),
    ] {
        fs::write(fixture.0.path().join(format!("{name}.db")), file(key, 3.0)).unwrap();
    }
    let reading = fixture.read();
    let expected = [
        "a",
        "a_total",
        "g_x{\u{fffd}\\ud800😀,7,worker_10}",
        "r{200,5713}",
    ];
    assert_eq!(Vec::from_iter(reading.values.keys()), expected);
    assert_eq!(reading.reasons, [Reason::TypeConflict]);
}

#[test]
fn ruby_counters_that_differ_only_in_total_are_not_added() {
    let fixture = Fixture::new(&[]);
    let write = |name: &str, metric: &str, value| {
        let key = format!(r#"["{metric}","{metric}",[],[]]"#);
        fs::write(fixture.0.path().join(name), file(&key, value)).unwrap();
    };
    write("counter_1-0.db", "jobs", 3.0);
    write("counter_2-0.db", "jobs_total", 40.0);
    write("counter_3-0.db", "conns_total", 5.0);
    write("gauge_max_3-0.db", "conns", 6.0);
    write("counter_4-0.db", "alone", 7.0);
    let reading = fixture.read();
    for (series, value) in [
        ("jobs", 3.0),
        ("jobs_total", 40.0),
        ("conns_total", 5.0),
        ("conns", 6.0),
        ("alone_total", 7.0),
    ] {
        assert_eq!(reading.get(series), Some(value), "{series}");
    }
}
