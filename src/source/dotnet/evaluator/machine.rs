//! The registers and the memory of an evaluation.

use iced_x86::{ConditionCode, Instruction, OpKind, Register};

use super::arithmetic::Flags;
use crate::process_memory::{Address, Fault, MemoryView, check};

/// The stack and the buffer lie here, where no process can map anything.
const SCRATCH: u64 = 1 << 63;
const STACK_BYTES: usize = 3584;
const BUFFER_BYTES: usize = 512;
/// A function can be given this as the place for its results. It starts as zeros.
pub const BUFFER: u64 = SCRATCH + STACK_BYTES as u64;
/// How many bytes a function may store outside the stack and the buffer.
const MAX_OVERLAY: usize = 256;
/// Where in a thread's own storage the value is that guards the stack.
const STACK_GUARD: u64 = 0x28;

const UNKNOWN_VALUE: Fault = Fault::Invalid("a value in its code");

/// Up to 16 bytes, of which each may be unknown.
#[derive(Clone, Copy, Default)]
pub struct Bits {
    pub value: u128,
    /// It has a 1 for each bit of `value` that is known.
    pub known: u128,
}

impl Bits {
    pub fn known(value: u64) -> Self {
        Self {
            value: value.into(),
            known: u128::MAX,
        }
    }

    /// The lowest `size` bytes, if they are all known.
    pub fn number(self, size: usize) -> Result<u64, Fault> {
        let mask = mask_of(size);
        (self.known & mask == mask)
            .then_some((self.value & mask) as u64)
            .ok_or(UNKNOWN_VALUE)
    }

    /// The lowest `size` bytes, with zeros above them.
    pub fn zero_extended(self, size: usize) -> Self {
        Self {
            value: self.value & mask_of(size),
            known: self.known | !mask_of(size),
        }
    }

    /// Replaces `size` bytes, from the byte `at` on, with the lowest of `part`.
    pub fn with(self, at: usize, size: usize, part: Self) -> Self {
        let mask = mask_of(size) << (8 * at);
        let merge = |old: u128, new: u128| old & !mask | (new << (8 * at)) & mask;
        Self {
            value: merge(self.value, part.value),
            known: merge(self.known, part.known),
        }
    }

    fn byte(self, index: usize) -> Option<u8> {
        ((self.known >> (8 * index)) as u8 == u8::MAX).then_some((self.value >> (8 * index)) as u8)
    }
}

impl From<Option<u64>> for Bits {
    fn from(number: Option<u64>) -> Self {
        number.map(Self::known).unwrap_or_default()
    }
}

fn mask_of(size: usize) -> u128 {
    u128::MAX >> (128 - 8 * size.clamp(1, 16))
}

pub struct Machine<'a> {
    memory: &'a MemoryView<'a>,
    /// The 16 integer registers, and then the 16 XMM registers.
    registers: [Bits; 32],
    pub flags: Option<Flags>,
    scratch: Vec<Option<u8>>,
    overlay: Vec<(u64, Option<u8>)>,
    pub first_load: Option<(Address, usize)>,
}

impl<'a> Machine<'a> {
    pub fn new(memory: &'a MemoryView<'a>, [first, second]: [u64; 2]) -> Self {
        let mut machine = Self {
            memory,
            registers: Default::default(),
            flags: None,
            scratch: vec![None; STACK_BYTES + BUFFER_BYTES],
            overlay: Vec::new(),
            first_load: None,
        };
        machine.scratch[STACK_BYTES..].fill(Some(0));
        for (register, value) in [
            (Register::RDI, first),
            (Register::RSI, second),
            (Register::RSP, BUFFER),
        ] {
            machine.registers[register.number()] = Bits::known(value);
        }
        machine
    }

    /// The index of a register in `registers`, and of its first byte there.
    fn place_of(register: Register) -> Option<(usize, usize)> {
        match register {
            Register::AH | Register::CH | Register::DH | Register::BH => {
                Some((register.full_register().number(), 1))
            }
            _ if register.is_gpr() => Some((register.full_register().number(), 0)),
            _ => (register.is_xmm() && register.number() < 16).then(|| (16 + register.number(), 0)),
        }
    }

    pub fn register(&self, register: Register) -> Bits {
        let Some((index, at)) = Self::place_of(register) else {
            return Bits::default();
        };
        let Bits { value, known } = self.registers[index];
        Bits {
            value: value >> (8 * at),
            known: known >> (8 * at),
        }
    }

    pub fn set_register(&mut self, register: Register, bits: Bits) -> Result<(), Fault> {
        let (index, at) = Self::place_of(register).ok_or(UNKNOWN_VALUE)?;
        self.registers[index] = match register.size() {
            // Writing the lower half of an integer register clears the upper.
            4 => bits.zero_extended(4),
            size => self.registers[index].with(at, size, bits),
        };
        Ok(())
    }

