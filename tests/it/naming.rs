//! What JVMs are called, which tables match them, and which twin has which slot.

use std::fs;
use std::process::Command;

use crate::support::*;

const BY_SERVICE: &str = "labels.naming = 'service'";

/// The process's entry in `list --json`.
fn listed(program: &Program, config: &str) -> serde_json::Value {
    let pid = program.pid.to_string();
    let mut command = Command::new(binary());
    let output = Run::of(
        command.args(["list", "--json", "--pid", &pid, "--config", "/dev/stdin"]),
        config,
    )
    .ok();
    assert!(!output.contains("EXAMPLE"), "a secret got out");
    serde_json::from_str::<serde_json::Value>(&output).unwrap()[0].take()
}

/// A jar whose manifest has these lines, and whose main class is one of a launcher that runs `Incident`.
fn jar_behind(launcher: &str, manifest: &str) -> Vec<u8> {
    let (directory, (package, class)) = (scratch(), launcher.rsplit_once('.').unwrap());
    let source = format!(
        "package {package}; public class {class} {{ public static void main(String[] a) throws Exception {{
            Class.forName(\"Incident\").getMethod(\"main\", String[].class).invoke(null, (Object) a); }} }}"
    );
    let manifest = format!("Main-Class: {launcher}\n{manifest}\n");
    for (name, content) in [
        (&*format!("{class}.java"), source.as_bytes()),
        ("manifest", manifest.as_bytes()),
        ("in.jar", &build::INCIDENT),
    ] {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let script = format!(
        "mkdir c; cd c; $1 xf ../in.jar; rm -r META-INF; $0 -d . ../{class}.java; $1 cfm ../a.jar ../manifest ."
    );
    let mut command = Command::new("sh");
    command
        .args(["-ec", &script])
        .args(["javac", "jar"].map(java_tool));
    Run::of(command.current_dir(&directory), "").ok();
    fs::read(directory.path().join("a.jar")).unwrap()
}

fn java(arguments: &str) -> Launch {
    Launch::new(&format!(
        "{} -XX:+UseSerialGC {arguments} EXAMPLE-2",
        java_tool("java").display()
    ))
}

#[test]
fn a_service_is_called_what_its_operator_calls_it_and_by_default_nothing_changes() {
    const SPRING: &str = "org.springframework.boot.loader.launch.JarLauncher";
    const START_CLASS: &str = "Start-Class: com.acme.Stock";
    let spring = jar_behind(SPRING, START_CLASS);
    let with_variable = |launch: Launch| launch.through(&["env", "OTEL_SERVICE_NAME=cart"]);
    let app = |options| Launch::incident("app", options);
    let unpacked = java(&format!("-cp .:classes.jar {SPRING}")).with_file("classes.jar", &spring);
    let quarkus = java("-jar quarkus-app/quarkus-run.jar")
        .with_file("quarkus-app/quarkus-run.jar", &build::INCIDENT);
    for (launch, program, service) in [
        (
            with_variable(app("-Dspring.application.name=stock")),
            "app",
            "cart",
        ),
        (
            with_variable(app("-Dotel.service.name=basket")),
            "app",
            "basket",
        ),
        (app("-Dspring.application.name=stock"), "app", "stock"),
        (app("-Dcatalina.base=/srv/shop/bin/../"), "app", "shop"),
        (
            app("-Djboss.server.base.dir=/srv/billing/standalone"),
            "app",
            "billing",
        ),
        (app(""), "app", "Incident"),
        (Launch::incident("ledger", ""), "ledger", "ledger"),
        (
            java("-jar app.jar").with_file("app.jar", &spring),
            "app",
            "com.acme.Stock",
        ),
        (
            unpacked.with_file("META-INF/MANIFEST.MF", START_CLASS.as_bytes()),
            SPRING,
            "com.acme.Stock",
        ),
        (
            quarkus.with_file("quarkus-app/app/prices-1.0.0-SNAPSHOT.jar", b""),
            "quarkus-run",
            "prices",
        ),
    ] {
        let jvm = launch.start();
        assert_eq!(
            ["", BY_SERVICE].map(|it| listed(&jvm, it)["name"].take()),
            [program, service]
        );
    }
}

#[test]
fn a_running_jvm_keeps_its_name_when_a_deployment_removes_its_files() {
    let by_jar = Launch::incident("app", "").start();
    let by_file = java("@args").with_file("a.jar", &build::INCIDENT);
    let by_file = by_file
        .with_file("args", b"-Dspring.application.name=kept -jar a.jar")
        .start();
    let by_directory = Launch::incident("other", "").start();
    let config = format!(
        "{BY_SERVICE}\ntarget = [{{ match.directory = {:?}, name = 'placed' }}]",
        by_directory.directory()
    );
    let (daemon, jvms) = (
        Daemon::with_config(&config),
        [by_jar, by_file, by_directory],
    );
    let names = || {
        jvms.each_ref().map(|it| {
            daemon
                .await_process(it.pid)
                .info("process_name")
                .unwrap()
                .to_owned()
        })
    };
    assert_eq!(names(), ["Incident", "kept", "placed"]);
    jvms.iter()
        .for_each(|it| fs::remove_dir_all(it.directory()).unwrap());
    daemon.reload(&config);
    assert_eq!(names(), ["Incident", "kept", "placed"]);
}

#[test]
fn a_script_is_named_after_its_file() {
    let source = fs::read(project("tests/programs/Incident.java")).unwrap();
    let jvm = java("--source 11 nightly")
        .with_file("nightly", &source)
        .start();
    assert_eq!(listed(&jvm, "")["name"], "nightly");
}

#[test]
fn a_file_of_options_counts_only_as_it_was_at_the_start() {
    let by_property = "target = [{ name = { property = 'service' } }]";
    for (arguments, options) in [
        ("@args", "-jar blue.jar"),
        ("-XX:VMOptionsFile=args -jar blue.jar", ""),
    ] {
        let start = |first: &str| {
            let launch = java(arguments).with_file("blue.jar", &build::INCIDENT);
            launch
                .with_file("args", format!("{first} {options}").as_bytes())
                .start()
        };
        let (named, silent) = (start("-Dservice=navy"), start("-XX:+PerfDisableSharedMem"));
        let without_memory = || listed(&silent, "discovery.read_memory = false");
        let cause = || {
            without_memory()["problems"][0]["cause"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        assert_eq!(without_memory()["name"], "blue");
        assert!(cause().contains("-XX:+PerfDisableSharedMem"));

        // A change in a process's first tenth of a second counts as made before its start.
        std::thread::sleep(std::time::Duration::from_millis(200));
        fs::write(named.directory().join("args"), "-Dservice=green").unwrap();
        fs::write(silent.directory().join("args"), "-XX:-UsePerfData").unwrap();
        assert_eq!(listed(&named, by_property)["name"], "navy");
        fs::remove_file(named.directory().join("args")).unwrap();
        assert_eq!(listed(&named, by_property)["name"], "navy");
        eventually("its grace has ended", || {
            (without_memory()["state"] == "down").then_some(())
        });
        assert!(
            cause().contains("has changed") && !cause().contains("-XX:"),
            "{}",
            cause()
        );
    }
}

#[test]
fn a_jvm_whose_file_another_with_its_pid_holds_is_read_or_explained() {
    let tmp = scratch();
    let setup = format!("mount --bind {} /tmp", tmp.path().display());
    let [_first, second] = [(); 2].map(|()| {
        Launch::incident("sharing-tmp", "")
            .contained(&setup)
            .start()
    });
    assert_eq!(listed(&second, "")["state"], "up");
    let problem = listed(&second, "discovery.read_memory = false")["problems"][0].take();
    assert!(
        problem["remedy"].as_str().unwrap().contains("its own /tmp"),
        "{problem}"
    );
}

#[test]
fn a_table_matches_on_a_property_a_variable_the_directory_or_a_port_that_opens_later() {
    let port = free_address().rsplit_once(':').unwrap().1.to_owned();
    let start = |options| Launch::incident("matched", options).start();
    let [by_property, by_directory, mut by_port, other] =
        ["-Dshop.colour=navy-blue", "", "", "-Dshop.colour=red"].map(start);
    let by_variable = Launch::incident("matched", "")
        .through(&["env", "SHARD=7"])
        .start();
    let daemon = Daemon::with_config(&format!(
        "discovery.interval = '100ms'
        target = [
            {{ match.property.shop.colour = '*blue', name = 'by-property' }},
            {{ match.env = {{ SHARD = 7 }}, name = 'by-variable' }},
            {{ match.directory = {:?}, name = 'by-directory' }},
            {{ match.port = {port}, name = 'by-port' }},
        ]",
        by_directory.directory()
    ));
    let name_of = |jvm: &Program| {
        daemon
            .await_process(jvm.pid)
            .info("process_name")
            .unwrap()
            .to_owned()
    };
    let names = [&by_property, &by_variable, &by_directory, &by_port, &other].map(name_of);
    assert_eq!(
        names,
        [
            "by-property",
            "by-variable",
            "by-directory",
            "matched",
            "matched"
        ]
    );
    by_port.ask(&format!("listen {port}"));
    daemon.await_value("by-port", "shm_target_running", 1.0);
    assert_eq!([&by_port, &other].map(name_of), ["by-port", "matched"]);
}

#[test]
fn twins_that_restart_in_the_other_order_keep_their_slots() {
    let daemon = Daemon::start();
    let start = |heap| {
        let jvm = Launch::incident("twin", heap).start();
        (
            daemon
                .await_process(jvm.pid)
                .info("slot")
                .map(str::to_owned),
            jvm,
        )
    };
    let (small, large) = (start("-Xmx20m"), start("-Xmx40m"));
    assert_eq!([small.0.as_deref(), large.0.as_deref()], [None, Some("1")]);
    assert!(
        listed(&large.1, "")["notes"][0]
            .as_str()
            .unwrap()
            .contains("labels.naming")
    );
    drop((small, large));
    daemon.await_value("twin", "shm_target_running", 0.0);
    let (large, small) = (start("-Xmx40m"), start("-Xmx20m"));
    assert_eq!([small.0.as_deref(), large.0.as_deref()], [None, Some("1")]);
}

#[test]
fn the_jdks_tools_are_left_out_unless_a_table_names_them() {
    let jvm = Launch::incident("watched", "").start();
    let mut command = Command::new(java_tool("jstat"));
    command.args(["-class", &jvm.pid.to_string(), "1000"]);
    let mut jstat = Program::spawn(command);
    jstat.read_line();
    let states = [
        "",
        "target = [{ labels.team = 'a' }]",
        "target = [{ match.name = 'jstat' }]",
    ]
    .map(|it| listed(&jstat, it)["state"].take());
    jstat.kill();
    assert_eq!(states, ["excluded", "excluded", "up"]);
}
