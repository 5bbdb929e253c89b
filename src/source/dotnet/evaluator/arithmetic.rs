//! Integer arithmetic on 1 to 8 bytes, and the flags that it sets.

use iced_x86::{ConditionCode, Mnemonic};

#[derive(Clone, Copy)]
pub struct Flags {
    zero: bool,
    sign: bool,
    /// These two are `None` after an instruction for which we do not work them out.
    carry: Option<bool>,
    overflow: Option<bool>,
}

impl Flags {
    pub fn meet(self, code: ConditionCode) -> Option<bool> {
        let is_less = || Some(self.sign != self.overflow?);
        Some(match code {
            ConditionCode::e => self.zero,
            ConditionCode::ne => !self.zero,
            ConditionCode::s => self.sign,
            ConditionCode::ns => !self.sign,
            ConditionCode::o => self.overflow?,
            ConditionCode::no => !self.overflow?,
            ConditionCode::b => self.carry?,
            ConditionCode::ae => !self.carry?,
            ConditionCode::be => self.carry? || self.zero,
            ConditionCode::a => !self.carry? && !self.zero,
            ConditionCode::l => is_less()?,
            ConditionCode::ge => !is_less()?,
            ConditionCode::le => is_less()? || self.zero,
            ConditionCode::g => !is_less()? && !self.zero,
            _ => return None,
        })
    }
}

pub fn sign_extend(value: u64, size: usize) -> i64 {
    let unused = 64 - 8 * size.clamp(1, 8);
    (value << unused) as i64 >> unused
}

/// Computes an instruction on two operands of `size` bytes. One that takes a single operand gets 1 as `right`.
/// `before` are the flags so far, and the flags that are returned are `None` if they are unknown.
pub fn compute(
    mnemonic: Mnemonic,
    size: usize,
    left: u64,
    right: u64,
    before: Option<Flags>,
) -> Option<(u64, Option<Flags>)> {
    let mask = u64::MAX >> (64 - 8 * size.clamp(1, 8));
    let [signed_left, signed_right] = [left, right].map(|it| i128::from(sign_extend(it, size)));
    let overflows = |exact: i128| Some(exact != i128::from(sign_extend(exact as u64, size)));
    let (sum, difference) = (signed_left + signed_right, signed_left - signed_right);
    let (shift, kept_carry) = (
        right & if size == 8 { 63 } else { 31 },
        before.and_then(|it| it.carry),
    );
    let (result, carry, overflow) = match mnemonic {
        Mnemonic::Add => (sum as u64, Some(sum as u64 & mask < left), overflows(sum)),
        Mnemonic::Inc => (sum as u64, kept_carry, overflows(sum)),
        Mnemonic::Sub | Mnemonic::Cmp => {
            (difference as u64, Some(left < right), overflows(difference))
        }
        Mnemonic::Dec => (difference as u64, kept_carry, overflows(difference)),
        Mnemonic::Neg => (
            left.wrapping_neg(),
            Some(left != 0),
            overflows(-signed_left),
        ),
        Mnemonic::And | Mnemonic::Test => (left & right, Some(false), Some(false)),
        Mnemonic::Or => (left | right, Some(false), Some(false)),
        Mnemonic::Xor => (left ^ right, Some(false), Some(false)),
        Mnemonic::Not => return Some((!left & mask, before)),
        Mnemonic::Imul => return Some((left.wrapping_mul(right) & mask, None)),
        Mnemonic::Shl | Mnemonic::Shr | Mnemonic::Sar if shift == 0 => return Some((left, before)),
        Mnemonic::Shl => (left << shift, None, None),
        Mnemonic::Shr => (left >> shift, None, None),
        Mnemonic::Sar => ((signed_left >> shift) as u64, None, None),
        _ => return None,
    };
    let flags = Flags {
        zero: result & mask == 0,
        sign: sign_extend(result, size) < 0,
        carry,
        overflow,
    };
    Some((result & mask, Some(flags)))
}