    /// Stands in for a call that is not followed.
    pub fn forget_what_a_call_changes(&mut self) {
        use Register::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI};
        let integers = [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11].map(Register::number);
        for index in integers.into_iter().chain(16..32) {
            self.registers[index] = Bits::default();
        }
        self.flags = None;
    }

    pub fn condition(&self, code: ConditionCode) -> Option<bool> {
        self.flags?.meet(code)
    }

    /// The address in an instruction's memory operand, without its segment.
    pub fn address(&self, instruction: &Instruction) -> Option<u64> {
        if instruction.is_ip_rel_memory_operand() {
            return Some(instruction.ip_rel_memory_address());
        }
        let value = |register: Register| match register {
            Register::None => Some(0),
            _ => self
                .register(register)
                .number(8)
                .ok()
                .filter(|_| register.is_gpr64()),
        };
        let scaled = value(instruction.memory_index())?
            .wrapping_mul(instruction.memory_index_scale().into());
        Some(
            value(instruction.memory_base())?
                .wrapping_add(scaled)
                .wrapping_add(instruction.memory_displacement64()),
        )
    }

    /// The size of an operand in bytes. An immediate has that of the destination.
    pub fn size(instruction: &Instruction, index: u32) -> usize {
        match instruction.op_kind(index) {
            OpKind::Register => instruction.op_register(index).size(),
            OpKind::Memory => instruction.memory_size().size(),
            _ if index > 0 => Self::size(instruction, 0),
            _ => 8,
        }
    }

    pub fn operand(&mut self, instruction: &Instruction, index: u32) -> Result<Bits, Fault> {
        match instruction.op_kind(index) {
            OpKind::Register => Ok(self.register(instruction.op_register(index))),
            OpKind::NearBranch64 => Ok(Bits::known(instruction.near_branch_target())),
            OpKind::Memory => match (self.address(instruction), instruction.segment_prefix()) {
                (Some(STACK_GUARD), Register::FS) => Ok(Bits::known(0)),
                (None, _) | (_, Register::FS | Register::GS) => Ok(Bits::default()),
                (Some(address), _) => self.load(address, Self::size(instruction, index)),
            },
            _ => instruction
                .try_immediate(index)
                .map(Bits::known)
                .map_err(|_| UNKNOWN_VALUE),
        }
    }

    pub fn set_operand(
        &mut self,
        instruction: &Instruction,
        index: u32,
        bits: Bits,
    ) -> Result<(), Fault> {
        match (instruction.op_kind(index), instruction.segment_prefix()) {
            (OpKind::Register, _) => self.set_register(instruction.op_register(index), bits),
            (OpKind::Memory, segment) if segment != Register::FS && segment != Register::GS => self
                .store(
                    self.address(instruction).ok_or(UNKNOWN_VALUE)?,
                    Self::size(instruction, index),
                    bits,
                ),
            _ => Err(UNKNOWN_VALUE),
        }
    }

    pub fn load(&mut self, address: u64, size: usize) -> Result<Bits, Fault> {
        let (mut value, mut known) = ([0; 16], [u8::MAX; 16]);
        check(size <= value.len(), "a load in its code")?;
        let mut put = |value: &mut [u8; 16], index: usize, byte: Option<u8>| {
            (value[index], known[index]) = byte.map_or((0, 0), |it| (it, u8::MAX));
        };
        if address >= SCRATCH {
            for (index, &mut byte) in self.scratch_at(address, size)?.iter_mut().enumerate() {
                put(&mut value, index, byte);
            }
        } else {
            self.memory.fill(Address(address), &mut value[..size])?;
            self.first_load.get_or_insert((Address(address), size));
            for &(at, byte) in self
                .overlay
                .iter()
                .filter(|it| it.0.wrapping_sub(address) < size as u64)
            {
                put(&mut value, (at - address) as usize, byte);
            }
        }
        Ok(Bits {
            value: u128::from_le_bytes(value),
            known: u128::from_le_bytes(known),
        })
    }

    pub fn store(&mut self, address: u64, size: usize, bits: Bits) -> Result<(), Fault> {
        check(size <= 16, "a store in its code")?;
        let bytes = (0..size).map(|it| bits.byte(it));
        if address >= SCRATCH {
            self.scratch_at(address, size)?
                .iter_mut()
                .zip(bytes)
                .for_each(|(place, byte)| *place = byte);
            return Ok(());
        }
        self.overlay.extend((address..).zip(bytes));
        check(self.overlay.len() <= MAX_OVERLAY, "a store in its code")
    }

    fn scratch_at(&mut self, address: u64, size: usize) -> Result<&mut [Option<u8>], Fault> {
        let from_address = self.scratch.get_mut((address - SCRATCH) as usize..);
        from_address
            .and_then(|it| it.get_mut(..size))
            .ok_or(Fault::Invalid("the stack of its code"))
    }

    pub fn push(&mut self, bits: Bits) -> Result<(), Fault> {
        let top = self.register(Register::RSP).number(8)?.wrapping_sub(8);
        check(top >= SCRATCH, "the stack of its code")?;
        self.set_register(Register::RSP, Bits::known(top))?;
        self.store(top, 8, bits)
    }

    pub fn pop(&mut self) -> Result<Bits, Fault> {
        let top = self.register(Register::RSP).number(8)?;
        self.set_register(Register::RSP, Bits::known(top.wrapping_add(8)))?;
        self.load(top, 8)
    }
}
