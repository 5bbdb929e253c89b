//! The types that every other module shares. Nothing here does I/O.

mod byte_size;
mod definition;
mod dependencies;
mod distribution;
mod fair_share;
mod family;
mod field;
mod finding;
mod interning;
mod interval;
mod labels;
mod launch_digest;
mod limits;
pub mod names;
mod overview;
mod problem;
mod quantity;
mod row;
mod sampling;
mod scale;
mod schema;
mod section;
mod semconv;
mod series_list;
mod series_table;
mod snapshot;
mod tables;
mod target_info;
#[cfg(test)]
pub mod testing;
mod utf8_label;
mod value;
mod value_slots;

pub use byte_size::ByteSize;
pub use definition::{
    Computation, Definition, Formula, FormulaState, RawCounter, SumCountSpec, formula,
};
pub use dependencies::Dependencies;
pub use distribution::{Buckets, Distribution};
pub use fair_share::{Claim, FairShare};
pub(crate) use family::families;
pub use family::{Family, Kind, Unit};
pub use field::{Field, FieldPath, PathStep};
pub use finding::{Finding, Severity};
pub use interning::{Interner, keyed_hash, keyed_hasher};
pub use interval::Interval;
pub use labels::{
    Label, LabelText, Labels, MAX_LABELS, label, published_labels, rename_to_exported,
    render_label, render_labels, render_published_labels,
};
pub use launch_digest::LaunchDigest;
pub use limits::{Limits, MIN_MEMORY};
pub use overview::{Overview, Plot, PlotLines, PlotReading, fullness_above};
pub use problem::{Problem, Reason};
pub use quantity::{Quantity, format_age};
pub use row::{CounterId, Number, Row};
pub use sampling::{Activity, ESTIMATED, SumCount};
pub use scale::Scale;
pub use schema::{ReaderInfo, Schema};
pub use section::{Sample, Section};
pub use semconv::{Attributes, Convention, Form, Instrument, SemconvMapping, Translation};
pub use series_list::{ListedSeries, SeriesList, series_id};
pub use series_table::{Group, SeriesTable};
pub use snapshot::{Matches, MemoryUse, Sections, Snapshot, State, TargetSnapshot};
pub use tables::tables;
pub use target_info::{Identity, IdentityLabel, Lookup, Placement, RuntimeName, TargetInfo};
pub use utf8_label::Utf8Label;
pub use value::Value;
pub use value_slots::{StoredValue, Values};
