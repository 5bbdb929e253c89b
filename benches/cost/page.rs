//! What the status page costs beside a scrape.

use crate::measure::{medians, millis};
use crate::targets::Targets;
use crate::{full_or_quick, start_daemon};

pub fn print() {
    let count = full_or_quick(1000, 20);
    let _targets = Targets::start(count, 1);
    let daemon = start_daemon("", count);
    let report: serde_json::Value = serde_json::from_slice(&daemon.get("/api/targets")).unwrap();
    let id =
        form_urlencoded::byte_serialize(report["targets"][0]["id"].as_str().unwrap().as_bytes());
    let requests = [
        ("A scrape", "/metrics".into()),
        ("The status page", "/".into()),
        (
            "The report that `list` and `top` ask for",
            "/api/targets".into(),
        ),
        (
            "One target's page",
            format!("/target?id={}", String::from_iter(id)),
        ),
    ];
    let costs = medians(|| {
        requests.each_ref().map(|(_, path)| {
            let before = daemon.cpu_time("");
            (0..3).for_each(|_| drop(daemon.get(path)));
            millis(daemon.cpu_time("") - before) / 3.0
        })
    });
    println!("\n| With {count} targets | CPU | Against a scrape | Size |\n|---|---|---|---|");
    for ((name, path), cost) in requests.iter().zip(costs) {
        println!(
            "| {name} | {cost:.1} ms | {:.2} | {} KiB |",
            cost / costs[0],
            daemon.get(path).len() >> 10
        );
    }
}
