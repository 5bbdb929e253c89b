//! Checks that a snapshot is rightly ordered by family, and that our encoders then give the same bytes as
//! `prometheus-client` does.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::{prometheus_protobuf, prometheus_text, text};
use prometheus_client::registry::Registry;
use proptest::collection::vec;
use proptest::prelude::*;

use super::protobuf::Piece;
use super::{Format, IndexCache, SamplesByFamily, chunks};
use crate::model::{
    Buckets, Distribution, Family, Identity, Kind, Labels, Section, Snapshot, State, TargetInfo,
    TargetSnapshot, Value, label,
};
use crate::source::testing::seeded;

fn labels(prefix: &'static str) -> impl Strategy<Value = Labels> {
    let name = move |(index, value): (usize, String)| label(format!("{prefix}{index}"), value);
    vec("[a\\\\\"\n,é}]{1,4}", 0..3)
        .prop_map(move |values| values.into_iter().enumerate().map(name).collect())
}

fn value() -> impl Strategy<Value = (Kind, Value)> {
    let float = || {
        prop_oneof![
            prop::num::f64::POSITIVE | prop::num::f64::NORMAL | prop::num::f64::ZERO,
            (-8..9).prop_map(|it| 10_f64.powi(it) * 2.5)
        ]
    };
    let histogram =
        (vec(float(), 0..400), 0..1000_u64, float()).prop_map(|(mut bounds, count, sum)| {
            bounds.sort_by(f64::total_cmp);
            bounds.dedup();
            let counts = vec![count; bounds.len() + 1];
            Distribution::counted(Buckets::published(bounds).unwrap(), counts, sum).into()
        });
    prop_oneof![
        (Just(Kind::Gauge), any::<i64>().prop_map(Value::from)),
        (Just(Kind::Gauge), float().prop_map(|it| Value::from(-it))),
        (Just(Kind::Counter), (0..i64::MAX).prop_map(Value::from)),
        (Just(Kind::Counter), float().prop_map(Value::from)),
        (Just(Kind::Info), Just(Value::from(1))),
        (
            Just(Kind::Info),
            Just(Value::State(Arc::new(label("state", "\"on\""))))
        ),
        (
            Just(Kind::Histogram),
            float().prop_map(|sum| Value::Observations { sum, count: 3 })
        ),
        (Just(Kind::Histogram), histogram),
    ]
}

fn target(labels: Labels, section: &Section) -> TargetSnapshot {
    TargetSnapshot {
        identity: Arc::new(Identity::new(String::new(), labels, TargetInfo::default())),
        state: State::Up,
        problems: Arc::default(),
        sections: smallvec::smallvec![section.clone()],
        time: 0.0,
        read_time: Duration::ZERO,
        memory_bytes: 0,
        has_needless_renames: false,
    }
}

/// Returns the length of the longest chunk.
fn compare_every_format(snapshot: Snapshot) -> usize {
    let (by_family, mut registry) = (
        Arc::new(SamplesByFamily::new(snapshot)),
        Registry::default(),
    );
    for block in 0..by_family.block_count() {
        let (by_family, start, samples) = (Arc::clone(&by_family), Default::default(), usize::MAX);
        registry.register_collector(Box::new(Piece {
            by_family,
            block,
            start,
            samples,
        }));
    }
    let (mut plain, mut open) = (String::new(), String::new());
    prometheus_text::encode(&mut plain, &registry).unwrap();
    text::encode(&mut open, &registry).unwrap();
    let protobuf = prometheus_protobuf::encode_to_vec(&registry).unwrap();
    let mut longest = 0;
    for (format, theirs) in [(Format::Text, plain), (Format::OpenMetrics, open)] {
        let chunks = Vec::from_iter(chunks(Arc::clone(&by_family), format));
        longest = chunks.iter().map(Vec::len).fold(longest, usize::max);
        let ours = String::from_utf8(chunks.concat()).unwrap();
        assert_eq!(ours.lines().zip(theirs.lines()).find(|(a, b)| a != b), None);
        assert_eq!(ours.len(), theirs.len());
    }
    let chunks = Vec::from_iter(chunks(by_family, Format::Protobuf));
    // The fields may come in another order, so the messages are compared and not their bytes.
    let decode = |mut bytes: &[u8]| {
        let mut families = Vec::<prometheus_protobuf::prometheus_data_model::MetricFamily>::new();
        while !bytes.is_empty() {
            families.push(prost::Message::decode_length_delimited(&mut bytes).unwrap());
        }
        families
    };
    assert!(decode(&chunks.concat()) == decode(&protobuf));
    chunks.iter().map(Vec::len).fold(longest, usize::max)
}

