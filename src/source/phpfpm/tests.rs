//! The layouts that no installed server has, built from the fields in PHP's `fpm_scoreboard.h`.

use super::metrics::FpmFormat;
use crate::process_memory::Fault;
use crate::source::server::fixture::{START, Values, bytes_with, damaged, read};

const DATE: u64 = 1_700_000_000;

/// A pool of five slots that has accepted 77 requests, and has an idle worker in each of `used`. `shift` is 8 in the late form.
fn pool(name: &str, shift: usize, slots: usize, tail: &[u64], used: &[usize]) -> Vec<u8> {
    let name_at = 16 + shift / 8 * 12;
    let mut numbers = vec![
        (name_at + 32, 2),
        (shift + 56, DATE),
        (shift + 64, used.len() as u64),
        (shift + 80, 77),
        (shift + 104, 5),
    ];
    numbers.extend(
        tail.iter()
            .enumerate()
            .map(|(index, &word)| (shift + 120 + 8 * index, word)),
    );
    for at in used.iter().map(|it| slots + 1168 * it) {
        numbers.extend([
            (at + 16, 1),
            (at + 24, DATE),
            (at + 32, 4321),
            (at + 40, 11),
            (at + 48, 1),
        ]);
    }
    let mut bytes = bytes_with(slots + 5 * 1168, &numbers);
    bytes[name_at..][..name.len()].copy_from_slice(name.as_bytes());
    bytes
}

fn values(mappings: &[&[u8]]) -> Result<Values, Fault> {
    read(&mut FpmFormat::new(0.0, Default::default()), mappings).map(Result::unwrap)
}

#[test]
fn every_layout_is_told_by_its_bytes() {
    for (release, shift, slots, tail, peak) in [
        ("7.4.24", 0, 160, &[START + 160][..], None),
        ("7.4.33", 0, 120, &[], None),
        ("8.2", 0, 128, &[0], None),
        ("8.3.16", 8, 136, &[0], None),
        ("8.4.2", 0, 136, &[2 << 20, 0], Some(2097152.0)),
        ("8.4.3", 8, 144, &[2 << 20, 0], Some(2097152.0)),
    ] {
        let values = values(&[&pool("www", shift, slots, tail, &[0, 3])]).unwrap();
        assert_eq!(
            values[r#"phpfpm_accepted_connections{pool="www"}"#], 77.0,
            "{release}"
        );
        assert_eq!(
            values
                .get(r#"phpfpm_memory_peak_bytes{pool="www"}"#)
                .copied(),
            peak,
            "{release}"
        );
        let requests = Vec::from_iter(
            values
                .iter()
                .filter(|it| it.0.starts_with("phpfpm_process_requests"))
                .map(|it| format!("{} {}", it.0, it.1)),
        );
        assert_eq!(
            requests,
            [0, 3].map(|it| format!(r#"phpfpm_process_requests{{pool="www",child="{it}"}} 11"#)),
            "{release}"
        );
    }
}

#[test]
fn a_pool_without_workers_gives_its_header_and_an_unknown_tail_is_refused() {
    let values_without_workers = values(&[&pool("www", 8, 144, &[0, 0], &[])]).unwrap();
    assert_eq!(
        values_without_workers[r#"phpfpm_total_processes{pool="www"}"#],
        0.0
    );
    assert!(!values_without_workers.contains_key(r#"phpfpm_memory_peak_bytes{pool="www"}"#));
    assert!(matches!(
        values(&[&pool("www", 8, 152, &[], &[0])]),
        Err(Fault::Missing(_))
    ));
}

#[test]
fn pools_whose_names_are_cut_to_the_same_are_parted() {
    let bytes = pool("shop", 0, 128, &[], &[0]);
    let up = Vec::from_iter(
        values(&[&bytes, &bytes])
            .unwrap()
            .into_keys()
            .filter(|it| it.starts_with("phpfpm_up")),
    );
    assert_eq!(
        up,
        [r#"phpfpm_up{pool="shop"}"#, r#"phpfpm_up{pool="shop#2"}"#]
    );
}

proptest::proptest! {
    #![proptest_config(crate::model::testing::seeded())]
    #[test]
    fn no_damage_makes_it_panic(
        pool in damaged(pool("www", 8, 144, &[], &[0, 1])),
        opcache in damaged(std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/phpfpm/opcache-8.2.bin")).unwrap()),
    ) {
        super::fuzz(&pool);
        super::fuzz(&opcache);
    }
}
