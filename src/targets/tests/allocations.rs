//! What a scrape allocates, which unlike its time is the same in every run.

use super::*;
use crate::os::ForeignFile;
use crate::source::{Input, Origin, Region, Writer};

/// Counts the allocations of one more scrape, and the bytes that its snapshot holds.
fn cost_of_scrape(fixture: &Fixture) -> (u64, i64) {
    drop(fixture.collector.snapshot(None));
    let mut snapshot = None;
    let cost = allocation_counter::measure(|| snapshot = Some(fixture.collector.snapshot(None)));
    (cost.count_total, cost.bytes_current)
}

#[test]
fn one_more_series_takes_no_allocation_and_at_most_nine_bytes_in_a_snapshot() {
    let [least, small, few, many] = [10, 110, 300, 1300].map(|count| {
        let (fixture, names) = (Fixture::new(""), (0..count).map(|it| format!("c{it}")));
        let names = Vec::from_iter(names);
        fixture.add(1, "shop", &Vec::from_iter(names.iter().map(String::as_str)));
        cost_of_scrape(&fixture)
    });
    // A small reader keeps its values, and shares them with the snapshot.
    assert_eq!(small, least);
    assert_eq!((many.0 - few.0, many.1 - few.1), (0, 9 * 1000));
}

#[test]
fn jvms_of_one_layout_share_their_text_and_each_takes_few_allocations() {
    const COUNT: u32 = 100;
    let fixture = Fixture::new("");
    let sources = config("").sources;
    let add = |number| {
        let file = ForeignFile::open_named("tests/fixtures/hotspot/jdk17-g1.bin".as_ref()).unwrap();
        let source = sources
            .detect("".as_ref(), &file.copy(64).unwrap())
            .unwrap();
        let writer = Writer::Process {
            started: Duration::ZERO,
            monotonic_lead: 0.0,
        };
        let origin = Origin::File(Region::of_file(file, writer));
        let target = DiscoveredTarget {
            inputs: vec![Input::new(source, origin)],
            ..DiscoveredTarget::default()
        };
        fixture.announce(number, target);
    };
    add(0);
    let kept = allocation_counter::measure(|| (1..=COUNT).for_each(add));
    let bytes_each = kept.bytes_current / i64::from(COUNT);
    let allocations_each = cost_of_scrape(&fixture).0 / u64::from(COUNT);
    assert!(
        bytes_each <= 13_000 && allocations_each <= 6,
        "{bytes_each} {allocations_each}"
    );
}
