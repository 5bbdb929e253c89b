//! The labels of a series, and how those that a program chose are made legal.

use std::borrow::Cow;

use super::{Kind, names};

/// The most labels that one series may have. Readers check this before they make the labels legal,
/// which takes quadratic time.
pub const MAX_LABELS: usize = 64;

/// A label's name and value. The name is legal; the value is any text.
pub type Label = (Cow<'static, str>, Cow<'static, str>);

pub type Labels = Vec<Label>;

pub fn label(name: impl Into<Cow<'static, str>>, value: impl Into<Cow<'static, str>>) -> Label {
    (name.into(), value.into())
}

/// Makes a program's label names legal and distinct. Labels with an empty value are left out, as
/// Prometheus treats them as absent.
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

/// Renames the label `name`, if there is one, to `exported_<name>`, as Prometheus does on a clash.
pub fn rename_to_exported(labels: &mut Labels, name: &str) {
    let position = |name: &str| labels.iter().position(|(other, _)| other == name);
    let Some(index) = position(name) else { return };
    let mut name = name.to_owned();
    while position(&name).is_some() {
        name.insert_str(0, "exported_");
    }
    labels[index].0 = name.into();
}
