//! The JSON in which Varnish describes the counters of one kind of segment.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::process_memory::Fault;

#[derive(Deserialize)]
struct Document {
    version: String,
    elem: BTreeMap<String, Element>,
}

#[derive(Deserialize)]
pub struct Element {
    pub name: String,
    /// The offset of its value in the segment's body.
    #[serde(rename = "index")]
    pub offset: usize,
    ctype: String,
    #[serde(rename = "type")]
    pub meaning: Meaning,
    #[serde(rename = "oneliner", default)]
    pub help: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Meaning {
    Counter,
    Gauge,
    Bitmap,
    #[serde(other)]
    Unknown,
}

/// `body` ends with a zero byte. Counters of an unknown kind are left out.
pub fn parse(body: &[u8]) -> Result<Vec<Element>, Fault> {
    let json = body.split(|&it| it == 0).next().unwrap_or_default();
    let document = serde_json::from_slice::<Document>(json)
        .ok()
        .filter(|it| it.version == "1");
    let elements = document
        .ok_or(Fault::Missing("description of the known kind"))?
        .elem
        .into_values();
    Ok(elements
        .filter(|it| it.ctype == "uint64_t" && it.meaning != Meaning::Unknown)
        .collect())
}
