//! Converts the series of one resource to OTLP metrics, applying the semconv mapping and the
//! temporality.

use std::borrow::Cow;
use std::hash::BuildHasher;

use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::Metric;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::points::{self, PointKind};
use super::resource::{attribute, text};
use super::settings::{Histograms, Options, Temporality};
use super::streams::{Stream, Streams};
use crate::model::{
    Convention, Family, Form, Kind, Number, Sample, Section, Translation, Unit, Value,
};

pub struct Builder<'a> {
    pub options: &'a Options,
    pub conventions: Vec<&'a Convention>,
    pub sections: &'a [Section],
    /// The Unix time at which the resource's totals were zero, if it is known. `time` is when they
    /// were read.
    pub start: Option<f64>,
    pub time: f64,
    /// The resource's totals as they were last delivered, or as they were taken as a baseline.
    pub previous: Option<&'a Streams>,
    /// A total that started before this time and is not in `previous` may have been sent already,
    /// by an earlier run or under another name. It only sets a baseline for deltas.
    pub sent_until: Option<f64>,
}

#[derive(Default)]
pub struct Built {
    pub metrics: Vec<Metric>,
    /// The number of data points in each of `metrics`.
    pub points: Vec<u64>,
    /// The totals to remember once the metrics are delivered.
    pub streams: Streams,
    /// The totals to remember whether or not the metrics are delivered.
    pub baselines: Streams,
    positions: FxHashMap<(Cow<'static, str>, PointKind), usize>,
}

impl Builder<'_> {
    pub fn build(&self) -> Built {
        let mut built = Built::default();
        for section in self.sections {
            for group in &section.table.groups {
                let forms = self.forms(&group.family);
                for position in group.series.clone() {
                    let Some(value) = section.value(group, position) else {
                        continue;
                    };
                    let (family, labels) = (&*group.family, section.table.labels(position));
                    let sample = Sample {
                        family,
                        labels,
                        value,
                    };
                    let start = section.start(group, position).or(self.start);
                    for &translation in &forms {
                        self.add(&mut built, &sample, start, translation);
                    }
                }
            }
        }
        built
    }

    /// Lists the forms in which a series is pushed. `None` means its Prometheus name and labels.
    fn forms(&self, family: &Family) -> Vec<Option<&Translation>> {
        let applies = |it: &&&Convention| {
            it.family.name() == family.name() && it.family.kind() == family.kind()
        };
        let mut conventions = self.conventions.iter().filter(applies).peekable();
        if conventions.peek().is_none() {
            return vec![None];
        }
        let forms = conventions.filter_map(|convention| match &convention.form {
            Form::Omitted => None,
            Form::Unchanged => Some(None),
            Form::Translated(translation) => Some(Some(translation)),
        });
        forms.collect()
    }

    fn add(
        &self,
        built: &mut Built,
        series: &Sample<'_>,
        start: Option<f64>,
        translation: Option<&Translation>,
    ) -> Option<()> {
        let value = &*series.value;
        let point_kind = match (series.family.kind(), value) {
            (_, Value::Distribution(it))
                if it.has_exponential && self.options.histograms == Histograms::Exponential =>
            {
                PointKind::Exponential
            }
            (Kind::Histogram, _) => PointKind::Histogram,
            (Kind::Counter, _) => PointKind::Counter,
            (Kind::Gauge, _) if translation.is_none() => PointKind::Gauge,
            (Kind::Gauge | Kind::Info, _) => PointKind::UpDown,
        };
        let is_total = !matches!(point_kind, PointKind::Gauge | PointKind::UpDown);
        let is_delta = match self.options.temporality {
            Temporality::Cumulative => false,
            Temporality::Delta => is_total,
            Temporality::LowMemory => is_total && point_kind != PointKind::Counter,
        };
        let name = translation.map_or_else(
            || series.family.full_name().into(),
            |it| Cow::from(it.instrument.name),
        );
        let mut stream = Stream {
            start: start.unwrap_or(self.time),
            time: self.time,
            value: translation
                .map_or_else(|| Some(value.clone()), |it| self.translate(value, it))?,
        };
        if is_total {
            let key = FxBuildHasher.hash_one((&name, &series.labels));
            let before = self.previous.and_then(|streams| streams.get(&key));
            if let Some(before) = before {
                // If the start time is unknown, keep the time of the stream's first point.
                stream.start = start.unwrap_or(before.start);
                stream.continue_from(before);
            }
            let is_old = |until| start.is_none_or(|start| start < until);
            if is_delta && before.is_none() && self.sent_until.is_some_and(is_old) {
                built.baselines.insert(key, stream);
                return None;
            }
            built.streams.insert(key, stream.clone());
            if is_delta {
                stream = stream.since(before);
            }
        }
        let position = *built
            .positions
            .entry((name, point_kind))
            .or_insert_with_key(|(name, _)| {
                built.metrics.push(Metric {
                    data: Some(point_kind.empty(is_delta)),
                    ..describe(name, series, translation)
                });
                built.points.push(0);
                built.metrics.len() - 1
            });
        built.points[position] += 1;
        points::append(
            built.metrics[position].data.as_mut()?,
            attributes(series, value, translation),
            &stream,
        );
        Some(())
    }

    /// Applies the translation's subtraction. A negative result means "no limit", which the
    /// conventions express by omitting the point.
    fn translate(&self, value: &Value, translation: &Translation) -> Option<Value> {
        let &Value::Number(Number::Int(mut number)) = value else {
            return Some(value.clone());
        };
        if let Some(family) = translation.subtrahend {
            let mut samples = self.sections.iter().flat_map(Section::samples);
            let sample = samples.find(|it| it.family.name() == family.name())?;
            let Value::Number(Number::Int(subtrahend)) = *sample.value else {
                return None;
            };
            number = number.checked_sub(subtrahend)?;
        }
        (number >= 0).then(|| number.into())
    }
}

fn describe(name: &str, series: &Sample<'_>, translation: Option<&Translation>) -> Metric {
    let family = &series.family;
    let (unit, description) = match (translation, family.stem_and_unit().1) {
        (Some(Translation { instrument, .. }), _) => (instrument.unit, instrument.description),
        (None, Some(Unit::Seconds)) => ("s", family.help()),
        (None, Some(Unit::Bytes)) => ("By", family.help()),
        (None, Some(Unit::Ratio)) => ("1", family.help()),
        (None, None) => ("", family.help()),
    };
    let kind = attribute("prometheus.type", text(family.kind().as_str()));
    Metric {
        name: name.into(),
        description: description.into(),
        unit: unit.into(),
        metadata: translation.map_or(vec![kind], |_| Vec::new()),
        data: None,
    }
}

fn attributes(
    series: &Sample<'_>,
    value: &Value,
    translation: Option<&Translation>,
) -> Vec<KeyValue> {
    let mut attributes = Vec::new();
    let state = value
        .state_beside(series.labels)
        .map(|it| (&*it.0, Cow::from(&*it.1)));
    for (name, value) in series.labels.iter().chain(state) {
        match translation.and_then(|it| (it.relabel)(name, &value)) {
            Some(pairs) => attributes.extend(
                pairs
                    .into_iter()
                    .map(|(key, value)| attribute(key, text(value))),
            ),
            None => attributes.push(attribute(name, text(value))),
        }
    }
    let bool_attribute = translation.and_then(|it| it.bool_attribute);
    attributes.extend(
        bool_attribute.map(|(key, value)| attribute(key, any_value::Value::BoolValue(value))),
    );
    attributes
}
