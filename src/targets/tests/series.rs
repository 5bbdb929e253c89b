//! The state of series from one read to the next.

use super::*;

#[test]
fn a_counter_keeps_its_state_across_a_new_layout_and_a_rename() {
    let fixture = Fixture::new("");
    let script = fixture.add(1, "shop", &["a"]);
    script.set(&[100]);
    assert_eq!(fixture.scrape(), ["shop up a=100"]);
    script.define("shop", &["b", "a"]).set(&[1, 99]);
    assert_eq!(fixture.scrape(), ["shop up b=1 a=100"]);
    fixture.reload("[[rule]]\nseries = 'a_total'\nname = 'c_total'");
    assert_eq!(fixture.scrape(), ["shop up b=1 c=100"]);
}

#[test]
fn a_fall_is_withheld_until_a_second_read_confirms_it() {
    let fixture = Fixture::new("");
    let script = fixture.add(1, "shop", &["a"]);
    let scrapes = [100, 0, 101, 3, 4].map(|value| {
        script.set(&[value]);
        fixture.scrape().remove(0)
    });
    let expected = [
        "shop up a=100",
        "shop up",
        "shop up a=101",
        "shop up",
        "shop up a=4",
    ];
    assert_eq!(scrapes, expected);
}

#[test]
fn a_negative_counter_costs_only_its_own_series() {
    let fixture = Fixture::new("");
    fixture.add(1, "shop", &["a", "b"]).set(&[-1, 2]);
    assert_eq!(fixture.scrape(), ["shop up invalid_value b=2"]);
}
