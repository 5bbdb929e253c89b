//! The limits on series.

use super::*;

#[test]
fn the_largest_target_gives_way_and_returns_when_there_is_room() {
    let fixture = Fixture::new("limits.series = 4");
    fixture.add(1, "large", &["a", "b", "c"]);
    fixture.add(2, "small", &["a", "b"]);
    assert_eq!(
        fixture.scrape(),
        ["large down too_large", "small up a=0 b=0"]
    );
    fixture.remove(2);
    assert_eq!(fixture.scrape(), ["large up a=0 b=0 c=0"]);
}

#[test]
fn a_target_that_grows_past_the_limit_is_not_served_even_once() {
    for is_whole_scrape in [true, false] {
        let fixture = Fixture::new("limits.series = 2");
        fixture
            .add(1, "shop", &["a"])
            .define("shop", &["a", "b", "c"]);
        let scrape = match is_whole_scrape {
            true => fixture.scrape().pop(),
            false => fixture.scrape_one("shop"),
        };
        assert_eq!(scrape.unwrap(), "shop down too_large");
    }
}

#[test]
fn a_target_over_the_limit_is_measured_again_after_thirty_seconds() {
    let fixture = Fixture::new("limits.series = 2");
    fixture
        .add(1, "shop", &["a", "b", "c"])
        .define("shop", &["a"]);
    advance(29.0);
    fixture.collector.maintain();
    assert_eq!(fixture.scrape(), ["shop down too_large"]);
    advance(2.0);
    // A scrape spends no time on it.
    assert_eq!(fixture.scrape(), ["shop down too_large"]);
    fixture.collector.maintain();
    assert_eq!(fixture.scrape(), ["shop up a=0"]);
}

#[test]
fn a_reload_applies_a_new_limit_at_once() {
    let fixture = Fixture::new("limits.series = 1");
    fixture.add(1, "shop", &["a", "b"]);
    fixture.reload("");
    assert_eq!(fixture.scrape(), ["shop up a=0 b=0"]);
    fixture.reload("limits.series_per_target = 1");
    assert_eq!(fixture.scrape(), ["shop up too_large b=0"]);
}

#[test]
fn an_estimated_histogram_counts_with_the_buckets_that_it_is_served_with() {
    use crate::model::*;
    // Three bounds, `+Inf`, the sum, the count and the count of estimates make seven lines.
    for (limit, expected) in [(7, "unnamed up"), (6, "unnamed up too_large")] {
        let toml = format!("sampler.time_buckets = [1, 2, 3]\nlimits.series_per_target = {limit}");
        let (fixture, script, mut schema) =
            (Fixture::new(&toml), Script::default(), Schema::default());
        let computation = Computation::SumCount(SumCountSpec {
            probe: Arc::new(|_| Some(SumCount::new(0, 0))),
            is_time: true,
            may_be_zero: false,
            is_whole_life: true,
            buckets: None,
        });
        let family = Family::published(Kind::Histogram, "pause_seconds", "");
        schema.add(Definition::new(&family, computation), []);
        script.set_schema(schema);
        fixture.announce(1, discovered(&script));
        assert_eq!(fixture.scrape(), [expected]);
    }
}
