//! Checks that skipping the series whose dependencies have not changed makes no difference to any value.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use proptest::collection::vec;
use proptest::prelude::*;

use super::{Reading, SeriesConfig, SeriesState};
use crate::model::{
    Computation, CounterId, Definition, Family, Number, Row, Schema, SumCount, SumCountSpec, Value,
    formula, label,
};
use crate::source::testing::seeded;

const NUMBERS: usize = 200;
/// Two of these share a bit of `Dependencies`.
const USED: [usize; 5] = [0, 1, 64, 125, 199];

fn state_of(schema: &Schema) -> SeriesState {
    let mut state = SeriesState::new(SeriesConfig::default());
    state.adopt(Arc::new(schema.clone()), |_, _| false).unwrap();
    state
}

/// One series of each kind that a skip could get wrong.
fn schema() -> Schema {
    let ([a, b, c, d, e], mut schema) = (USED.map(CounterId), Schema::default());
    let [gauge, counter, histogram] = [
        Family::gauge("g", "Help."),
        Family::counter("c", "Help."),
        Family::histogram("h", "Help."),
    ];
    let named = |name: &'static str| [label("name", name)];
    schema.define(&gauge, named("constant"), |_| Some(7));
    schema.define(&gauge, named("sum"), move |row| row.sum(&[a, e]));
    schema.define(&gauge, named("choice"), move |row| match row.int(a)? % 2 {
        0 => row.int(c),
        _ => row.int(d),
    });
    schema.define(&gauge, named("time"), move |row| {
        row.positive(b).and_then(|_| row.now())
    });
    schema.define(&counter, named("plain"), move |row| row.int(b));
    schema
        .define(&counter, named("watched"), move |row| row.int(c))
        .watch([c]);
    let wrapping = Computation::Wrapping(formula(move |row| Some(row.int(d)?.abs() << 28)));
    schema.add(Definition::new(&counter, wrapping), named("wrapping"));
    schema.define(&histogram, named("totals"), move |row| {
        let (sum, count) = (row.int(d)? as f64, row.int(e)?);
        Some(Value::Observations { sum, count })
    });
    let estimated = Computation::SumCount(SumCountSpec {
        probe: Arc::new(move |row| Some(SumCount::new(row.int(a)?, row.int(e)?))),
        is_time: true,
        may_be_zero: true,
        is_whole_life: true,
        buckets: None,
    });
    schema
        .add(Definition::new(&histogram, estimated), named("estimated"))
        .watch([a, e]);
    schema.define_stateful(&gauge, named("peak"), move |peak: &mut i64, row| {
        *peak = row.int(b)?.max(*peak);
        Some(*peak)
    });
    schema
}

/// Each value, and whether it has a start. The two states read the clock for that at different times.
fn summary(reading: &Reading, count: usize) -> (Vec<(Option<Value>, bool)>, usize, bool) {
    let value = |index| {
        reading
            .values
            .get(index)
            .map(|it| Cow::from(it).into_owned())
    };
    let values = (0..count).map(|it| (value(it), reading.values.start(it).is_some()));
    (
        values.collect(),
        reading.problems.len(),
        reading.wants_a_read,
    )
}

#[derive(Clone, Debug)]
enum Step {
    Write(usize, Option<i64>),
    Poll,
    Read,
}

fn step() -> impl Strategy<Value = Step> {
    let value = prop::option::weighted(0.95, -1..16_i64);
    prop_oneof![
        3 => (prop::sample::select(&USED[..]), value).prop_map(|(at, value)| Step::Write(at, value)),
        1 => Just(Step::Poll),
        4 => Just(Step::Read),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn skipping_changes_no_value_and_no_earlier_reading(steps in vec(step(), 0..80)) {
        let (short, mut long) = (schema(), schema());
        // A list that is this long has all its series computed in every read.
        for number in 0..300 {
            long.define(&Family::gauge("more", "Help."), [label("n", number.to_string())], |_| Some(0));
        }
        let (mut skipping, mut computing) = (state_of(&short), state_of(&long));
        prop_assert!(skipping.schema().unwrap().dependencies.is_some() && computing.schema().unwrap().dependencies.is_none());
        let (mut row, count, mut kept) = (Row::default(), short.series.len(), Vec::new());
        row.numbers = vec![Some(Number::Int(0)); NUMBERS];
        for (time, step) in steps.into_iter().enumerate() {
            row.set_now(Some(time as f64));
            match step {
                Step::Write(at, value) => row.numbers[at] = value.map(Number::Int),
                Step::Poll => prop_assert_eq!(skipping.advance_watched(&mut row), computing.advance_watched(&mut row)),
                Step::Read => {
                    let (reading, expected) = (skipping.evaluate(&mut row), summary(&computing.evaluate(&mut row), count));
                    prop_assert_eq!(&summary(&reading, count), &expected);
                    // A slow client still has some readings, and the others are updated in place.
                    kept.extend((time % 3 == 0).then_some((reading, expected)));
                }
            }
        }
        prop_assert!(kept.iter().all(|(reading, expected)| summary(reading, count) == *expected));
    }
}

#[test]
fn a_series_is_computed_again_only_when_a_number_that_it_used_changes() {
    let (runs, mut schema) = (Arc::new(AtomicUsize::new(0)), Schema::default());
    let counted = Arc::clone(&runs);
    // A debug build runs most other kinds of formula even when it skips them, to check them.
    let wrapping = Computation::Wrapping(formula(move |row| {
        counted.fetch_add(1, Relaxed);
        row.int(CounterId(1))
    }));
    schema.add(
        Definition::new(&Family::counter("c", "Help."), wrapping),
        [],
    );
    let (mut state, mut row) = (state_of(&schema), Row::default());
    let runs_after = [[0, 5], [0, 5], [9, 5], [9, 6], [9, 6]].map(|numbers| {
        row.numbers = numbers.map(|it| Some(Number::Int(it))).into();
        state.evaluate(&mut row);
        runs.load(Relaxed)
    });
    assert_eq!(runs_after, [1, 1, 1, 2, 2]);
}
