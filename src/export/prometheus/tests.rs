//! Checks that our text encoder gives the same bytes as that of `prometheus-client`.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::{prometheus_text, text};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{SamplesByFamily, TextEncoder, protobuf};
use crate::model::{
    Buckets, Distribution, Family, Identity, Kind, Labels, Section, Series, Snapshot, State,
    TargetInfo, TargetSnapshot, Value, label,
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
            Just(Value::State(Box::new(label("state", "\"on\""))))
        ),
        (
            Just(Kind::Histogram),
            float().prop_map(|sum| Value::Observations { sum, count: 3 })
        ),
        (Just(Kind::Histogram), histogram),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, ..seeded() })]

    #[test]
    fn both_formats_are_the_same_bytes(identities in vec(labels("id"), 0..3), samples in vec((value(), labels("own")), 0..12)) {
        let series = samples.iter().enumerate().map(|(index, ((kind, _), labels))| Series {
            family: Arc::new(Family::foreign(*kind, &format!("a{index}{}", ["", "_seconds", "_ratio"][index % 3]), "Help.", "a")),
            labels: labels.clone(),
        });
        let section = Section {
            series: series.collect(),
            values: samples.iter().map(|((_, value), _)| Some(value.clone())).collect(),
            starts: Vec::new(),
        };
        let targets = identities.into_iter().map(|labels| TargetSnapshot {
            identity: Arc::new(Identity { id: String::new(), labels, info: TargetInfo::default() }),
            state: State::Up,
            problems: Arc::default(),
            sections: vec![section.clone()],
            time: 0.0,
            read_time: Duration::ZERO,
        });
        let by_family = Arc::new(SamplesByFamily::new(Snapshot { targets: targets.collect(), own: vec![section.clone()], ..Snapshot::default() }));
        let (registry, mut plain, mut open) = (protobuf::registry(Arc::clone(&by_family)), String::new(), String::new());
        prometheus_text::encode(&mut plain, &registry).unwrap();
        text::encode(&mut open, &registry).unwrap();
        for (is_open_metrics, theirs) in [(false, plain), (true, open)] {
            let ours: String = TextEncoder::new(Arc::clone(&by_family), is_open_metrics).collect();
            prop_assert_eq!(ours.lines().zip(theirs.lines()).find(|(a, b)| a != b), None);
            prop_assert_eq!(ours.len(), theirs.len());
        }
    }
}
