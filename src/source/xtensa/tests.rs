use proptest::collection::vec;
use proptest::prelude::*;

use super::board::Board;
use super::console::{Console, Event, Line};
use super::{events, metrics};
use crate::model::Row;
use crate::source::testing::{Reading, seeded};

const MEAN: &str = "Value =       750, select =  2, mask = 0004.  Returns.\r\n";
const CYCLES: u32 = 0x0001_00f0;
const INSTRUCTIONS: u32 = 0x8dff_02f0;

fn lines<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Line> {
    let (mut console, mut lines) = (Console::default(), Vec::new());
    pieces
        .into_iter()
        .for_each(|piece| console.feed(piece, |line| lines.push(line)));
    lines
}

fn dump(count: u32, control: u32, status: u32) -> String {
    format!("perfmon: pm1={count:08x}, pmctrl1={control:08x}, pmstat1={status:08x}\r\n")
}

fn read(text: &str) -> Reading {
    let (mut board, mut row) = (Board::new("b"), Row::default());
    lines([text.as_bytes()])
        .into_iter()
        .for_each(|line| board.apply_line(line, None));
    Reading::evaluate(&metrics::read(&mut board, &mut row), &mut row)
}

#[test]
fn a_line_is_read_however_it_was_saved_and_not_if_it_is_cut() {
    let expected = Line::Mean(Event { select: 2, mask: 4 }, 750);
    let utf16: Vec<_> = MEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(lines([&b"\xff\xfe"[..], &utf16]), [expected]);
    for text in [
        "[12:00:01] \x1b[0;32mValue = 7\x1b[1m50, select = 2, mask = 0004.\x1b[0m\n",
        "Value Value=750,select=2,mask=0004.\r",
    ] {
        assert_eq!(lines([text.as_bytes()]), [expected]);
    }
    for cut in 1..44 {
        assert_eq!(
            lines([
                &MEAN.as_bytes()[..cut],
                b"\n",
                &MEAN.as_bytes()[cut..],
                MEAN.as_bytes()
            ]),
            [expected]
        );
    }
    for broken in [
        dump(1, 2, 3).replace("pm1=0", "pm1="),
        dump(1, 2, 3).replace("stat1", "stat0"),
        MEAN.replace("750", "4294967296"),
    ] {
        assert_eq!(lines([broken.as_bytes()]), []);
    }
    assert_eq!(
        read(&MEAN.replace("750", "-2")).get("xtensa_instructions_per_call{b,return,2,0004}"),
        Some(4_294_967_294.0)
    );
}

#[test]
fn events_have_names_and_keep_their_numbers() {
    for (select, mask, expected) in [
        (2, 0x8dff, "xtensa_instructions all 2 8dff"),
        (2, 0x8000, "xtensa_instructions sequential 2 8000"),
        (
            2,
            0x0490,
            "xtensa_instructions branch_taken+branch_not_taken+loop_repeated 2 0490",
        ),
        (6, 0x0080, "xtensa_bubble_cycles control_transfer 6 0080"),
        (14, 0x0008, "xtensa_stores bus 2 14 0008"),
        (28, 0x4000, "xtensa_instruction_lengths bits_128 28 4000"),
        (3, 0x0001, "xtensa_data_stall_cycles 3 0001"),
        (25, 0x0001, "xtensa_unknown_events 25 0001"),
    ] {
        let (group, labels) = events::describe(Event { select, mask });
        let values = labels.iter().map(|(_, value)| &**value);
        assert_eq!(
            Vec::from_iter([group.total.name()].into_iter().chain(values)).join(" "),
            expected
        );
    }
}

#[test]
fn a_total_is_widened_and_a_reset_adds_only_what_was_counted() {
    const WRAP: u64 = 1 << 32;
    let cases: [(&[(u32, u32)], u64); 8] = [
        (&[(0xf000_0000, 0), (0x10, 1)], WRAP + 0x10),
        (
            &[
                (0x1000_0000, 0),
                (0xb000_0000, 0),
                (0x5000_0000, 1),
                (0xf000_0000, 1),
                (0x9000_0000, 1),
            ],
            2 * WRAP + 0x9000_0000,
        ),
        (&[(0x100, 0), (0x200, 1)], WRAP + 0x200),
        (&[(0xf000_0000, 1), (0x10, 1)], WRAP + 0x10),
        // Zeroed with the flag clear, reset with it set, and zeroed under a flag that stays set.
        (&[(0xf000_0000, 0), (0x10, 0)], 0xf000_0010),
        (&[(0x10, 1), (0x20, 0)], 0x30),
        (&[(0x500, 1), (0x10, 1)], 0x510),
        (
            &[(0xc000_0000, 1), (0xc000_1000, 1), (0x10, 1)],
            0xc000_1010,
        ),
    ];
    for (dumps, expected) in cases {
        let text: String = dumps
            .iter()
            .map(|&(count, status)| dump(count, CYCLES, status))
            .collect();
        assert_eq!(
            read(&text).get("xtensa_cycles_total{b,cycles,0,0001,1}"),
            Some(expected as f64),
            "{dumps:x?}"
        );
    }
    let reboot = [
        dump(0x10, CYCLES, 0),
        "rst:0xc (SW_CPU_RESET),boot:0x13\r\n".into(),
        dump(0x20, CYCLES, 0),
    ];
    assert_eq!(
        read(&reboot.concat()).values.into_values().sum::<f64>(),
        48.0
    );
}

#[test]
fn one_events_count_never_goes_to_another() {
    let dumps = [
        dump(1000, CYCLES, 0),
        dump(1100, INSTRUCTIONS, 0),
        dump(1150, INSTRUCTIONS, 0),
        dump(5, CYCLES | 8, 0),
        dump(9, 0, 0),
    ];
    let values = read(&dumps.concat().replace("000100f8", "00010038")).values;
    assert_eq!(
        Vec::from_iter(values.iter().map(|(name, value)| format!("{name} {value}"))),
        [
            "xtensa_cycles_total{b,cycles,0,0001,1,4-15} 5",
            "xtensa_cycles_total{b,cycles,0,0001,1} 1000",
            "xtensa_instructions_total{b,all,2,8dff,1} 1150",
        ]
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn noise_and_endless_lines_cost_only_themselves(noise in vec(vec(0x7f..=0xff_u8, 0..1500), 4), size in 1..200_usize) {
        let register = dump(7, CYCLES, 0);
        let readings = [MEAN.trim_end(), register.trim_end()];
        let parts = noise.iter().zip(readings.iter().cycle()).flat_map(|(noise, it)| [noise, it.as_bytes(), b" "]);
        let text = parts.chain([&b"\n"[..]]).collect::<Vec<_>>().concat();
        let clean = format!("{MEAN}{register}").repeat(2);
        prop_assert_eq!(lines(text.chunks(size)), lines([clean.as_bytes()]));
    }
}
