//! The resident memory of one series, from the difference between few series and many.

use crate::large_inputs::LargeInput;
use crate::measure::Server;

const TARGETS: usize = 4;
const SERIES: usize = 50_000;

pub fn print() {
    println!("\n| A counter with one short label | Resident |\n|---|---|");
    for (format, is_pool) in [("In our own format", false), ("In a Python pool", true)] {
        let [few, many] = [10, SERIES].map(|series| resident_mebibytes(series, is_pool));
        let bytes = (many - few) * f64::from(1 << 20) / (TARGETS * (SERIES - 10)) as f64;
        println!("| {format} | {bytes:.0} bytes |");
    }
}

fn resident_mebibytes(series: usize, is_pool: bool) -> f64 {
    let root = tempfile::tempdir().unwrap();
    let regions = root.path().join("regions");
    std::fs::create_dir(&regions).unwrap();
    let mut directories = vec![regions];
    for number in 0..TARGETS {
        let input = LargeInput {
            name: &format!("big{number}"),
            series,
            families: 50,
        };
        match is_pool {
            true => directories.push(input.write_pool(root.path(), 1)),
            false => drop(input.write_region(&directories[0])),
        }
    }
    let daemon = Server::daemon(&format!(
        "discovery = {{ processes = false, directories = {directories:?} }}"
    ));
    let served = daemon.scrape_text().matches(",k=\"").count();
    assert_eq!(served, TARGETS * series);
    daemon.mebibytes("VmRSS:")
}
