//! Checks the rules of `ARCHITECTURE.md` against the code of `src/`, leaving out its tests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::support::source_tree::{Resolved, SourceTree};

/// For each file, the files that it depends on, each with one reference that shows it.
type Dependencies<'a> = BTreeMap<&'a str, BTreeMap<&'a str, String>>;

fn shortest_circle<'a>(dependencies: &Dependencies<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut routes, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(route) = routes.pop_front() {
        for &next in dependencies
            .get(route.last()?)
            .into_iter()
            .flat_map(BTreeMap::keys)
        {
            if next == start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let tree = SourceTree::load();
    let mut dependencies = Dependencies::new();
    for (name, module) in &tree.modules {
        for reference in module.references.iter().filter(|it| !it.is_reexport) {
            let owner = match tree.resolve(name, &reference.path) {
                Some(Resolved::ItemOf(owner)) => owner,
                Some(Resolved::Module(owner)) if reference.is_glob => owner,
                _ => continue,
            };
            let (from, to) = (&module.file, &tree.modules[&owner].file);
            if from != to {
                let path = reference.path.join("::");
                let evidence = format!("  {from}:{} uses {path} of {to}\n", reference.line);
                dependencies
                    .entry(from)
                    .or_default()
                    .entry(to)
                    .or_insert(evidence);
            }
        }
    }
    assert!(!dependencies.is_empty());
    let mut circles = BTreeSet::new();
    for mut circle in dependencies
        .keys()
        .filter_map(|it| shortest_circle(&dependencies, it))
    {
        // Each circle is found from each of its files, and should be reported once.
        let first = (0..circle.len()).min_by_key(|&it| circle[it]).unwrap();
        circle.rotate_left(first);
        let steps = circle.iter().zip(circle.iter().cycle().skip(1));
        circles.insert(String::from_iter(
            steps.map(|(from, to)| &*dependencies[from][to]),
        ));
    }
    assert!(
        circles.is_empty(),
        "these files import each other; move what they share to a file of its own:\n\n{}",
        Vec::from_iter(circles).join("\n")
    );
}

#[test]
fn a_top_level_module_imports_only_those_declared_before_it() {
    let tree = SourceTree::load();
    let order = &tree.modules[&Vec::new()].children;
    assert!(order.len() > 1);
    let rank = |module: &[String]| order.iter().position(|it| Some(it) == module.first());
    let mut findings = BTreeSet::new();
    for (name, module) in &tree.modules {
        let Some(own) = rank(name) else { continue };
        for reference in &module.references {
            // Each module on the way counts, even if it only re-exports the item.
            for length in 1..=reference.path.len() {
                if let Some(Resolved::Module(other) | Resolved::ItemOf(other)) =
                    tree.resolve(name, &reference.path[..length])
                    && rank(&other) > Some(own)
                {
                    let (file, line) = (&module.file, reference.line);
                    findings.insert(format!("  {file}:{line} uses `{}`\n", other[0]));
                }
            }
        }
    }
    assert!(
        findings.is_empty(),
        "these use a module that src/lib.rs declares after their own:\n{}",
        String::from_iter(findings)
    );
}

fn runtime_named_in(text: &str) -> Option<&'static str> {
    // A capital after a small letter starts a word, so `MonoSettings` has two and `monotonic` one.
    let mut spaced = String::new();
    for (before, letter) in " ".chars().chain(text.chars()).zip(text.chars()) {
        spaced.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.push(letter.to_ascii_lowercase());
    }
    let mut words = spaced.split(|it: char| !it.is_alphabetic());
    // The language of the status page's script is no runtime that is read.
    let lower_case = text.to_lowercase().replace("javascript", "");
    "hotspot jvm java hsperfdata python ruby xtensa openj9 dotnet php apache nginx varnish"
        .split(' ')
        .find(|name| lower_case.contains(name))
        .or(words.any(|word| word == "mono").then_some("mono"))
}

#[test]
fn only_the_sources_name_a_runtime() {
    let tree = SourceTree::load();
    let (mut findings, mut inside) = (BTreeSet::new(), 0);
    for module in tree.modules.values() {
        for (line, text) in &module.texts {
            match runtime_named_in(text) {
                Some(_) if module.file.starts_with("src/source/") => inside += 1,
                Some(name) => {
                    findings.insert(format!("  {}:{line} names {name}: {text}\n", module.file));
                }
                None => {}
            }
        }
    }
    assert!(
        inside > 0,
        "the search finds no runtime even in src/source/"
    );
    assert!(
        findings.is_empty(),
        "only src/source/ may name a runtime; have the source provide these:\n{}",
        String::from_iter(findings)
    );
}
