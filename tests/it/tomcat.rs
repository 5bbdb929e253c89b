//! `config/tomcat.toml` on Debian's Tomcat, against what Tomcat's MBeans say.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const WEB_XML: &str = "<web-app>
  <servlet>
    <servlet-name>jsp</servlet-name>
    <servlet-class>org.apache.jasper.servlet.JspServlet</servlet-class>
  </servlet>
  <servlet-mapping><servlet-name>jsp</servlet-name><url-pattern>*.jsp</url-pattern></servlet-mapping>
</web-app>";

/// The second connector can answer while every thread of the first is busy.
fn start_tomcat(base: &Path, addresses: [&str; 2]) -> Background {
    let [first, second] = addresses.map(|it| it.rsplit_once(':').unwrap().1);
    let server = format!(
        "<Server port='-1'><Service name='Catalina'>
          <Connector address='127.0.0.1' port='{first}' connectionTimeout='600000'
                     minSpareThreads='2' maxThreads='5' maxConnections='321'/>
          <Connector address='127.0.0.1' port='{second}'/>
          <Engine name='Catalina' defaultHost='localhost'><Host name='localhost'/></Engine>
        </Service></Server>"
    );
    // A search of Tomcat's own jars for tag libraries would take most of the test's time.
    let context = "<Context><JarScanner scanClassPath='false'/></Context>";
    let page = fs::read_to_string(project("tests/programs/truth.jsp")).unwrap();
    for directory in ["conf", "temp", "webapps/ROOT"] {
        fs::create_dir_all(base.join(directory)).unwrap();
    }
    for (name, content) in [
        ("conf/server.xml", &*server),
        ("conf/context.xml", context),
        ("conf/web.xml", WEB_XML),
        ("webapps/ROOT/truth.jsp", &page),
    ] {
        fs::write(base.join(name), content).unwrap();
    }
    Background::start(
        Command::new("/usr/share/tomcat10/bin/catalina.sh")
            .arg("run")
            .env("CATALINA_BASE", base)
            .env("CATALINA_OPTS", "-Xmx128m"),
    )
}

#[test]
#[ignore = "needs scripts/install-runtimes"]
fn the_example_agrees_with_tomcat_when_it_is_idle_overloaded_and_relieved() {
    let (base, watched, control) = (scratch(), free_address(), free_address());
    let tomcat = start_tomcat(base.path(), [&watched, &control]);
    let ask = |query: &str| {
        let reply = eventually("Tomcat listens", || {
            get(&format!("http://{control}/truth.jsp?{query}"), &[])
        });
        let (status, text) = (reply.status, reply.text());
        assert_eq!(status, 200, "{text}");
        parse_fields(text.trim().lines())
    };
    ask("");
    let other = Launch::jvm("not-tomcat", "").start();
    let example = fs::read_to_string(project("config/tomcat.toml")).unwrap();
    let daemon = Daemon::with_config(&format!("discovery.interval = '100ms'\n{example}"));

    let assert_agrees_at = |open: f64, busy: f64, queued: f64| {
        let truth = eventually("Tomcat has settled", || {
            let truth = ask("");
            // The MBean also counts the connection that Tomcat waits to accept.
            let state = ["connectionCount", "currentThreadsBusy", "queueSize"].map(|it| truth[it]);
            (state == [open + 1.0, busy, queued]).then_some(truth)
        });
        let scrape = daemon.await_process(tomcat.pid());
        assert_eq!(scrape.reasons(), [""; 0]);
        let expected = [
            ("tomcat_connections_open{0}", open),
            ("tomcat_connections_max{0}", truth["maxConnections"]),
            ("tomcat_threads{0}", truth["currentThreadCount"]),
            ("tomcat_threads_max{0}", truth["maxThreads"]),
            ("tomcat_requests_active{0}", busy + queued),
            ("tomcat_requests_queued{0}", queued),
        ];
        scrape.assert_values(&expected);
        let exported = scrape.0.iter().filter(|it| it.name.starts_with("tomcat_"));
        assert_eq!(exported.count(), expected.len());
    };
    assert_agrees_at(0.0, 0.0, 0.0);

    let mut connections = Vec::from_iter((0..12).map(|_| TcpStream::connect(&watched).unwrap()));
    let mut hold = |range: std::ops::Range<usize>| {
        for connection in &mut connections[range] {
            let request = b"GET /truth.jsp?hold HTTP/1.1\r\nHost: localhost\r\n\r\n";
            connection.write_all(request).unwrap();
        }
    };
    // One at a time, since in a burst Tomcat may queue a request while it could still add a thread.
    for (index, busy) in (0..5).zip(1..) {
        hold(index..index + 1);
        assert_agrees_at(12.0, f64::from(busy), 0.0);
    }
    hold(5..8);
    assert_agrees_at(12.0, 5.0, 3.0);

    ask("release");
    connections.truncate(7);
    assert_agrees_at(7.0, 0.0, 0.0);

    // A table that applied to another JVM would give it the problem `unresolved_field`.
    let scrape = daemon.await_process(other.pid);
    assert_eq!(scrape.reasons(), [""; 0]);
    assert!(!scrape.has_prefix("tomcat_"));
    tomcat.terminate();
}
