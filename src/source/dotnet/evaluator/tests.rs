use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::super::fuzz::FlatMemory;
use super::*;
use crate::process_memory::ProcessMemory;
use crate::procfs::{Procfs, Program};

#[test]
#[cfg_attr(
    not(target_arch = "x86_64"),
    ignore = "needs an x86-64 processor to compare with"
)]
fn compiled_functions_give_what_the_processor_gives() {
    let directory = tempfile::tempdir().unwrap();
    for optimisation in ["-O0", "-O1", "-O2"] {
        let (binary, mut compile) = (directory.path().join(optimisation), Command::new("cc"));
        compile
            .args([
                optimisation,
                "-fstack-protector-all",
                "-fcf-protection",
                "-o",
            ])
            .arg(&binary);
        assert!(
            compile
                .arg(concat!(
                    env!("CARGO_MANIFEST_DIR"),
                    "/tests/programs/functions.c"
                ))
                .status()
                .unwrap()
                .success()
        );
        let mut child = Command::new(binary)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let lines = Vec::from_iter(lines.take_while(|it| it != "ready"));
        assert_eq!(lines.len(), 900);

        let process = Procfs::default().open(child.id()).unwrap();
        let (stat, credentials) = (process.stat().unwrap(), process.credentials().unwrap());
        let space =
            ProcessMemory::open(&Arc::new(Program::new(process, stat)), credentials).unwrap();
        let mut evaluator = Evaluator::new(vec![Address(0)..Address(1 << 47)]);
        for line in lines {
            let numbers = Vec::from_iter(line.split(' ').map(|it| it.parse::<u64>().unwrap()));
            let call = Call {
                function: Address(numbers[0]),
                arguments: [numbers[1], numbers[2]],
                ..Call::default()
            };
            let result = evaluator
                .evaluate(&MemoryView::new(&space, 100), call)
                .and_then(|it| it.u64());
            assert_eq!(result, Ok(numbers[3]), "{optimisation}: {line}");
        }
        child.wait().unwrap();
    }
}

#[test]
fn what_cannot_be_followed_fails_and_never_gives_a_number() {
    let unknown = Err(Fault::Invalid("a value in its code"));
    let cases: [(&str, &[u8], _); 9] = [
        ("mov eax, 7", &[0xb8, 7, 0, 0, 0, 0xc3], Ok(7)),
        ("an endless loop", &[0xeb, 0xfe], Err(Fault::TooLong)),
        (
            "an endless recursion",
            &[0xe8, 0xfb, 0xff, 0xff, 0xff],
            Err(Fault::Invalid("the stack of its code")),
        ),
        (
            "a register that was never set",
            &[0x48, 0x89, 0xd8, 0xc3],
            unknown,
        ),
        (
            "the result of another library",
            &[0x31, 0xc0, 0xff, 0x15, 0, 0, 0, 0, 0xc3],
            unknown,
        ),
        (
            "a store to an unknown place",
            &[0x31, 0xc0, 0x89, 0x03, 0xc3],
            unknown,
        ),
        (
            "a branch on an unknown value",
            &[0x85, 0xdb, 0x74, 0, 0xc3],
            Err(Fault::Invalid("a branch in its code")),
        ),
        (
            "a jump out of the code",
            &[0xeb, 0x70],
            Err(Fault::Invalid("a jump in its code")),
        ),
        (
            "a system call",
            &[0x0f, 0x05],
            Err(Fault::Missing(
                "code of the kind that the exporter can follow",
            )),
        ),
    ];
    for (what, code, expected) in cases {
        let (space, mut evaluator) = (
            FlatMemory(code),
            Evaluator::new(vec![Address(0)..Address(code.len() as u64)]),
        );
        let result = evaluator
            .evaluate(&MemoryView::new(&space, 100), Call::default())
            .and_then(|it| it.u64());
        assert_eq!(result, expected, "{what}");
    }
}
