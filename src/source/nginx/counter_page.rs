//! The page of counters: ten 64-bit cells, each in a cache line of its own, and otherwise zeros.

use super::families::*;
use crate::model::{Problem, Reason};
use crate::process_memory::{Fault, check};
use crate::source::server::{Fields, Mapping, MappingFormat, SampleTable};

const STEP: usize = 128;
const CELLS: usize = 10;
/// The first cell is a mutex of two words.
const MUTEX_LENGTH: usize = 16;
/// This cell numbers the connections, from 1.
const NEXT_CONNECTION: usize = STEP;
const FIRST_COUNTER: usize = 3 * STEP;

pub struct CounterPage {
    /// Whether the executable has the `stub_status` module, without which the counters stay 0.
    pub has_module: Box<dyn Fn() -> bool + Send>,
}

/// Every other mapping, such as a cache's keys, has at least two pages, and is never read.
fn copy_page(mapping: Mapping<'_>) -> Result<Vec<u8>, Fault> {
    check(mapping.has_size(1), "the page's size")?;
    let page = mapping.copy(0, mapping.length)?;
    let is_padded = |(index, line): (usize, &[u8])| {
        let used = match index {
            0 => MUTEX_LENGTH,
            1..CELLS => 8,
            _ => 0,
        };
        line[used..] == [0; STEP][used..]
    };
    check(
        page.u64_at(NEXT_CONNECTION) > 0 && page.chunks(STEP).enumerate().all(is_padded),
        "the page",
    )?;
    Ok(page)
}

impl MappingFormat for CounterPage {
    const SOUGHT: &str = "nginx's counters";

    fn recognises(&self, mapping: Mapping<'_>) -> bool {
        copy_page(mapping).is_ok()
    }

    fn read(
        &mut self,
        mappings: &[Mapping<'_>],
        table: &mut SampleTable,
    ) -> Result<Result<(), Problem>, Fault> {
        let &[mapping] = mappings else {
            return Err(Fault::Missing("single page"));
        };
        let page = copy_page(mapping)?;
        let [
            accepted,
            handled,
            requests,
            active,
            reading,
            writing,
            waiting,
        ] = std::array::from_fn(|it| page.u64_at(FIRST_COUNTER + it * STEP));
        if accepted == 0 && !(self.has_module)() {
            let remedy = "use a build that was configured --with-http_stub_status_module; it needs no directive";
            return Ok(Err(Problem::new(
                Reason::Disabled,
                "this build of nginx counts no connections",
                remedy,
            )));
        }
        table.fill(|samples| {
            samples.add(&UP, &[], true);
            samples.add(&ACCEPTED, &[], accepted);
            // A connection may have been counted in both between the copies of the two cells.
            samples.add(&HANDLED, &[], handled.min(accepted));
            for (family, value) in [
                (&REQUESTS, requests),
                (&ACTIVE, active),
                (&READING, reading),
                (&WRITING, writing),
                (&WAITING, waiting),
            ] {
                samples.add(family, &[], value);
            }
        });
        Ok(Ok(()))
    }

    fn diagnose(&self, mappings: &[Mapping<'_>]) -> Option<Problem> {
        let cause = "nginx runs as a single process, and then shares no counters";
        mappings.iter().all(|it| !it.has_size(1)).then(|| {
            Problem::new(
                Reason::Disabled,
                cause,
                "take `master_process off` out of its configuration, and restart it",
            )
        })
    }
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    drop(crate::source::server::fixture::read(
        &mut CounterPage {
            has_module: Box::new(|| true),
        },
        &[bytes],
    ));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::server::fixture::{bytes_with, damaged, read};

    fn format(has_module: bool) -> CounterPage {
        CounterPage {
            has_module: Box::new(move || has_module),
        }
    }

    #[test]
    fn only_a_single_page_with_nothing_but_the_cells_is_taken() {
        let page = bytes_with(4096, &[(128, 9), (384, 5), (512, 6), (768, u64::MAX)]);
        let values = read(&mut format(true), &[&[1; 8192], &page])
            .unwrap()
            .unwrap();
        assert_eq!(values["nginx_connections_handled"], 5.0);
        assert!(!values.contains_key("nginx_connections_active"));

        let with_another_cell = bytes_with(4096, &[(128, 9), (1280, 1)]);
        let two_pages = bytes_with(8192, &[(128, 9)]);
        for refused in [
            &[&with_another_cell[..]][..],
            &[&two_pages],
            &[&[0; 4096]],
            &[&page, &page],
        ] {
            assert!(matches!(
                read(&mut format(true), refused),
                Err(Fault::Missing(_))
            ));
        }
    }

    #[test]
    fn a_build_without_the_module_gives_no_zeros() {
        let problem = read(&mut format(false), &[&bytes_with(4096, &[(128, 9)])])
            .unwrap()
            .unwrap_err();
        assert!(problem.remedy.contains("stub_status_module"));
    }

    proptest::proptest! {
        #![proptest_config(crate::model::testing::seeded())]
        #[test]
        fn no_damage_makes_it_panic(bytes in damaged(bytes_with(4096, &[(128, 9)]))) {
            fuzz(&bytes);
        }
    }
}
