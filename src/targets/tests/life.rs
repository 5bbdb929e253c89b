//! The life of a target, from its start to its end.

use super::*;

fn starting(fixture: &Fixture) -> Script {
    let script = script("shop", &["a"]);
    script.fail(Some(Reason::NotReady));
    let mut target = discovered(&script);
    let grace_end = Some(clock::now() + Duration::from_secs(3));
    target.availability = Availability::Readable { grace_end };
    fixture.announce(1, target);
    script
}

#[test]
fn a_young_target_without_counters_is_starting_until_its_grace_ends() {
    let fixture = Fixture::new("");
    starting(&fixture);
    advance(2.9);
    assert_eq!(fixture.scrape(), ["unnamed starting not_ready"]);
    assert_eq!(fixture.scrape_one("unnamed"), None);
    advance(0.2);
    assert_eq!(fixture.scrape(), ["unnamed down not_ready"]);
}

#[test]
fn a_target_that_has_been_up_is_never_starting_again_and_keeps_its_name() {
    let fixture = Fixture::new("");
    let script = starting(&fixture);
    script.fail(None);
    assert_eq!(fixture.scrape(), ["shop up a=0"]);
    script.fail(Some(Reason::NotReady));
    assert_eq!(fixture.scrape(), ["shop down not_ready"]);
}

#[test]
fn a_real_fault_has_no_grace() {
    let fixture = Fixture::new("");
    starting(&fixture).fail(Some(Reason::Truncated));
    assert_eq!(fixture.scrape(), ["unnamed down truncated"]);
}

#[test]
fn a_process_that_exits_or_execs_is_gone_from_the_next_scrape() {
    let mut fixture = Fixture::new("");
    let [exits, mut execs] = [1, 2].map(|it| fixture.add_process(it, &script("shop", &["a"])));
    assert_eq!(fixture.scrape(), ["shop up a=0", "shop~1 up a=0"]);
    exits.exit();
    assert_eq!(fixture.scrape(), ["shop~1 up a=0"]);
    execs.exec("other");
    assert_eq!(fixture.scrape_one("shop~1"), None);
    fixture.add(3, "shop", &["a"]);
    assert_eq!(fixture.scrape(), ["shop up a=0"]);
}

#[test]
fn the_last_values_of_an_ended_target_are_kept_once_and_only_for_a_push() {
    let mut fixture = Fixture::new("");
    fixture.add(1, "early", &["a"]);
    fixture.remove(1);
    fixture.collector.keep_ended(true);
    let script = script("late", &["a"]);
    let process = fixture.add_process(2, &script);
    script.set(&[7]);
    process.exit();
    assert_eq!(fixture.scrape(), [""; 0]);
    fixture.remove(2);
    let ended = fixture.collector.take_ended();
    assert_eq!(Vec::from_iter(ended.iter().map(describe)), ["late up a=7"]);
}

#[test]
fn a_target_that_is_not_served_gives_up_its_slot() {
    let fixture = Fixture::new("");
    fixture.add(1, "shop", &["a"]);
    fixture.announce(
        1,
        DiscoveredTarget {
            availability: Availability::Stale,
            ..Default::default()
        },
    );
    fixture.add(2, "shop", &["a"]);
    fixture.announce(
        2,
        DiscoveredTarget {
            availability: Availability::OverTargetLimit,
            ..Default::default()
        },
    );
    fixture.add(3, "shop", &["a"]);
    assert_eq!(
        fixture.scrape(),
        ["shop stale", "shop refused", "shop up a=0"]
    );
    fixture.add(1, "shop", &["a"]);
    assert_eq!(fixture.scrape()[0], "shop~1 up a=0");
}

#[test]
fn exclusion_goes_by_the_name_in_the_region_and_follows_a_reload() {
    let excluding = "[[target]]\nmatch.name = 'shop'\naction = 'exclude'";
    let fixture = Fixture::new(excluding);
    fixture.add(1, "shop", &["a"]);
    assert_eq!(fixture.scrape(), ["shop excluded"]);
    fixture.reload("");
    assert_eq!(fixture.scrape(), ["shop up a=0"]);
    fixture.reload(excluding);
    assert_eq!(fixture.scrape(), ["shop excluded"]);
}

#[test]
fn an_unnamed_target_is_read_until_its_name_includes_it() {
    let fixture = Fixture::new("[[target]]\nmatch.name = 'shop'\naction = 'include'");
    let script = starting(&fixture);
    assert_eq!(fixture.scrape(), ["unnamed excluded"]);
    script.fail(None);
    assert_eq!(fixture.scrape(), ["shop up a=0"]);
}

#[test]
fn a_target_past_the_deadline_is_down_for_that_scrape_only() {
    let fixture = Fixture::new("");
    fixture.add(1, "shop", &["a"]);
    let late = fixture.collector.snapshot(Some(Instant::now()));
    assert_eq!(describe(&late.targets[0]), "shop down timeout");
    assert_eq!(fixture.scrape(), ["shop up a=0"]);
}

#[test]
fn a_process_that_renames_itself_and_then_hides_its_addresses_stays() {
    let mut fixture = Fixture::new("");
    let mut process = fixture.add_process(1, &script("shop", &["a"]));
    process.command = "shop: master".into();
    process.write();
    assert_eq!(fixture.scrape(), ["shop up a=0"]);
    process.stack = 0;
    process.load_library("libc.so");
    assert_eq!(fixture.scrape(), ["shop up a=0"]);
}
