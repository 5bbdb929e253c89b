//! Generated regions: what no capture holds, and what no Mono would write.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::model::Reason;
use crate::source::RawValue;
use crate::source::counter_type::CounterType;
use crate::source::testing::{Reading, mutations, seeded};

const ITEMS: u8 = 3;
const RATE: u8 = 10;
const AVERAGE_TIMER: u8 = 21;
const AVERAGE_BASE: u8 = 25;

struct Builder(Vec<u8>);

/// A category's offset and its number of counters.
#[derive(Clone, Copy)]
struct Declared(usize, usize);

impl Builder {
    fn new(start: u16, length: u16) -> Self {
        let first_record = (start + length).next_multiple_of(8);
        let shorts = [
            4096,
            0,
            77,
            0,
            0,
            0,
            16,
            16,
            4096,
            0,
            start,
            length,
            first_record,
        ];
        let mut bytes = shorts.map(u16::to_le_bytes).concat();
        bytes.resize(first_record.into(), 0);
        Self(bytes)
    }

    fn record(&mut self, kind: u8, mut body: Vec<u8>) {
        body.resize((body.len() + 4).next_multiple_of(8) - 4, 0);
        self.0.extend([kind, 0]);
        self.0.extend((body.len() as u16 + 4).to_le_bytes());
        self.0.extend(body);
    }

    fn category(&mut self, name: &str, counters: &[(&str, u8)]) -> Declared {
        let declared = Declared(self.0.len(), counters.len());
        let mut body = (counters.len() as u64).to_le_bytes().to_vec();
        body.extend(format!("{name}\0help\0").bytes());
        for (slot, (name, type_index)) in (0..).zip(counters) {
            body.extend([*type_index, slot]);
            body.extend(format!("{name}\0\0").bytes());
        }
        self.record(b'C', body);
        declared
    }

    fn value(&mut self, Declared(offset, count): Declared, slot: usize, name: &str, value: i64) {
        let mut body = (offset as u32).to_le_bytes().to_vec();
        body.extend(name.bytes());
        body.resize((12 + name.len()).next_multiple_of(8) - 4, 0);
        // Space is not cleared when it is reused, so the other slots may hold anything.
        body.extend((0..count).flat_map(|it| if it == slot { value } else { -1 }.to_le_bytes()));
        self.record(b'I', body);
    }

    fn finish(mut self) -> Vec<u8> {
        self.0.resize(4096, 0);
        self.0
    }
}

fn read(builder: Builder) -> Reading {
    Reading::of(&source(), &builder.finish(), None).unwrap()
}

const ALL_TYPES: &[u8] = include_bytes!("../../../tests/fixtures/mono/all-types-6.8.bin");
const LIFECYCLE: &[u8] = include_bytes!("../../../tests/fixtures/mono/lifecycle-6.12.bin");

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_type_reads_back_in_each_layout(
        (start, length) in prop::sample::select(vec![(32, 296), (28, 288), (32, 264)]),
        categories in vec(vec(("[ -~]{0,17}", 0..28_u8, any::<Option<i64>>()), 1..6), 1..6),
    ) {
        let mut builder = Builder::new(start, length);
        let mut expected = Vec::new();
        for (number, counters) in categories.iter().enumerate() {
            let names: Vec<_> = (0..).zip(counters).map(|(slot, it)| format!("{slot}{}", it.0)).collect();
            let typed: Vec<_> = names.iter().zip(counters).map(|(name, it)| (&**name, it.1)).collect();
            let category = builder.category(&number.to_string(), &typed);
            for (slot, &(_, index, value)) in counters.iter().enumerate() {
                if let Some(value) = value {
                    builder.value(category, slot, &names[slot], value);
                }
                let type_name = CounterType::ALL[usize::from(index)].name.to_owned();
                expected.push((format!("{number}/{}", names[slot]), type_name, value.map(RawValue::Int)));
            }
        }
        let bytes = builder.finish();
        let inventory = inventory::list(Area::parse(&bytes).unwrap());
        prop_assert_eq!(inventory.problems, []);
        let custom = inventory.items.into_iter().skip(fields::ALL.len());
        let found: Vec<_> = custom.map(|item| (item.name, item.type_name, item.value)).collect();
        prop_assert_eq!(found, expected);
        prop_assert_eq!(Reading::of(&source(), &bytes, None).unwrap().reasons, []);
    }

    #[test]
    fn any_mutation_gives_a_result_or_an_error_with_its_offset(
        bytes in prop_oneof![mutations(ALL_TYPES), mutations(LIFECYCLE)],
    ) {
        let raw = Area::parse(&bytes).map(inventory::list);
        match Reading::of(&source(), &bytes, Some(1e3)) {
            Ok(_) => prop_assert!(raw.is_ok()),
            Err(problem) => prop_assert!(problem.cause.starts_with("offset "), "{}", problem),
        }
    }
}

