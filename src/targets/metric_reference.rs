//! Generates `docs/metrics.md` from the tables, and fails when that page is stale.

use std::fmt::Write;

use super::{self_metrics, service, status};
use crate::model::{Family, Reason};
use crate::source::{Settings, Sources, process};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");

fn table(page: &mut String, heading: &str, families: &[&Family]) {
    writeln!(
        page,
        "\n## {heading}\n\n| Name | Type | Meaning |\n|---|---|---|"
    )
    .unwrap();
    for family in families {
        let kind = family.kind().as_str();
        writeln!(
            page,
            "| `{}` | {kind} | {} |",
            family.full_name(),
            family.help()
        )
        .unwrap();
    }
}

fn generate() -> String {
    let mut page = String::from(
        "# Metric reference\n\n\
         Generated from the source's tables by `UPDATE_DOCS=1 cargo test --lib reference`.\n\
         Every series of a target also has its [identity labels](targets.md#labels).\n\
         Each source's page gives the other labels, and says when a series is absent. The \
         profiler's series are [on its own page](profiler.md#series).\n",
    );
    let sources = Sources::new(Default::default(), Default::default());
    for source in sources.iter().filter(|it| !it.families.is_empty()) {
        table(
            &mut page,
            &format!("Source `{}`", source.name),
            &source.families,
        );
    }
    table(&mut page, "Every process", process::FAMILIES);
    table(&mut page, "Every service", service::FAMILIES);
    table(&mut page, "The tick ring", crate::sampler::FAMILIES);
    table(&mut page, "Every target", status::FAMILIES);
    page.push_str("\n| `reason` | Meaning |\n|---|---|\n");
    for (reason, meaning) in Reason::TABLE {
        writeln!(page, "| `{reason}` | {meaning} |").unwrap();
    }
    table(&mut page, "The exporter", self_metrics::FAMILIES);

    for names in ["0.16", "micrometer"] {
        let settings: Settings = toml::from_str(&format!("hotspot.names = '{names}'")).unwrap();
        let families =
            |sources: &Sources| Vec::from_iter(sources.iter().flat_map(|it| it.families.clone()));
        let (usual, mut added) = (
            families(&sources),
            families(&Sources::new(settings, Default::default())),
        );
        added.retain(|it| !usual.contains(it));
        table(
            &mut page,
            &format!("With `hotspot.names = \"{names}\"`"),
            &added,
        );
    }
    page
}

#[test]
fn the_page_matches_the_tables() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, generate()).unwrap();
    }
    let is_current = std::fs::read_to_string(PAGE).unwrap() == generate();
    assert!(is_current, "run UPDATE_DOCS=1 cargo test --lib reference");
}

#[test]
fn our_own_names_and_help_are_legal_as_they_stand() {
    for family in
        super::context::fixed_families(&Sources::new(Default::default(), Default::default()))
    {
        let legal = Family::foreign(family.kind(), family.name(), family.help(), "");
        assert_eq!((family.name(), family.help()), (legal.name(), legal.help()));
    }
}
