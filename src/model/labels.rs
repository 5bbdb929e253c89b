//! The labels of a series, and how those that a program chose are made legal.

use std::borrow::Cow;

use super::{Kind, keyed_hash, names};

/// The most labels that one series may have. Readers check this before they make the labels legal,
/// which takes quadratic time.
pub const MAX_LABELS: usize = 64;

/// A label's name and value. The name is legal; the value is any text.
pub type Label = (Cow<'static, str>, Cow<'static, str>);

pub type Labels = Vec<Label>;

pub fn label(name: impl Into<Cow<'static, str>>, value: impl Into<Cow<'static, str>>) -> Label {
    (name.into(), value.into())
}

/// Labels as the text formats write them, each as `name="value",` with its comma. Series keep their
/// labels in this form, so that a scrape only copies them. A UTF-8 name is in quotes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelText<'a>(pub &'a str);

impl<'a> LabelText<'a> {
    pub fn iter(self) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
        self.escaped().map(|(name, value)| (name, unescape(value)))
    }

    pub fn names(self) -> impl Iterator<Item = &'a str> {
        self.escaped().map(|(name, _)| name)
    }

    pub fn get(self, name: &str) -> Option<Cow<'a, str>> {
        Some(unescape(self.escaped().find(|it| it.0 == name)?.1))
    }

    pub fn to_labels(self) -> Labels {
        let owned =
            |(name, value): (&str, Cow<'_, str>)| label(name.to_owned(), value.into_owned());
        self.iter().map(owned).collect()
    }

    /// A hash that does not depend on the order of the labels.
    pub fn unordered_hash(self) -> u64 {
        self.escaped().map(keyed_hash).fold(0, u64::wrapping_add)
    }

    fn escaped(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (name, name_length) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').map(|it| (it.0, it.0.len() + 2))?,
                None => rest
                    .bytes()
                    .position(|byte| byte == b'=')
                    .map(|it| (&rest[..it], it))?,
            };
            let (start, mut end) = (name_length + 2, name_length + 2);
            loop {
                match rest.as_bytes().get(end)? {
                    b'"' => break,
                    b'\\' => end += 2,
                    _ => end += 1,
                }
            }
            let label = (name, &rest[start..end]);
            rest = &rest[end + 2..];
            Some(label)
        })
    }
}

/// Appends one label in the form of [`LabelText`].
pub fn render_label(text: &mut String, name: &str, value: &str) {
    text.push_str(name);
    text.push_str("=\"");
    let mut rest = value;
    while let Some(at) = rest
        .bytes()
        .position(|it| matches!(it, b'\\' | b'"' | b'\n'))
    {
        text.push_str(&rest[..at]);
        text.push('\\');
        text.push_str(if &rest[at..=at] == "\n" {
            "n"
        } else {
            &rest[at..=at]
        });
        rest = &rest[at + 1..];
    }
    text.push_str(rest);
    text.push_str("\",");
}

pub fn render_labels(labels: &[Label]) -> String {
    let mut text = String::new();
    for (name, value) in labels {
        render_label(&mut text, name, value);
    }
    text
}

fn unescape(value: &str) -> Cow<'_, str> {
    if !value.contains('\\') {
        return value.into();
    }
    let (mut plain, mut chars) = (String::new(), value.chars());
    while let Some(c) = chars.next() {
        plain.extend(match c {
            '\\' => chars.next().map(|it| if it == 'n' { '\n' } else { it }),
            _ => Some(c),
        });
    }
    plain.into()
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

/// Renders what `published_labels` gives. The usual labels, which need no change, take no allocation.
pub fn render_published_labels<'a>(
    text: &mut String,
    pairs: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    kind: Kind,
) {
    let is_plain = |(index, (name, value)): (usize, (&str, &str))| {
        !value.is_empty()
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'_')
            && !matches!(name, "le" | "quantile")
            && pairs.clone().take(index).all(|earlier| earlier.0 != name)
    };
    if pairs.clone().enumerate().all(is_plain) {
        pairs.for_each(|(name, value)| render_label(text, name, value));
    } else {
        text.push_str(&render_labels(&published_labels(pairs, kind)));
    }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::source::testing::seeded())]

        #[test]
        fn any_values_read_back_from_their_text(a in "[n=\\\\\"\n,é]{0,6}", b in "[n=\\\\\"\n,é]{0,6}") {
            let mut labels = vec![label("a", a), label("b", b)];
            let text = render_labels(&labels);
            prop_assert_eq!(&LabelText(&text).to_labels(), &labels);
            labels.reverse();
            prop_assert_eq!(LabelText(&text).unordered_hash(), LabelText(&render_labels(&labels)).unordered_hash());
        }
    }
}
