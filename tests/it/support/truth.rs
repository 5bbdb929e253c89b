//! Runs `Truth.java`, and compares a scrape with what the JVM says of itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::build::TRUTH;
use super::{Daemon, Launch, Program, Sample, Scrape, java_tool, project};

/// Debian's JDK, or one that `scripts/install-runtimes` installs.
pub fn java_of(release: u32) -> PathBuf {
    match release {
        17 => "java".into(),
        _ => project(&format!("target/tools/jdk-{release}/bin/java")),
    }
}

impl Launch {
    pub fn truth(options: &str) -> Self {
        Self::truth_on(&java_tool("java"), options)
    }

    /// The heap is large enough that nothing is collected unasked, and the JIT works only while a thread waits
    /// for it. So a JVM that is left alone stands still.
    pub fn truth_on(java: &Path, options: &str) -> Self {
        let java = java.display();
        let line = format!(
            "{java} -Xms256m -Xmx256m -Xbatch -Dpassword=EXAMPLE-1 {options} -jar truth.jar EXAMPLE-2"
        );
        Self::new(&line).with_file("truth.jar", &TRUTH)
    }
}

impl Program {
    /// What the MXBeans say.
    pub fn true_series(&mut self) -> Scrape {
        Scrape::parse(
            "text",
            &format!("{}\n", self.ask("print").replace('\t', "\n")),
        )
    }

    /// The value of each path, by reflection.
    pub fn true_fields(&mut self) -> BTreeMap<String, f64> {
        parse_fields(self.ask("fields").split('\t'))
    }
}

/// Each line is a path and a value.
pub fn parse_fields<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeMap<String, f64> {
    let parse = |line: &str| {
        line.split_once(' ')
            .map(|(path, value)| (path.into(), value.parse().unwrap()))
            .unwrap()
    };
    lines.map(parse).collect()
}

/// A table for each path, which exports it as `field{path="..."}`.
pub fn field_tables<'a>(paths: impl IntoIterator<Item = &'a String>) -> String {
    let table =
        |path| format!("[[field]]\npath = '{path}'\nname = 'field'\nlabels.path = '{path}'\n");
    paths.into_iter().map(table).collect()
}

impl Scrape {
    pub fn fields(&self) -> BTreeMap<String, f64> {
        self.named("field")
            .map(|it| (it.labels["path"].clone(), it.value))
            .collect()
    }

    /// The sample that has the name and the labels of `other`, and maybe more labels.
    fn like(&self, other: &Sample) -> Option<f64> {
        let has_labels = |it: &&Sample| {
            other
                .labels
                .iter()
                .all(|(name, value)| it.labels.get(name) == Some(value))
        };
        self.named(&other.name).find(has_labels).map(|it| it.value)
    }
}

pub enum Expect {
    /// It lies between what the JVM said before and after the scrape.
    Equal,
    /// It is there, but by another method.
    Present,
    /// The documentation lists it as missing or different.
    Anything,
}

/// Returns what differs, and how many series were equal.
pub fn compare_with_mxbeans(
    daemon: &Daemon,
    jvm: &mut Program,
    expect: impl Fn(&Sample) -> Expect,
) -> (Vec<String>, usize) {
    let before = jvm.true_series();
    // The threads' states may be up to a second old.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let scrape = daemon.await_process(jvm.pid);
    let after = jvm.true_series();
    let (mut faults, mut equal) = (
        Vec::from_iter(scrape.reasons().iter().map(|it| format!("problem {it}"))),
        0,
    );
    for sample in &before.0 {
        let (a, b) = (sample.value, after.like(sample).unwrap());
        // JMX cuts times to whole milliseconds.
        let slack = if sample.name.contains("_seconds") && !sample.name.ends_with("_count") {
            0.001
        } else {
            0.0
        };
        match (expect(sample), scrape.like(sample)) {
            (Expect::Equal, Some(found)) if (a.min(b)..=a.max(b) + slack).contains(&found) => {
                equal += 1
            }
            (Expect::Present, Some(_)) | (Expect::Anything, _) => {}
            (_, found) => faults.push(format!(
                "{} {:?}: {found:?}, but JMX says {a} and {b}",
                sample.name, sample.labels
            )),
        }
    }
    // No pool or collector may be made up.
    for sample in scrape
        .0
        .iter()
        .filter(|it| before.named(&it.name).next().is_some())
    {
        let is_known = |label| {
            sample
                .labels
                .get(label)
                .is_none_or(|value| after.0.iter().any(|it| it.labels.get(label) == Some(value)))
        };
        if !(is_known("pool") && is_known("gc") || matches!(expect(sample), Expect::Anything)) {
            faults.push(format!("JMX has no {} {:?}", sample.name, sample.labels));
        }
    }
    (faults, equal)
}

/// What holds on any JDK for a JVM that has hsperfdata.
pub fn usual_expectation(sample: &Sample) -> Expect {
    let collector = sample.labels.get("gc").map_or("", String::as_str);
    let is_from_hsperfdata = !(collector.ends_with("Cycles")
        || collector.starts_with("Shenandoah")
        || collector == "ZGC");
    match sample.name.as_str() {
        // JMX has this collector only from JDK 20.
        _ if collector == "G1 Concurrent GC" && sample.labels.contains_key("process_name") => {
            Expect::Anything
        }
        // hsperfdata has a timer of its own, which `live_jvm.rs` compares with jstat.
        "jvm_gc_collection_seconds_sum" if is_from_hsperfdata => Expect::Present,
        _ => Expect::Equal,
    }
}
