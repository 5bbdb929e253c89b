//! Turns a board's readings into series.

use std::sync::Arc;

use super::board::{Board, Measure};
use super::events;
use crate::model::{
    Computation, CounterId, Definition, Family, Labels, Number, ReaderInfo, Row, Schema, formula,
    label,
};
use crate::source::{Inventory, Item, RawValue};

pub static LAST_SEEN: Family = Family::gauge(
    "xtensa_last_seen_timestamp_seconds",
    "When the board last printed the event, in Unix time. Text that a log held already has none.",
);

pub fn read(board: &mut Board, row: &mut Row) -> Arc<Schema> {
    let columns = board
        .readings
        .values()
        .flat_map(|it| [Some(Number::Int(it.value)), it.seen.map(Number::Float)]);
    row.clear();
    row.numbers.extend(columns);
    let schema = board
        .schema
        .take()
        .unwrap_or_else(|| Arc::new(schema(board)));
    Arc::clone(board.schema.insert(schema))
}

fn schema(board: &Board) -> Schema {
    let mut schema = Schema {
        info: ReaderInfo {
            program: Some(board.name.clone()),
            ..ReaderInfo::default()
        },
        problems: board.problem().into_iter().collect(),
        ..Schema::default()
    };
    for (index, &measure) in board.readings.keys().enumerate() {
        let (family, mut labels) = describe(measure);
        labels.insert(0, label("device", board.name.clone()));
        for (family, column) in [(family, 2 * index), (&LAST_SEEN, 2 * index + 1)] {
            let value = formula(move |row| row.number(CounterId(column)));
            schema.add(
                Definition::new(family, Computation::Exact(value)),
                labels.clone(),
            );
        }
    }
    schema
}

fn describe(measure: Measure) -> (&'static Family, Labels) {
    match measure {
        Measure::Mean(event) => {
            let (group, labels) = events::describe(event);
            (&group.mean, labels)
        }
        Measure::Counter(program, index) => {
            let (group, mut labels) = events::describe(program.event);
            let (lowest, highest) = program.levels;
            labels.push(label("counter", index.to_string()));
            if program.levels != (0, 15) {
                labels.push(label("levels", format!("{lowest}-{highest}")));
            }
            (&group.total, labels)
        }
    }
}

pub fn inventory(board: &Board) -> Inventory {
    let items = board.readings.iter().map(|(&measure, reading)| {
        let (family, labels) = describe(measure);
        Item {
            name: Item::labelled(
                &family.full_name(),
                labels.iter().map(|(name, value)| (&**name, &**value)),
            ),
            type_name: "long".into(),
            unit: "events",
            variability: Item::variability(matches!(measure, Measure::Counter(..))),
            value: Some(RawValue::Int(reading.value)),
        }
    });
    Inventory {
        items: items.collect(),
        problems: board.problem().into_iter().collect(),
    }
}
