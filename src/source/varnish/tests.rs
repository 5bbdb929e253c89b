//! What the installed server does not show: other indexes, groups and kinds of counters.

use crate::source::server::fixture::{Values, bytes_with, damaged};

const DESCRIPTION: &str = r#"{"version": "1", "elem": {
    "a": {"name": "n", "index": 0, "ctype": "uint64_t", "type": "counter", "oneliner": "N"},
    "b": {"name": "g", "index": 8, "ctype": "uint64_t", "type": "gauge"},
    "c": {"name": "outside", "index": 12, "ctype": "uint64_t", "type": "gauge"},
    "d": {"name": "narrow", "index": 0, "ctype": "uint32_t", "type": "gauge"},
    "e": {"name": "new", "index": 0, "ctype": "uint64_t", "type": "histogram"}}}"#;

/// The file has segments at 0 and 40 whose `n` is 5 and 6, a hidden one at 80, and the description at 120.
fn input(lines: &str) -> Vec<u8> {
    let head = |at, ready| [(at, ready), (at + 8, 24), (at + 16, 99)];
    let numbers = [
        &head(0, 1)[..],
        &head(40, 1),
        &head(80, 2),
        &head(120, 1),
        &[(24, 5), (32, u64::MAX), (64, 6)],
    ]
    .concat();
    let index = format!(
        "# 1 1700000000\n+ f 120 {} StatDoc 63\n{lines}~~",
        DESCRIPTION.len() + 25
    );
    [
        index.as_bytes(),
        &bytes_with(144, &numbers),
        DESCRIPTION.as_bytes(),
        &[0],
    ]
    .concat()
}

fn read(bytes: &[u8]) -> Option<Values> {
    super::fuzz(tempfile::tempdir().unwrap().path(), bytes)
}

#[test]
fn the_index_decides_which_segments_are_served_and_under_which_names() {
    for (lines, expected) in [
        (
            "+ f 0 40 Stat WAITER.pool0\n",
            &[r#"varnish_waiter_n{id="pool0"} 5"#][..],
        ),
        ("f 0 40 Stat MGT\n", &["varnish_mgt_n 5"]),
        (
            "+ f 0 40 Stat MGT\n- f 0 40 Stat MGT\n+ f 40 40 Stat MGT\n- f 40 40 Stat MG",
            &["varnish_mgt_n 6"],
        ),
        (
            "+ f 80 40 Stat MGT\n+ missing 0 40 Log \n+ ../f 0 40 Stat MAIN\n",
            &[],
        ),
        (
            "+ f 0 40 Stat VBE.boot.b(10.0.0.1)\n",
            &[r#"varnish_backend_n{backend="b",server="10.0.0.1"} 5"#],
        ),
        (
            "+ f 0 40 Stat VBE.reload_2.b\n+ f 40 40 Stat VBE.reload_1.b\n+ f 80 40 Stat VBE.reload_3.b\n",
            &[r#"varnish_backend_n{backend="b",server="unknown"} 5"#],
        ),
        (
            "+ f 0 40 Stat VBE.reload_2.b\n+ f 40 40 Stat VBE.blue.b\n",
            &[
                r#"varnish_backend_n{backend="b",server="unknown"} 5"#,
                r#"varnish_backend_n{backend="blue.b",server="unknown"} 6"#,
            ],
        ),
        (
            "+ f 0 40 Stat SMA.a\n+ f 40 40 Stat SMA.A\n",
            &[
                r#"varnish_sma_n{type="A"} 6"#,
                r#"varnish_sma_n{type="a"} 5"#,
            ],
        ),
    ] {
        let values = read(&input(lines)).unwrap();
        let totals = values
            .iter()
            .filter(|it| it.0.split('{').next().unwrap().ends_with("_n"));
        assert_eq!(
            Vec::from_iter(totals.map(|it| format!("{} {}", it.0, it.1))),
            expected,
            "{lines}"
        );
    }
}

#[test]
fn a_wrapped_gauge_is_zero_and_a_counter_of_an_unknown_kind_is_left_out() {
    let values = read(&input("+ f 0 40 Stat MGT\n")).unwrap();
    let of_manager = Vec::from_iter(
        values
            .iter()
            .filter(|it| it.0.starts_with("varnish_mgt"))
            .map(|it| (it.0.as_str(), *it.1)),
    );
    assert_eq!(of_manager, [("varnish_mgt_g", 0.0), ("varnish_mgt_n", 5.0)]);
}

#[test]
fn another_version_or_writer_or_a_range_outside_the_file_is_refused() {
    let sound = input("+ f 0 40 Stat MGT\n");
    for (part, replacement) in [
        (r#""1""#, r#""2""#),
        ("# 1", "# 2"),
        ("# 1", "% 1"),
        ("0 40", "0 4000"),
    ] {
        let at = memchr::memmem::find(&sound, part.as_bytes()).unwrap();
        assert_eq!(
            read(
                &[
                    &sound[..at],
                    replacement.as_bytes(),
                    &sound[at + part.len()..]
                ]
                .concat()
            ),
            None,
            "{replacement}"
        );
    }
}

proptest::proptest! {
    #![proptest_config(crate::model::testing::seeded())]
    #[test]
    fn no_damage_makes_it_panic(bytes in damaged(input("+ f 0 40 Stat MAIN\n+ f 40 40 Stat VBE.boot.b\n"))) {
        read(&bytes);
    }
}
