use std::borrow::Cow;

use super::{Kind, names};

/// Of one series. A reader refuses more, before it makes them legal.
pub const MAX_LABELS: usize = 64;

/// A label's name and value. The name is legal; the value is any text.
pub type Label = (Cow<'static, str>, Cow<'static, str>);

pub type Labels = Vec<Label>;

pub fn label(name: impl Into<Cow<'static, str>>, value: impl Into<Cow<'static, str>>) -> Label {
    (name.into(), value.into())
}

/// Labels as a program gave them, made legal and distinct. To Prometheus an empty one is none.
pub fn published_labels<'a>(
    pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
    kind: Kind,
) -> Labels {
    let mut labels = Labels::new();
    for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
        let name = names::published_name(name, false);
        rename_to_exported(&mut labels, &name);
        labels.push(label(name, value.to_owned()));
    }
    if kind == Kind::Histogram {
        rename_to_exported(&mut labels, "le");
        rename_to_exported(&mut labels, "quantile");
    }
    labels
}

/// Moves the label `name`, if there is one, out of the way, as Prometheus would.
pub fn rename_to_exported(labels: &mut Labels, name: &str) {
    let position = |name: &str| labels.iter().position(|(other, _)| other == name);
    let Some(index) = position(name) else { return };
    let mut name = name.to_owned();
    while position(&name).is_some() {
        name.insert_str(0, "exported_");
    }
    labels[index].0 = name.into();
}
