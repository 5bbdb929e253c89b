use proptest::prelude::*;

use super::source;
use crate::model::Reason;
use crate::source::testing::{Reading, mutations, seeded};

const GOLDEN: &[u8] = include_bytes!("../../../tests/fixtures/native/v1-c.bin");
const FIRST_RECORD: usize = 128;

fn patched(offset: usize, bytes: &[u8]) -> Result<Reading, Reason> {
    let mut region = GOLDEN.to_vec();
    region[offset..][..bytes.len()].copy_from_slice(bytes);
    Reading::of(&source(), &region, None).map_err(|problem| problem.reason)
}

/// The offset of the first series record, which follows its family.
fn first_series() -> usize {
    FIRST_RECORD + usize::from(GOLDEN[FIRST_RECORD])
}

#[test]
fn a_newer_version_is_named() {
    let mut region = GOLDEN.to_vec();
    region[8] = 2;
    let problem = Reading::of(&source(), &region, None).unwrap_err();
    assert_eq!(problem.reason, Reason::UnknownVersion);
    assert!(problem.cause.contains("version 2, which is newer"));
}

#[test]
fn an_unfinished_unknown_or_removed_record_is_stepped_over() {
    let whole = patched(0, b"s").unwrap();
    for (field, value) in [(4, 0), (4, 99), (12, 1)] {
        let reading = patched(first_series() + field, &[value]).unwrap();
        assert_eq!(reading.reasons, []);
        assert_eq!(reading.values.len(), whole.values.len() - 1);
    }
}

#[test]
fn a_bad_record_costs_only_itself_and_a_bad_length_the_rest() {
    let whole = patched(0, b"s").unwrap().values.len();
    let stray = patched(first_series() + 8, &[8]).unwrap();
    assert_eq!(
        (stray.values.len(), &stray.reasons[..]),
        (whole - 1, &[Reason::Corrupt][..])
    );
    assert_eq!(
        patched(first_series(), &[3]).unwrap().reasons,
        [Reason::Corrupt]
    );
    assert_eq!(
        patched(32, &[0xf8, 0xff, 0xff, 0x7f]).unwrap_err(),
        Reason::Corrupt
    );
    let cut = Reading::of(&source(), &GOLDEN[..first_series() + 4], None);
    assert_eq!(cut.unwrap().reasons, [Reason::Truncated]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damage_gives_a_problem_or_no_more_series(bytes in mutations(&GOLDEN[..1024])) {
        let whole = patched(0, b"s").unwrap().values.len();
        if let Ok(reading) = Reading::of(&source(), &bytes, None) {
            prop_assert!(reading.values.len() <= whole + 1);
        }
    }
}
