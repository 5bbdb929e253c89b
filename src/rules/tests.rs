use super::*;
use crate::model::{Lookup, Reason, Row, TargetInfo, label};
use crate::os::ForeignFile;
use crate::series::{SeriesConfig, SeriesState};
use crate::source::testing::Reading;
use crate::source::{Input, Origin, ParsePermit, ReaderOptions, Region, Sources, Writer};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tables {
    target: Vec<TargetRule>,
    rule: Vec<Rule>,
}

fn parse(text: &str) -> Tables {
    toml::from_str(text).unwrap()
}

/// The series of a capture after `rules`, and how many each rule matched.
fn apply(capture: &str, rules: &str) -> (Reading, Vec<usize>) {
    let path = format!(
        "{}/tests/fixtures/{capture}.bin",
        env!("CARGO_MANIFEST_DIR")
    );
    let file = ForeignFile::open_named(path.as_ref()).unwrap();
    let options = ReaderOptions {
        raw_counters: true,
        ..ReaderOptions::default()
    };
    let sources = Sources::new(Default::default(), options);
    let source = sources
        .detect(path.as_ref(), &file.copy(64).unwrap())
        .unwrap();
    let mut row = Row::default();
    let schema = sources
        .open(&Input::new(
            source,
            Origin::File(Region::of_file(file, Writer::Saved)),
        ))
        .unwrap()
        .read(&mut row, &mut ParsePermit::new(true))
        .unwrap()
        .unwrap();
    let rules = parse(&format!("rule = [{rules}]")).rule.into();
    let mut state = SeriesState::new(SeriesConfig {
        rules: RuleSet::new(&rules, &TargetInfo::default()),
        is_first_to_attach: true,
        ..SeriesConfig::default()
    });
    state.adopt(schema, |_, _| false).unwrap();
    let counts = state
        .schema()
        .unwrap()
        .matches
        .iter()
        .map(|it| it.1)
        .collect();
    (Reading::evaluate_with(&mut state, &mut row), counts)
}

const G1: &str = "hotspot/jdk17-g1";

#[test]
fn a_later_rule_sees_the_name_that_an_earlier_one_gave() {
    let (reading, matches) = apply(
        G1,
        r#"{ series = "jvm_threads_{current,daemon}", name = "threads", labels = { which = "$1" } },
           { series = "threads", with_labels = { which = "d*" }, scale = 1000 },
           { series = "jvm_threads_current", action = "drop" }"#,
    );
    assert_eq!(matches, [2, 1, 0]);
    assert_eq!(reading.get("threads{current}"), Some(9.0));
    assert_eq!(reading.get("threads{daemon}"), Some(8000.0));
    assert_eq!(reading.get("jvm_threads_current"), None);
}

#[test]
fn captures_become_words_in_a_name_and_the_unit_follows_on_request() {
    let rule =
        r#"{ counter = { regex = 'sun\.rt\.(?<what>safepoint.*)' }, name = "vm_${what}${unit}" }"#;
    let (reading, _) = apply(G1, rule);
    let ours = reading.values.keys().filter(|name| name.starts_with("vm_"));
    assert!(ours.eq([
        "vm_safepoint_sync_time_seconds_total",
        "vm_safepoint_time_seconds_total",
        "vm_safepoints_total"
    ]));
}

#[test]
fn no_rule_matches_a_string() {
    let rules = r#"{ counter = "{java.rt.vmArgs,sun.rt.javaCommand,java.property.*}" },
        { counter = "sun.rt.safepoints", count = "java.rt.vmArgs" }"#;
    assert_eq!(apply(G1, rules).1, [0, 0]);
}

#[test]
fn a_rule_matches_only_what_it_can_change() {
    let rules = r#"{ series = "jvm_gc_*", buckets = [1] }, { series = "jvm_gc_*info", scale = 2 },
        { series = "jvm_gc_collection_seconds", type = "gauge" }"#;
    assert_eq!(apply(G1, rules).1, [3, 0, 0]);
}

