//! Debian's PHP-FPM, Apache, nginx and Varnish, each in a pid namespace of its own that ends with the test.
//!
//! The benchmark uses this file too, so it needs nothing else of the tests' support.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/bin");
/// Every request has this, which must not get out.
const QUERY: &str = "password=EXAMPLE-4";

pub struct WebServer {
    namespace: Child,
    pub directory: TempDir,
    pub address: String,
    /// Where PHP-FPM's status page is.
    pub second_address: String,
    /// A backend that takes connections and never answers. A request for `/hold` goes there.
    _silent: TcpListener,
}

impl WebServer {
    /// The pool `www` is on TCP and has `settings`. `shop` is on a Unix socket and starts workers on demand.
    pub fn php_fpm(options: &str, settings: &str) -> Self {
        let pools = format!(
            "error_log = $DIR/log\n\
             [www]\nuser = nobody\nlisten = $ADDRESS\nlisten.backlog = 50\npm.status_path = /status\npm.status_listen = $SECOND\n{settings}\n\
             [shop]\nuser = nobody\nlisten = $DIR/shop.sock\npm = ondemand\npm.max_children = 2\n"
        );
        let files = [
            ("conf", format!("[global]\n{pools}")),
            (
                "page.php",
                "<?php for ($i = 0; $i < 300000; $i++) $all[] = $i; echo 'ok';".into(),
            ),
            (
                "hold.php",
                "<?php while (!file_exists('$DIR/go')) usleep(10000);".into(),
            ),
            (
                "opcache.php",
                "<?php echo json_encode(opcache_get_status(false));".into(),
            ),
            ("reset.php", "<?php opcache_reset();".into()),
        ];
        let line = format!(
            "{TOOLS}/php-fpm -n -y $DIR/conf -d zend_extension=opcache -d opcache.file_update_protection=0 {options}"
        );
        Self::start(&line, &files)
    }

    pub fn apache(mpm: &str, settings: &str) -> Self {
        let modules = [
            &format!("mpm_{mpm}"),
            "authz_core",
            "status",
            "proxy",
            "proxy_http",
        ];
        let modules =
            String::from_iter(modules.map(|it| {
                format!("LoadModule {it}_module /usr/lib/apache2/modules/mod_{it}.so\n")
            }));
        let conf = format!(
            "{modules}ServerName test\nListen $ADDRESS\nUser nobody\nGroup nogroup\nPidFile pid\nErrorLog log\nDocumentRoot $DIR\n\
             DefaultRuntimeDir $DIR\nProxyPass /hold http://$SILENT/\n<Location /status>\nSetHandler server-status\n</Location>\n{settings}\n"
        );
        Self::start(
            "/usr/sbin/apache2 -d $DIR -f conf -k start",
            &[("conf", conf), ("page", "x".repeat(3000))],
        )
    }

