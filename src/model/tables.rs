//! Reads the `[[name]]` tables of the configuration, with a remedy for the slip of writing `[name]`.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// The number is limited because each rule is tried on every series of every target.
const MAX_TABLES: usize = 1000;

pub fn tables<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(Tables(PhantomData))
}

struct Tables<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Tables<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tables with a heading in double brackets")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Vec<T>, S::Error> {
        let mut tables = Vec::new();
        while let Some(table) = items.next_element_seed(Table(PhantomData))? {
            if tables.len() == MAX_TABLES {
                return Err(Error::custom(format!(
                    "the limit is {MAX_TABLES} such tables; join some with a pattern"
                )));
            }
            tables.push(table);
        }
        Ok(tables)
    }

    fn visit_map<M: MapAccess<'de>>(self, _: M) -> Result<Vec<T>, M::Error> {
        Err(Error::custom(
            "there can be several of these; write the heading in double brackets",
        ))
    }
}

/// Reads one table inside a visitor, so that a fault in the table as a whole gets its line, and
/// not that of the first.
struct Table<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Table<T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Table<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<T, M::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}
