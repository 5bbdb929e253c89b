//! The layouts that no installed server has, built from the sizes in httpd's `scoreboard.h`.

use super::metrics::ApacheFormat;
use crate::process_memory::Fault;
use crate::source::server::fixture::{Values, bytes_with, damaged, read};

/// Three processes of generation 2 with two threads each, of which one replies. The last process is stopping.
fn scoreboard([header, space, step, slot]: [usize; 4]) -> Vec<u8> {
    let (records, slots) = (8 + header, 8 + header + 4 * space);
    let size = slots + 4 * 2 * slot;
    let mut numbers = vec![
        (0, size as u64),
        (8, 4),
        (12, 2),
        (16, 2),
        (24, 1_700_000_000_000_000),
        (records + 2 * step + 8, 1),
    ];
    for row in 0..3 {
        let (record, first) = (records + row * step, slots + 2 * row * slot);
        numbers.extend([
            (record, 100 + row as u64),
            (record + 4, 2),
            (record + 12, 5),
        ]);
        numbers.extend([
            (first + 20, 2),
            (first + slot + 20, 4),
            (first + 32, 10),
            (first + 40, 1000),
            (first + 80, 1),
        ]);
    }
    bytes_with(size, &numbers)
}

fn values(version: &str, bytes: &[u8]) -> Result<Values, Fault> {
    read(
        &mut ApacheFormat::new(version, Box::new(|| Some("event")), Default::default()),
        &[bytes],
    )
    .map(Result::unwrap)
}

#[test]
fn every_layout_gives_the_same_counts_whatever_version_the_executable_claims() {
    for sizes in [
        [24, 32, 32, 248],
        [24, 36, 36, 248],
        [24, 40, 36, 248],
        [24, 40, 36, 264],
        [56, 40, 36, 272],
        [56, 40, 36, 336],
        [56, 40, 40, 336],
    ] {
        for version in ["2.4.6", "2.4.70"] {
            let values = values(version, &scoreboard(sizes)).unwrap();
            for (series, expected) in [
                (r#"apache_workers{state="busy"}"#, 2.0),
                (r#"apache_workers{state="idle"}"#, 2.0),
                (r#"apache_scoreboard{state="reply"}"#, 3.0),
                (r#"apache_processes{state="stopping"}"#, 1.0),
                (r#"apache_connections{state="total"}"#, 15.0),
                ("apache_accesses_total", 30.0),
                ("apache_sent_kilobytes_total", 2.0),
            ] {
                assert_eq!(
                    values[series], expected,
                    "{series} of {sizes:?} as {version}"
                );
            }
            assert_eq!(
                values.contains_key("apache_duration_ms_total"),
                sizes[0] == 56
            );
        }
    }
}

#[test]
fn an_unknown_size_or_state_is_refused() {
    assert!(matches!(
        values("2.6.0", &scoreboard([56, 40, 40, 344])),
        Err(Fault::Missing(_))
    ));
    let mut bytes = scoreboard([56, 40, 40, 336]);
    bytes[64 + 160 + 20] = 11;
    assert_eq!(
        values("2.4.70", &bytes),
        Err(Fault::Invalid("a worker's state"))
    );
}

proptest::proptest! {
    #![proptest_config(crate::model::testing::seeded())]
    #[test]
    fn no_damage_makes_it_panic(bytes in damaged(scoreboard([56, 40, 36, 336]))) {
        super::fuzz(&bytes);
    }
}
