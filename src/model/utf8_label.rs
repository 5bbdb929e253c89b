//! Remembers the label names that only UTF-8 names can spell, so that they can be served as they were chosen.

use super::{Kind, LabelText, names, published_labels, render_label};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Utf8Label {
    chosen: String,
    /// What `published_labels` has made of it.
    legal: String,
    /// The legal names of all labels that were made into the same word, as `温度` and `湿度` are. Which of them
    /// got which name is certain only in a series that has them all.
    rivals: Vec<String>,
}

impl Utf8Label {
    /// `chosen` are all the label names of a series, in the order in which `published_labels` gets them.
    pub fn among<'a>(chosen: impl Iterator<Item = &'a str> + Clone) -> Vec<Self> {
        if !chosen.clone().any(|it| names::is_utf8_name(it, false)) {
            return Vec::new();
        }
        let legal = published_labels(chosen.clone().map(|it| (it, "any")), Kind::Gauge);
        let all = Vec::from_iter(
            chosen
                .zip(legal)
                .map(|(it, legal)| (it, legal.0, names::published_name(it, false))),
        );
        let utf8 = all.iter().filter(|it| names::is_utf8_name(it.0, false));
        let labels = utf8.map(|(chosen, legal, word)| Self {
            chosen: (*chosen).into(),
            legal: legal.to_string(),
            rivals: all
                .iter()
                .filter(|it| it.2 == *word)
                .map(|it| it.1.to_string())
                .collect(),
        });
        labels.collect()
    }

    pub fn heap_bytes(&self) -> usize {
        let texts = self.rivals.iter().chain([&self.chosen, &self.legal]);
        texts.map(|it| 48 + it.len()).sum()
    }

    /// `served` are a series' labels as they are served, and `listed` the same before any got a prefix for
    /// clashing with its target's. Returns them with the chosen names.
    pub fn restore(all: &[Self], served: LabelText<'_>, listed: LabelText<'_>) -> String {
        let has = |name: &String| listed.names().any(|it| it == name);
        let mut text = String::new();
        for ((name, value), legal) in served.iter().zip(listed.names()) {
            match all
                .iter()
                .find(|it| it.legal == legal && it.rivals.iter().all(has))
            {
                Some(it) => render_label(&mut text, &format!("\"{}\"", it.chosen), &value),
                None => render_label(&mut text, name, &value),
            }
        }
        text
    }
}

#[test]
fn a_name_comes_back_only_where_it_is_certain() {
    let restore = |values: [&str; 5]| {
        let chosen = ["a=b", "c\"", "process.name", "温度", "湿度"];
        let listed = super::render_labels(&published_labels(
            chosen.into_iter().zip(values),
            Kind::Gauge,
        ));
        let served = listed.replace("process_name", "exported_process_name");
        Utf8Label::restore(
            &Utf8Label::among(chosen.into_iter()),
            LabelText(&served),
            LabelText(&listed),
        )
    };
    let all = restore(["1", "2", "3", "4", "5"]);
    assert_eq!(
        all,
        r#""a=b"="1",c_="2","process.name"="3","温度"="4","湿度"="5","#
    );
    assert_eq!(LabelText(&all).get("a=b").unwrap(), "1");
    assert_eq!(restore(["", "", "", "4", ""]), r#"x__="4","#);
}
