//! One target with several inputs.

use super::*;
use crate::process_memory::ProcessMemory;
use crate::source::{Input, MemoryPart, Origin, Source};

fn announce_both(fixture: &Fixture, first: Input, second: Input) {
    let mut target = DiscoveredTarget::default();
    target.info.source = format!("{},{}", first.source.name, second.source.name);
    target.inputs = vec![first, second];
    fixture.announce(1, target);
}

/// The values of `shm_target_source_up`, and the causes of the problems.
fn blame(fixture: &Fixture) -> (Vec<Value>, Vec<String>) {
    let target = fixture.collector.snapshot(None).targets.remove(0);
    let up = target.named("shm_target_source_up");
    let causes = target.problems.iter().map(|it| it.cause.to_string());
    (
        up.map(|it| it.value.into_owned()).collect(),
        causes.collect(),
    )
}

#[test]
fn a_failing_reader_brings_the_target_down_is_named_and_does_not_rename_it() {
    let fixture = Fixture::new("");
    let (runtime, library) = (script("shop", &["a"]), script("other", &["b"]));
    announce_both(&fixture, runtime.input("runtime"), library.input("library"));
    assert_eq!(fixture.scrape(), ["shop up a=0 b=0"]);
    runtime.fail(Some(Reason::Truncated));
    assert_eq!(fixture.scrape(), ["shop down truncated b=0"]);
    let cause = "runtime: the script says so".into();
    assert_eq!(blame(&fixture), (vec![0.into(), 1.into()], vec![cause]));
    fixture.reload("");
    assert_eq!(fixture.scrape(), ["shop down truncated b=0"]);
    runtime.fail(None);
    library.fail(Some(Reason::Corrupt));
    assert_eq!(fixture.scrape(), ["shop down corrupt a=0"]);
    assert_eq!(blame(&fixture).0, [1.into(), 0.into()]);
}

#[test]
fn a_memory_reader_that_fails_costs_only_its_own_series() {
    let fixture = Fixture::new("");
    let (file, memory) = (script("shop", &["a"]), script("shop", &["b"]));
    let source = Arc::new(Source {
        memory: Some(Box::new(memory.clone())),
        ..Source::named("memory")
    });
    let program = Arc::new(Program::myself().unwrap());
    let own_memory = ProcessMemory::open(&program, program.process.credentials().unwrap());
    let origin = Origin::Memory(Arc::new(own_memory.unwrap()), MemoryPart::Runtime);
    announce_both(&fixture, file.input("file"), Input::new(&source, origin));
    assert_eq!(fixture.scrape(), ["shop up a=0 b=0"]);
    memory.fail(Some(Reason::PermissionDenied));
    assert_eq!(fixture.scrape(), ["shop up permission_denied a=0"]);
    file.fail(Some(Reason::Truncated));
    assert_eq!(fixture.scrape(), ["shop down truncated permission_denied"]);
}

#[test]
fn a_reader_keeps_its_state_when_another_is_added_before_it() {
    let fixture = Fixture::new("");
    let (runtime, library) = (script("shop", &["a"]), script("other", &["b"]));
    let kept = library.input("library");
    library.set(&[100]);
    let mut target = discovered(&library);
    target.inputs = vec![kept.clone()];
    fixture.announce(1, target);
    assert_eq!(fixture.scrape(), ["other up b=100"]);
    // A small fall is a race, which only a reader that remembers the 100 can hide.
    library.set(&[99]);
    announce_both(&fixture, runtime.input("runtime"), kept);
    assert_eq!(fixture.scrape(), ["shop up a=0 b=100"]);
}
