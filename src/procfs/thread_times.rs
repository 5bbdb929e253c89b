//! The name and the CPU time of each of a process's threads.

use std::io;

use super::{Credentials, Process, Stat, is_gone};

/// The kernel keeps this many bytes of a thread's name.
const NAME_LENGTH: usize = 15;

pub struct ThreadTime {
    pub id: u32,
    pub name: String,
    pub cpu_millis: u64,
}

impl ThreadTime {
    pub fn may_have_longer_name(&self) -> bool {
        self.name.len() >= NAME_LENGTH
    }
}

impl Process {
    /// `stat` is the process's, read just now. Threads that end meanwhile are left out.
    pub fn thread_times(&self, stat: &Stat) -> io::Result<Vec<ThreadTime>> {
        let ids = match stat.threads {
            1 => vec![self.pid()],
            _ => self.thread_ids(usize::MAX)?,
        };
        let mut times = Vec::new();
        for id in ids {
            match self
                .open_file(&format!("task/{id}/stat"))
                .and_then(|it| Stat::read(&it))
            {
                Ok(stat) if stat.is_dying() => {}
                Ok(stat) => times.push(ThreadTime {
                    id,
                    cpu_millis: stat.cpu_millis(),
                    name: stat.command,
                }),
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(times)
    }

    /// Whether the process knows its threads by other ids than we do.
    pub fn has_own_pid_namespace(&self) -> bool {
        let status = self.read_text("status").unwrap_or_default();
        let pids = status.lines().find_map(|it| it.strip_prefix("NSpid:"));
        pids.is_some_and(|it| it.split_whitespace().count() > 1)
    }

    /// A thread's id as the process itself sees it.
    pub fn inner_thread_id(&self, id: u32) -> Option<u32> {
        let status = self.read_text(&format!("task/{id}/status")).ok()?;
        Some(Credentials::parse(&status, id)?.inner_pid)
    }
}

#[test]
fn a_lone_thread_does_not_get_the_time_of_those_that_have_ended() {
    let mut host = super::testing::FakeHost::new();
    let fake = host.start("shop");
    let line = std::fs::read_to_string(fake.path("stat")).unwrap();
    std::fs::create_dir_all(fake.path(&format!("task/{}", fake.pid))).unwrap();
    std::fs::write(
        fake.path(&format!("task/{}/stat", fake.pid)),
        line.replace(" 100 50 ", " 10 0 "),
    )
    .unwrap();
    let process = host.procfs().open(fake.pid).unwrap();
    assert_eq!(
        process.thread_times(&process.stat().unwrap()).unwrap()[0].cpu_millis,
        100
    );
}