#[test]
fn a_series_that_no_rule_named_keeps_its_name_against_one_that_did() {
    let (reading, _) = apply(
        G1,
        r#"{ series = "jvm_threads_daemon", name = "jvm_threads_current" }"#,
    );
    assert_eq!(reading.get("jvm_threads_current"), Some(9.0));
    assert_eq!(reading.reasons, [Reason::RuleConflict]);
}

#[test]
fn a_capture_cannot_complete_a_closed_name() {
    let rules = r#"{ series = "jvm_threads_peak", name = "target_up" }, { series = "target_*", name = "shm_$0" }"#;
    let (reading, _) = apply(G1, rules);
    assert_eq!(
        (reading.get("shm_target_up"), reading.reasons),
        (None, vec![Reason::RuleConflict])
    );
}

#[test]
fn removing_the_label_that_parts_two_series_is_a_conflict() {
    let (reading, _) = apply(
        G1,
        r#"{ series = "jvm_compilations_total", labels = { kind = "" } }"#,
    );
    assert!(reading.get("jvm_compilations_total").is_some());
    assert_eq!(reading.reasons, [Reason::RuleConflict]);
}

fn broker() -> TargetInfo {
    TargetInfo {
        name: "kafka.Kafka".into(),
        source: "hotspot".into(),
        user: Some("kafka".into()),
        uid: Some(993),
        executable: Some("/opt/jdk/bin/java".into()),
        cgroups: vec!["/".into(), "/system.slice/kafka.service".into()],
        looked_up: vec![
            (Lookup::Property("id".into()), "b7".into()),
            (Lookup::Variable("EMPTY".into()), String::new()),
        ],
        ..TargetInfo::default()
    }
}

fn choice(tables: &str) -> Choice {
    choose(&parse(&format!("target = [{tables}]")).target, &broker())
}

#[test]
fn every_given_pattern_must_match() {
    for (selector, expected) in [
        (r#"source = "hotspot", name = "kafka.*""#, true),
        (r#"source = "mono", name = "kafka.*""#, false),
        (r#"executable = "java""#, true),
        (r#"executable = "/opt/*""#, true),
        (r#"executable = "jav""#, false),
        (r#"user = "kafka""#, true),
        (r#"user = "993""#, true),
        (r#"user = "root""#, false),
        (r#"cgroup = "/system.slice/*""#, true),
        (r#"cgroup = "/kubepods*""#, false),
    ] {
        let choice = choice(&format!(
            r#"{{ match = {{ {selector} }}, action = "exclude" }}"#
        ));
        assert_eq!(choice.is_excluded, expected, "{selector}");
    }
}

#[test]
fn the_first_action_sets_the_default_and_the_last_match_decides() {
    let is_excluded = |tables: &[(&str, &str)]| {
        let tables = tables
            .iter()
            .map(|(action, name)| format!(r#"{{ action = "{action}", match.name = "{name}" }},"#));
        choice(&tables.collect::<String>()).is_excluded
    };
    assert!(is_excluded(&[("include", "other")]));
    assert!(!is_excluded(&[("exclude", "other"), ("include", "third")]));
    assert!(!is_excluded(&[("exclude", "*"), ("include", "kafka*")]));
    assert!(is_excluded(&[("include", "*"), ("exclude", "kafka*")]));
}

#[test]
fn a_value_that_is_missing_changes_nothing() {
    let choice = choice(
        r#"{ name = { property = "id" }, labels = { team = "a", pod = "p", zone = "z" } },
           { name = { env = "id" }, labels = { team = "b", zone = { env = "EMPTY" } } }"#,
    );
    assert_eq!(
        (
            choice.info.name.as_str(),
            choice.info.placement.pod.as_deref()
        ),
        ("b7", Some("p"))
    );
    assert_eq!(choice.info.labels, [label("team", "b"), label("zone", "z")]);
}
