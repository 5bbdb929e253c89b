//! The daemon on each web server, against what its status page or command costs in the same run.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use crate::measure::{Server, cpu_per_scrape};
use crate::servers::WebServer;
use crate::{full_or_quick, idle_time};

/// The CPU time of the server's threads, and of this process with its ended children, in milliseconds.
fn cpu_of_server_and_client(server: &WebServer) -> f64 {
    let threads = server
        .processes()
        .into_iter()
        .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten());
    let nanoseconds = |it: fs::DirEntry| {
        fs::read_to_string(it.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    let children =
        nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_CHILDREN).unwrap();
    let of_children: f64 = [children.user_time(), children.system_time()]
        .iter()
        .map(|it| it.tv_sec() as f64 * 1e3 + it.tv_usec() as f64 / 1e3)
        .sum();
    let own = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    threads.filter_map(nanoseconds).sum::<f64>() / 1e6
        + of_children
        + own.tv_sec as f64 * 1e3
        + own.tv_nsec as f64 / 1e6
}

fn ask_for_status(source: &str, server: &WebServer) {
    let answer = match source {
        "phpfpm" => server.php_status().into_bytes(),
        "varnish" => {
            server
                .varnish_tool("varnishstat", "-j")
                .output()
                .unwrap()
                .stdout
        }
        _ => server.get("/status?auto").into_bytes(),
    };
    assert!(answer.len() > 80);
}

pub fn print() {
    let nginx = WebServer::nginx("");
    let varnish = WebServer::varnish(&nginx.address);
    let php_fpm = WebServer::php_fpm("", "pm = static\npm.max_children = 10");
    let servers = [
        ("phpfpm", php_fpm),
        ("apache", WebServer::apache("event", "")),
        ("nginx", nginx),
        ("varnish", varnish),
    ];
    let without_targets = Server::daemon("target = [{ match.name = '*', action = 'exclude' }]");
    println!(
        "\n| Server | CPU per scrape | Of that, for the server | One status request | Ratio, and of the server's part |\n|---|---|---|---|---|"
    );
    for (source, server) in &servers {
        let daemon = Server::daemon(&format!(
            "target = [{{ match.source = '{source}', action = 'include' }}]"
        ));
        daemon.assert_targets(1);
        assert!(daemon.scrape_text().contains(&format!("\n{source}_up{{")));
        let [scrape, empty] = cpu_per_scrape([(&daemon, false), (&without_targets, false)], 400);
        let (requests, before) = (full_or_quick(400, 10), cpu_of_server_and_client(server));
        (0..requests).for_each(|_| ask_for_status(source, server));
        let status = (cpu_of_server_and_client(server) - before) / f64::from(requests);
        let own = scrape - empty;
        println!(
            "| `{source}` | {scrape:.2} ms | {own:.2} ms | {status:.2} ms | {:.2}, {:.2} |",
            scrape / status,
            own / status
        );
    }
    drop((servers, without_targets));

    let workers = full_or_quick(1000, 20);
    let server = WebServer::php_fpm("", &format!("pm = static\npm.max_children = {workers}"));
    let daemon = Server::daemon("");
    // New processes are looked at more often for their first ten seconds.
    sleep(Duration::from_secs(full_or_quick(15, 1)));
    daemon.assert_targets(1);
    let [scrape] = cpu_per_scrape([(&daemon, false)], 40);
    let idle = daemon.share_of_a_core("", || sleep(idle_time()));
    let loaded = daemon.share_of_a_core("", || {
        for _ in 0..idle_time().as_millis() / 50 {
            server.run_script("page.php");
            sleep(Duration::from_millis(45));
        }
    });
    println!("\n| PHP-FPM with {workers} workers | |\n|---|---|");
    println!("| CPU per scrape | {scrape:.1} ms |");
    println!(
        "| Idle CPU, and while the pool serves 20 requests a second | {:.2} %, {:.2} % |",
        idle * 100.0,
        loaded * 100.0
    );
}
