//! Finds the TCP ports that a process listens on.

use std::io::{BufRead, BufReader};

use rustix::fs::Dir;

use super::Process;

const LISTEN: &str = "0A";
/// A server opens its ports early, so they are among its first descriptors.
const MAX_DESCRIPTORS: usize = 16_384;

impl Process {
    /// Returns those of the `wanted` ports that it listens on.
    pub fn listening_ports(&self, wanted: &[u16]) -> Vec<u16> {
        // These tables are of the whole network namespace. They list the listening sockets first.
        let tables = ["net/tcp", "net/tcp6"]
            .into_iter()
            .filter(|_| !wanted.is_empty());
        let listeners = tables
            .filter_map(|it| self.open_file(it).ok())
            .flat_map(|file| {
                let lines = BufReader::new(file).lines().map_while(Result::ok);
                lines.skip(1).map_while(|line| parse_listener(&line))
            });
        let listeners = Vec::from_iter(listeners.filter(|it| wanted.contains(&it.0)));
        let descriptors = self.open_file("fd").ok().filter(|_| !listeners.is_empty());
        let descriptors = descriptors
            .and_then(|it| Dir::new(it).ok())
            .into_iter()
            .flatten();
        let ports = descriptors
            .map_while(Result::ok)
            .take(MAX_DESCRIPTORS)
            .filter_map(|entry| {
                let link = self
                    .read_link(&format!("fd/{}", entry.file_name().to_str().ok()?))
                    .ok()?;
                let inode: u64 = link
                    .to_str()?
                    .strip_prefix("socket:[")?
                    .strip_suffix(']')?
                    .parse()
                    .ok()?;
                Some(listeners.iter().find(|it| it.1 == inode)?.0)
            });
        ports.collect()
    }
}

/// Returns the port and the inode in a line of `net/tcp`, if its socket listens.
pub(super) fn parse_listener(line: &str) -> Option<(u16, u64)> {
    let fields = Vec::from_iter(line.split_ascii_whitespace());
    let [_, address, _, LISTEN, _, _, _, _, _, inode, ..] = fields[..] else {
        return None;
    };
    let port = u16::from_str_radix(address.rsplit_once(':')?.1, 16).ok()?;
    Some((port, inode.parse().ok()?))
}

#[test]
fn a_process_listens_only_on_the_ports_that_it_holds_open() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let ports = [listener.local_addr(), client.local_addr()].map(|it| it.unwrap().port());
    assert_eq!(
        Process::myself().unwrap().listening_ports(&ports),
        ports[..1]
    );
    let parent = super::Procfs::default()
        .open(std::os::unix::process::parent_id().max(1))
        .unwrap();
    assert_eq!(parent.listening_ports(&ports), [0; 0]);
}
