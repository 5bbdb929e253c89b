//! Finds what a small x86-64 function of another process would return, without executing it.
//!
//! It follows the function's instructions over that process's memory. Stores go to a private overlay. Any
//! value may be unknown, and the evaluation fails as soon as its path or its result depends on one.

mod arithmetic;
mod instructions;
mod machine;
#[cfg(test)]
mod tests;

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

pub use self::machine::BUFFER;
use self::machine::{Bits, Machine};
use crate::process_memory::{Address, Fault, MemoryView, check};

/// A sum over 10,000 threads takes half of this.
const MAX_STEPS: usize = 200_000;
/// All getters together have about 600.
const MAX_KEPT_INSTRUCTIONS: usize = 4096;
const LONGEST_INSTRUCTION: u64 = 15;
/// The return address of the function that is evaluated. No process can map it.
const FINISH: u64 = u64::MAX;

pub struct Evaluator {
    /// Where the code is that may be followed.
    code: Vec<Range<Address>>,
    /// The instructions met so far. A debugger's breakpoint in one of them changes nothing for us.
    decoded: FxHashMap<u64, Instruction>,
}

/// A function with its arguments.
#[derive(Clone, Copy, Default)]
pub struct Call {
    pub function: Address,
    pub arguments: [u64; 2],
    /// Whether the result of its first virtual call is the result, and what follows is left out.
    pub ends_with_virtual_call: bool,
    /// Whether to skip the calls that its callees make, which only take and release a lock.
    pub skips_nested_calls: bool,
    /// A 32-bit variable that is to read as this value.
    pub assumption: Option<(Address, u32)>,
}

pub struct Outcome<'a> {
    machine: Machine<'a>,
    pub steps: usize,
    /// The object and the function of its first virtual call.
    pub virtual_call: Option<(Address, Address)>,
}

impl Outcome<'_> {
    pub fn u64(&self) -> Result<u64, Fault> {
        self.machine.register(Register::RAX).number(8)
    }

    pub fn u32(&self) -> Result<u32, Fault> {
        Ok(self.machine.register(Register::EAX).number(4)? as u32)
    }

    pub fn u8(&self) -> Result<u8, Fault> {
        Ok(self.machine.register(Register::AL).number(1)? as u8)
    }

    /// A 64-bit field of the buffer at `BUFFER`.
    pub fn field(&mut self, offset: u64) -> Result<u64, Fault> {
        self.machine.load(BUFFER + offset, 8)?.number(8)
    }

    /// The place and size of the first thing that the function of the virtual call loaded from the process.
    pub fn first_load(&self) -> Option<(Address, usize)> {
        self.virtual_call.and(self.machine.first_load)
    }
}

impl Evaluator {
    pub fn new(code: Vec<Range<Address>>) -> Self {
        Self {
            code,
            decoded: FxHashMap::default(),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.decoded.capacity() * size_of::<(u64, Instruction)>()
    }

    pub fn evaluate<'a>(
        &mut self,
        memory: &'a MemoryView<'a>,
        call: Call,
    ) -> Result<Outcome<'a>, Fault> {
        let mut machine = Machine::new(memory, call.arguments);
        machine.push(Bits::known(FINISH))?;
        if let Some((address, value)) = call.assumption {
            machine.store(address.0, 4, Bits::known(value.into()))?;
        }
        // `depth` counts the calls that have not returned, and the evaluation ends when it falls below `last_depth`.
        let (mut next, mut depth, mut last_depth, mut virtual_call) = (call.function.0, 0, 0, None);
        for steps in 1..=MAX_STEPS {
            let instruction = self.decode(memory, next)?;
            next = instruction.next_ip();
            let is_call = instruction.mnemonic() == Mnemonic::Call;
            let mut returns = instruction.mnemonic() == Mnemonic::Ret;
            if is_call || instruction.mnemonic() == Mnemonic::Jmp {
                // Another library is reached through a slot at a fixed place.
                let is_skipped = instruction.is_ip_rel_memory_operand()
                    || (is_call && depth > 0 && call.skips_nested_calls);
                if is_skipped {
                    machine.forget_what_a_call_changes();
                    returns = !is_call;
                } else {
                    let target = machine.operand(&instruction, 0)?.number(8)?;
                    if is_call {
                        machine.push(Bits::known(next))?;
                        depth += 1;
                    }
                    if instruction.op0_kind() != OpKind::NearBranch64 && virtual_call.is_none() {
                        let object = machine.register(Register::RDI).number(8).unwrap_or(0);
                        (virtual_call, machine.first_load) =
                            (Some((Address(object), Address(target))), None);
                        last_depth = if call.ends_with_virtual_call {
                            depth
                        } else {
                            0
                        };
                    }
                    next = target;
                }
            } else if instruction.is_jcc_short_or_near() {
                if machine
                    .condition(instruction.condition_code())
                    .ok_or(Fault::Invalid("a branch in its code"))?
                {
                    next = instruction.near_branch_target();
                }
            } else if !returns {
                instructions::apply(&mut machine, &instruction)?;
            }
            if returns {
                next = machine.pop()?.number(8)?;
                if depth == last_depth {
                    check(depth > 0 || next == FINISH, "a return in its code")?;
                    return Ok(Outcome {
                        machine,
                        steps,
                        virtual_call,
                    });
                }
                depth -= 1;
            }
        }
        Err(Fault::TooLong)
    }

    fn decode(&mut self, memory: &MemoryView<'_>, address: u64) -> Result<Instruction, Fault> {
        if let Some(&instruction) = self.decoded.get(&address) {
            return Ok(instruction);
        }
        let segment = self.code.iter().find(|it| it.contains(&Address(address)));
        let end = segment.ok_or(Fault::Invalid("a jump in its code"))?.end;
        let bytes = memory.bytes(
            Address(address),
            (end.0 - address).min(LONGEST_INSTRUCTION) as usize,
        )?;
        let instruction = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode();
        if self.decoded.len() < MAX_KEPT_INSTRUCTIONS && instruction.mnemonic() != Mnemonic::Int3 {
            self.decoded.insert(address, instruction);
        }
        Ok(instruction)
    }
}
