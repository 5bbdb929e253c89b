//! What each instruction does, other than those that jump. One that is not listed here fails the evaluation.

use iced_x86::Mnemonic::{self, *};
use iced_x86::{Instruction, OpKind, Register};

use super::arithmetic::{compute, sign_extend};
use super::machine::{Bits, Machine};
use crate::process_memory::Fault;

const UNKNOWN_INSTRUCTION: Fault = Fault::Missing("code of the kind that the exporter can follow");

pub fn apply(machine: &mut Machine<'_>, instruction: &Instruction) -> Result<(), Fault> {
    let size = |index| Machine::size(instruction, index);
    let is_register = |index| instruction.op_kind(index) == OpKind::Register;
    let has_one_register_twice = instruction.op_count() == 2
        && is_register(0)
        && is_register(1)
        && instruction.op0_register() == instruction.op1_register();
    let result = match instruction.mnemonic() {
        Nop | Endbr64 => return Ok(()),
        Push if size(0) == 8 => {
            return machine
                .operand(instruction, 0)
                .and_then(|it| machine.push(it));
        }
        Pop if size(0) == 8 => machine.pop()?,
        Leave => {
            machine.set_register(Register::RSP, machine.register(Register::RBP))?;
            return machine
                .pop()
                .and_then(|it| machine.set_register(Register::RBP, it));
        }
        Cdqe => {
            return machine.set_register(
                Register::RAX,
                sign_extended(machine.register(Register::EAX), 4),
            );
        }
        Lea => machine.address(instruction).into(),
        Mov | Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu => {
            machine.operand(instruction, 1)?
        }
        Movzx => machine.operand(instruction, 1)?.zero_extended(size(1)),
        Movsx | Movsxd => sign_extended(machine.operand(instruction, 1)?, size(1)),
        Movd => machine.operand(instruction, 1)?.zero_extended(4),
        Movq => machine.operand(instruction, 1)?.zero_extended(8),
        Movss | Movsd => {
            let (length, source) = (
                if instruction.mnemonic() == Movss {
                    4
                } else {
                    8
                },
                machine.operand(instruction, 1)?,
            );
            match is_register(0) && is_register(1) {
                true => machine.operand(instruction, 0)?.with(0, length, source),
                false => source.zero_extended(length),
            }
        }
        Xorps | Xorpd | Pxor if has_one_register_twice => Bits::known(0),
        // Floating point reaches only results that we do not use.
        Cvtsi2sd | Cvtsi2ss | Cvttsd2si | Cvttss2si | Cvtsd2ss | Cvtss2sd | Addsd | Subsd
        | Mulsd | Divsd | Addss | Subss | Mulss | Divss | Addpd | Subpd | Unpcklps | Unpckhpd
        | Punpckldq | Xorps | Xorpd | Pxor => Bits::default(),
        Comisd | Ucomisd | Comiss | Ucomiss => {
            machine.flags = None;
            return Ok(());
        }
        Sete | Setne | Sets | Setns | Setb | Setae | Setbe | Seta | Setl | Setge | Setle | Setg => {
            machine
                .condition(instruction.condition_code())
                .map(u64::from)
                .into()
        }
        Cmove | Cmovne | Cmovs | Cmovns | Cmovb | Cmovae | Cmovbe | Cmova | Cmovl | Cmovge
        | Cmovle | Cmovg => match machine.condition(instruction.condition_code()) {
            Some(is_met) => machine.operand(instruction, is_met.into())?,
            None => Bits::default(),
        },
        Imul if instruction.op_count() == 1 => return wide_multiply(machine, instruction),
        Cmpxchg if size(0) >= 4 => return compare_and_exchange(machine, instruction),
        mnemonic @ (Add | Sub | And | Or | Xor | Cmp | Test | Inc | Dec | Neg | Not | Shl | Shr
        | Sar | Imul) => {
            let result = integer_arithmetic(
                machine,
                instruction,
                has_one_register_twice && matches!(mnemonic, Xor | Sub),
            )?;
            if matches!(mnemonic, Cmp | Test) {
                return Ok(());
            }
            result
        }
        _ => return Err(UNKNOWN_INSTRUCTION),
    };
    machine.set_operand(instruction, 0, result)
}

fn sign_extended(bits: Bits, size: usize) -> Bits {
    bits.number(size)
        .ok()
        .map(|it| sign_extend(it, size) as u64)
        .into()
}

/// `is_zeroing` says that the result is 0 whatever the register holds.
fn integer_arithmetic(
    machine: &mut Machine<'_>,
    instruction: &Instruction,
    is_zeroing: bool,
) -> Result<Bits, Fault> {
    let (mnemonic, size) = (instruction.mnemonic(), Machine::size(instruction, 0));
    let mut number = |index| {
        Ok(machine
            .operand(instruction, index)?
            .number(size.min(Machine::size(instruction, index)))
            .ok())
    };
    let (left, right) = match instruction.op_count() {
        _ if is_zeroing => (Some(0), Some(0)),
        1 => (number(0)?, Some(1)),
        2 => (number(0)?, number(1)?),
        _ => (number(1)?, number(2)?),
    };
    Ok(finish(machine, mnemonic, size, left, right).into())
}

/// Sets the flags, and returns the result.
fn finish(
    machine: &mut Machine<'_>,
    mnemonic: Mnemonic,
    size: usize,
    left: Option<u64>,
    right: Option<u64>,
) -> Option<u64> {
    let outcome = left
        .zip(right)
        .and_then(|(left, right)| compute(mnemonic, size, left, right, machine.flags));
    machine.flags = outcome.and_then(|it| it.1);
    Some(outcome?.0)
}

/// Compilers divide by a constant with this form, whose product fills RDX and RAX.
fn wide_multiply(machine: &mut Machine<'_>, instruction: &Instruction) -> Result<(), Fault> {
    if Machine::size(instruction, 0) != 8 {
        return Err(UNKNOWN_INSTRUCTION);
    }
    let factors = [
        machine.register(Register::RAX),
        machine.operand(instruction, 0)?,
    ]
    .map(|it| it.number(8).ok());
    let product = factors[0]
        .zip(factors[1])
        .map(|(a, b)| i128::from(a as i64) * i128::from(b as i64));
    machine.flags = None;
    machine.set_register(Register::RAX, product.map(|it| it as u64).into())?;
    machine.set_register(Register::RDX, product.map(|it| (it >> 64) as u64).into())
}

fn compare_and_exchange(machine: &mut Machine<'_>, instruction: &Instruction) -> Result<(), Fault> {
    let size = Machine::size(instruction, 0);
    let accumulator = if size == 8 {
        Register::RAX
    } else {
        Register::EAX
    };
    let (expected, found) = (
        machine.register(accumulator).number(size)?,
        machine.operand(instruction, 0)?.number(size)?,
    );
    finish(machine, Cmp, size, Some(expected), Some(found));
    match expected == found {
        true => machine
            .operand(instruction, 1)
            .and_then(|it| machine.set_operand(instruction, 0, it)),
        false => machine.set_register(accumulator, Bits::known(found)),
    }
}