#[test]
fn elapsed_time_needs_the_writers_clock() {
    let expected = include_str!("../../../tests/fixtures/mono/all-types-6.8.expected.json");
    let expected: serde_json::Value = serde_json::from_str(expected).unwrap();
    let now = expected["stopwatch_at_capture"].as_f64().unwrap() / 1e7;
    let start = expected["categories"][8]["counters"][0]["raw"]
        .as_f64()
        .unwrap()
        / 1e7;
    let elapsed = |now| {
        let reading = Reading::of(&source(), ALL_TYPES, now).unwrap();
        reading.get("mono_elapsed_since_start_seconds")
    };
    assert_eq!(elapsed(Some(now)), Some(now - start));
    assert_eq!(elapsed(Some(start - 1.0)), None);
    assert_eq!(elapsed(None), None);
}

#[test]
fn raced_totals_add_up_and_raced_gauges_take_the_first() {
    let mut builder = Builder::new(32, 296);
    let category = builder.category("a", &[("hits", RATE), ("size", ITEMS)]);
    for value in [10, 5] {
        builder.value(category, 0, "hits", value);
        builder.value(category, 1, "size", value);
    }
    let repeated = builder.category("a", &[("hits", RATE)]);
    builder.value(repeated, 0, "hits", 100);
    let reading = read(builder);
    assert_eq!(reading.get("mono_a_hits_total"), Some(115.0));
    assert_eq!(reading.get("mono_a_size"), Some(10.0));
}

#[test]
fn a_timer_whose_base_was_never_opened_stands_alone() {
    let mut builder = Builder::new(32, 296);
    let category = builder.category("a", &[("t", AVERAGE_TIMER), ("n", AVERAGE_BASE)]);
    builder.value(category, 0, "t", 25_000_000);
    let reading = read(builder);
    assert_eq!(reading.get("mono_a_t_seconds_total"), Some(2.5));
    assert_eq!(reading.get("mono_a_t_seconds_count"), None);
}

#[test]
fn an_unknown_layout_costs_only_the_built_in_counters() {
    let mut builder = Builder::new(32, 400);
    let category = builder.category("a", &[("size", ITEMS)]);
    builder.value(category, 0, "size", 4);
    let reading = read(builder);
    assert_eq!(reading.reasons, [Reason::UnknownVersion]);
    assert_eq!(reading.get("mono_a_size"), Some(4.0));
    assert_eq!(reading.get("mono_jit_methods_total"), None);
}

#[test]
fn a_bad_record_costs_only_itself() {
    let with = |add: fn(&mut Builder, Declared)| {
        let mut builder = Builder::new(32, 296);
        let category = builder.category("a", &[("size", ITEMS), ("other", ITEMS)]);
        builder.value(category, 0, "size", 4);
        add(&mut builder, category);
        let reading = read(builder);
        assert_eq!(reading.get("mono_a_size"), Some(4.0));
        assert_eq!(reading.get("mono_a_other"), None);
        reading.reasons
    };
    assert_eq!(with(|it, _| it.0.push(b'I')), [Reason::NotReady]);
    assert_eq!(
        with(|it, _| it.value(Declared(0, 2), 1, "other", 0)),
        [Reason::NotReady]
    );
    assert_eq!(
        with(|it, _| it.0.extend([b'I', 0, 3, 0])),
        [Reason::Corrupt]
    );
    assert_eq!(
        with(|it, _| it.0.extend([0, 0, 0, 0, 0, 0, 0, 0, 1])),
        [Reason::Corrupt]
    );
    assert_eq!(with(|it, _| it.record(b'P', vec![1; 20])), []);
    let wrong_length = |it: &mut Builder, Declared(offset, _)| {
        it.value(Declared(offset, 3), 1, "other", 0);
        it.category("b", &[]);
    };
    assert_eq!(with(wrong_length), [Reason::Corrupt]);
}
