//! The types that every other module shares. Nothing here does I/O.

mod distribution;
mod fair_share;
mod family;
mod interval;
mod labels;
mod limits;
pub mod names;
mod problem;
mod row;
mod sampling;
mod scale;
mod schema;
mod semconv;
mod snapshot;
mod tables;
mod target_info;

pub use distribution::{Buckets, Distribution};
pub use fair_share::{Claim, FairShare};
pub(crate) use family::families;
pub use family::{Family, Kind, Unit};
pub use interval::Interval;
pub use labels::{Label, Labels, MAX_LABELS, label, published_labels, rename_to_exported};
pub use limits::Limits;
pub use problem::{Problem, Reason};
pub use row::{CounterId, Number, Row};
pub use sampling::{Activity, SumCount};
pub use scale::Scale;
pub use schema::{
    Computation, FormulaState, RawCounter, RawSeries, ReaderInfo, Schema, SeriesDefinition,
    SumCountSpec, formula,
};
pub use semconv::{Attributes, Convention, Form, Instrument, SemconvMapping, Translation};
pub use snapshot::{Matches, Section, Series, Snapshot, State, TargetSnapshot, Value};
pub use tables::tables;
pub use target_info::{Identity, IdentityLabel, Lookup, Placement, RuntimeName, TargetInfo};