#[test]
fn one_large_family_is_cut_into_small_chunks() {
    let families =
        ["a_seconds", "b"].map(|it| Arc::new(Family::foreign(Kind::Gauge, it, "Help.", it)));
    let sample = |it: i64| {
        (
            &families[usize::from(it >= 30_000)],
            vec![label("k", it.to_string())],
            Some(it.into()),
        )
    };
    let section = Section::of_samples((0..30_001).map(sample));
    let targets = ["x", "y"]
        .map(|it| target(vec![label("id", it)], &section))
        .into();
    assert!(
        compare_every_format(Snapshot {
            targets,
            ..Snapshot::default()
        }) < 128 << 10
    );
}

/// For each series of one section: its family, its label, and its value.
type Series = Vec<(usize, u8, Option<u8>)>;

fn snapshot_of(targets: &[Vec<Series>], families: &[Arc<Family>]) -> Snapshot {
    let section = |series: &Series| {
        Section::of_samples(series.iter().map(|&(family, own, value)| {
            let value = value.map(|it| match family {
                2 => Distribution::counted(Buckets::trusted(&[it.into()]), vec![1, 2], 0.5).into(),
                _ => i64::from(it).into(),
            });
            (
                &families[family],
                vec![label("own", own.to_string())],
                value,
            )
        }))
    };
    let targets = targets
        .iter()
        .enumerate()
        .map(|(id, sections)| TargetSnapshot {
            sections: sections.iter().map(section).collect(),
            ..target(vec![label("id", id.to_string())], &section(&Vec::new()))
        });
    Snapshot {
        targets: targets.collect(),
        ..Snapshot::default()
    }
}

fn targets() -> impl Strategy<Value = Vec<Vec<Series>>> {
    let series = (0..3_usize, 0..2_u8, prop::option::weighted(0.8, 0..9_u8));
    vec(vec(vec(series, 0..4), 0..3), 0..12)
}

fn families() -> [Arc<Family>; 3] {
    [
        Family::gauge("a", "Help."),
        Family::counter("b", "Help."),
        Family::histogram("c", "Help."),
    ]
    .map(Arc::new)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, ..seeded() })]

    #[test]
    fn each_family_has_its_samples_in_the_order_of_the_snapshot_wherever_a_visit_stops(targets in targets(), pause in 1..6_usize) {
        let snapshot = snapshot_of(&targets, &families());
        let mut expected = Vec::new();
        for target in &snapshot.targets {
            for (family, sample) in target.sections.iter().flat_map(Section::samples) {
                let labels = format!("{}{}", target.identity.rendered_labels, sample.labels.0);
                expected.push((family.name().to_owned(), labels, sample.value.into_owned()));
            }
        }
        expected.sort_by(|a, b| a.0.cmp(&b.0));
        let (by_family, mut visited) = (SamplesByFamily::new(snapshot), Vec::new());
        for block in 0..by_family.block_count() {
            let mut cursor = Default::default();
            while !by_family.visit(block, &mut cursor, |it| {
                let labels = format!("{}{}", it.identity.label_text().0, it.labels.label_text().0);
                visited.push((by_family.family(block).name().to_owned(), labels, Cow::from(it.value).into_owned()));
                visited.len() % pause != 0
            }) {}
        }
        prop_assert_eq!(visited, expected);
    }

    #[test]
    fn what_is_kept_between_scrapes_changes_no_byte_and_stays_within_its_limit(mut targets in targets(), max_bytes in 0..6000_usize) {
        let (families, cache) = (families(), IndexCache::default());
        // This keeps the tables alive, as their targets would.
        let _first = snapshot_of(&targets, &families);
        for format in [Format::Text, Format::OpenMetrics, Format::Text, Format::OpenMetrics] {
            let body = |by_family| chunks(Arc::new(by_family), format).flatten().collect::<Vec<_>>();
            let cached = SamplesByFamily::with_cache(snapshot_of(&targets, &families), &cache, max_bytes);
            prop_assert!(cached.texts().heap_bytes() <= max_bytes);
            prop_assert_eq!(body(cached), body(SamplesByFamily::new(snapshot_of(&targets, &families))));
            // The histograms get other bounds, and some series come and go.
            for (.., value) in targets.iter_mut().flatten().flatten() {
                *value = value.map_or(Some(0), |it| (it < 8).then_some(it + 1));
            }
        }
    }

    #[test]
    fn every_format_is_the_same(identities in vec(labels("id"), 0..3), samples in vec((value(), labels("own")), 0..12)) {
        let families = Vec::from_iter(samples.iter().enumerate().map(|(index, ((kind, _), _))| {
            let unit = ["", "_seconds", "_ratio"][index % 3];
            Arc::new(Family::foreign(*kind, &format!("a{index}{unit}"), "Help.", "a"))
        }));
        let samples = families.iter().zip(samples);
        let section = Section::of_samples(samples.map(|(family, ((_, value), labels))| (family, labels, Some(value))));
        let targets = identities.into_iter().map(|labels| target(labels, &section)).collect();
        compare_every_format(Snapshot { targets, own: vec![section], ..Snapshot::default() });
    }
}