    pub fn nginx(settings: &str) -> Self {
        let paths = String::from_iter(
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|it| format!("{it}_temp_path $DIR/temp;")),
        );
        let conf = format!(
            "{settings} user nobody nogroup; pid $DIR/pid; events {{}}\n\
             http {{ {paths} access_log $DIR/access; limit_req_zone $binary_remote_addr zone=clients:1m rate=1r/s;\n\
             server {{ listen $ADDRESS; location /status {{ stub_status; }} location /hold {{ proxy_pass http://$SILENT; }}\n\
             location / {{ return 200 ok; }} }} }}"
        );
        Self::start(
            &format!("{TOOLS}/nginx -e $DIR/log -c $DIR/conf"),
            &[("conf", conf)],
        )
    }

    /// `backend` is the address of a server that answers. The backend `sick` fails its probes.
    pub fn varnish(backend: &str) -> Self {
        let vcl = format!(
            "vcl 4.1; backend Web {{ .host = \"{backend}\"; .probe = {{ .interval = 1h; }} }}\n\
             backend sick {{ .host = \"$SILENT\"; .probe = {{ .timeout = 0.1s; .interval = 1h; }} }}\n\
             sub vcl_recv {{ if (req.url ~ \"sick\") {{ set req.backend_hint = sick; }} }}"
        );
        let line = format!(
            "{TOOLS}/varnishd -j unix,user=nobody,workuser=nobody -n $DIR/work -a $ADDRESS -T $SECOND -f $DIR/conf -s malloc,8m -l 2m -p thread_pool_min=10"
        );
        Self::start(&line, &[("conf", vcl)])
    }

    fn start(line: &str, files: &[(&str, String)]) -> Self {
        let directory = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o755))
            .tempdir_in("/var/tmp")
            .unwrap();
        let [first, second, silent] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [address, second_address] =
            [first, second].map(|it| it.local_addr().unwrap().to_string());
        let fill = |text: &str| {
            let text = text
                .replace("$DIR", directory.path().to_str().unwrap())
                .replace("$ADDRESS", &address);
            text.replace("$SECOND", &second_address)
                .replace("$SILENT", &silent.local_addr().unwrap().to_string())
        };
        for (name, content) in files {
            fs::write(directory.path().join(name), fill(content)).unwrap();
        }
        // The shell is the namespace's first process, which adopts a server that goes into the background.
        let script = format!("{} & sleep infinity; :", fill(line));
        let mut command = Command::new("unshare");
        command
            .args([
                "-mpf",
                "--mount-proc",
                "--kill-child",
                "bash",
                "-c",
                &script,
            ])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(fs::File::create(directory.path().join("errors")).unwrap());
        let server = Self {
            namespace: command.spawn().unwrap(),
            directory,
            address,
            second_address,
            _silent: silent,
        };
        // A connection would be counted, so this looks for the listening socket.
        let socket = format!(
            ":{:04X} 00000000:0000 0A",
            server
                .address
                .rsplit_once(':')
                .unwrap()
                .1
                .parse::<u16>()
                .unwrap()
        );
        let deadline = Instant::now() + Duration::from_secs(90);
        while !fs::read_to_string("/proc/net/tcp")
            .unwrap()
            .contains(&socket)
            || server.masters().len() != 1
        {
            let log = ["errors", "log"]
                .map(|it| fs::read_to_string(server.path(it)).unwrap_or_default())
                .concat();
            assert!(
                Instant::now() < deadline,
                "{line} did not start; scripts/install-test-tools installs it. {log}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The server's processes that have none of its processes as their parent.
    pub fn masters(&self) -> Vec<u32> {
        let is_server = |pid: &u32| {
            fs::read_link(format!("/proc/{pid}/exe"))
                .is_ok_and(|it| !it.ends_with("sleep") && !it.ends_with("bash"))
        };
        children(self.namespace.id())
            .into_iter()
            .flat_map(children)
            .filter(is_server)
            .collect()
    }

    /// All of its processes, parents first.
    pub fn processes(&self) -> Vec<u32> {
        let (mut all, mut next) = (self.masters(), 0);
        while let Some(&pid) = all.get(next) {
            all.extend(children(pid));
            next += 1;
        }
        all
    }

    pub fn signal_all(&self, signal: Signal) {
        // A process may have ended since it was listed.
        for pid in self.processes() {
            let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
        }
    }

    /// Sends an HTTP request, and leaves the answer to the caller.
    pub fn request(&self, path: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let separator = if path.contains('?') { '&' } else { '?' };
        stream
            .write_all(
                format!("GET {path}{separator}{QUERY} HTTP/1.0\r\nHost: EXAMPLE-5\r\n\r\n")
                    .as_bytes(),
            )
            .unwrap();
        stream
    }

    pub fn get(&self, path: &str) -> String {
        let mut answer = String::new();
        self.request(path).read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.into()
    }

    /// Starts a script in PHP-FPM's pool `www`.
    pub fn start_script(&self, name: &str) -> TcpStream {
        fastcgi_request(&self.address, &self.path(name), QUERY)
    }

    pub fn run_script(&self, name: &str) -> String {
        fastcgi_answer(self.start_script(name))
    }

    /// The status of the pool `www`, from a listener that does not count as one of its workers.
    pub fn php_status(&self) -> String {
        fastcgi_answer(fastcgi_request(
            &self.second_address,
            Path::new("/status"),
            "json&full",
        ))
    }

    /// Runs `varnishstat` or `varnishadm`.
    pub fn varnish_tool(&self, name: &str, words: &str) -> Command {
        // The tools look for the server's pid, which means something else outside its namespace.
        let mut command = Command::new(Path::new(TOOLS).join(name));
        command
            .env("VSM_NOPID", "1")
            .arg("-n")
            .arg(self.path("work"))
            .args(words.split(' '));
        command
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        // When the first process has ended, so have all others, and `unshare` returns.
        children(self.namespace.id())
            .into_iter()
            .for_each(|pid| send(pid, Signal::KILL));
        drop(self.namespace.wait());
    }
}

pub fn send(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_whitespace()
        .map(|it| it.parse().unwrap())
        .collect()
}

fn fastcgi_request(address: &str, script: &Path, query: &str) -> TcpStream {
    const BEGIN: u8 = 1;
    const PARAMETERS: u8 = 4;
    const INPUT: u8 = 5;
    let script = script.to_str().unwrap();
    let pairs = [
        ("REQUEST_METHOD", "GET"),
        ("SCRIPT_FILENAME", script),
        ("SCRIPT_NAME", script),
        ("QUERY_STRING", query),
    ];
    let pairs = pairs
        .map(|(name, value)| {
            [
                &[name.len() as u8, value.len() as u8],
                name.as_bytes(),
                value.as_bytes(),
            ]
            .concat()
        })
        .concat();
    let records: [(u8, &[u8]); 4] = [
        (BEGIN, &[0, 1, 0, 0, 0, 0, 0, 0]),
        (PARAMETERS, &pairs),
        (PARAMETERS, &[]),
        (INPUT, &[]),
    ];
    let records =
        records.map(|(kind, body)| [&[1, kind, 0, 1, 0, body.len() as u8, 0, 0], body].concat());
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(&records.concat()).unwrap();
    stream
}

pub fn fastcgi_answer(mut stream: TcpStream) -> String {
    const OUTPUT: u8 = 6;
    let (mut head, mut output) = ([0; 8], Vec::new());
    while stream.read_exact(&mut head).is_ok() {
        let length = usize::from(u16::from_be_bytes([head[4], head[5]]));
        let mut body = vec![0; length + usize::from(head[6])];
        stream.read_exact(&mut body).unwrap();
        output.extend(body[..length].iter().filter(|_| head[1] == OUTPUT));
    }
    String::from_utf8(output)
        .unwrap()
        .split_once("\r\n\r\n")
        .unwrap()
        .1
        .into()
}
