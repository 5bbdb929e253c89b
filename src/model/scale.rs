//! Converts raw values to a series' unit, without needless rounding.

use std::hash::{Hash, Hasher};

use super::{Buckets, Distribution, Number, Value};

/// A factor, kept as a fraction so that results are exact: 10,000 divided by 10^7 is 0.001 in
/// floating point, but 10,000 times 10^-7 is not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    multiplier: f64,
    divisor: f64,
}

impl Hash for Scale {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.multiplier.to_bits(), self.divisor.to_bits()).hash(hasher);
    }
}

impl Scale {
    pub const ONE: Self = Self::per(1.0);

    pub const fn per(divisor: f64) -> Self {
        Self {
            multiplier: 1.0,
            divisor,
        }
    }

    #[must_use]
    pub fn times(mut self, factor: f64) -> Self {
        let divisor = factor.recip().round();
        if (divisor * factor - 1.0).abs() < 1e-12 {
            self.divisor *= divisor;
        } else {
            self.multiplier *= factor;
        }
        self
    }

    pub fn of(self, raw: f64) -> f64 {
        raw * self.multiplier / self.divisor
    }

    #[inline]
    pub fn apply(self, value: Value) -> Value {
        match self == Self::ONE {
            true => value,
            false => self.scale(value),
        }
    }

    #[inline]
    pub fn of_number(self, raw: Number) -> Number {
        let is_whole = self.divisor == 1.0 && self.multiplier == f64::from(self.multiplier as u32);
        match raw {
            _ if self == Self::ONE => raw,
            Number::Int(raw) if is_whole => raw
                .checked_mul(self.multiplier as i64)
                .map_or(Number::Float(self.of(raw as f64)), Number::Int),
            _ => Number::Float(self.of(raw.as_f64())),
        }
    }

    fn scale(self, value: Value) -> Value {
        match value {
            Value::Number(raw) => self.of_number(raw).into(),
            Value::Observations { sum, count } => Value::Observations {
                sum: self.of(sum),
                count,
            },
            // A histogram with exponential buckets comes from the estimator, which has scaled it.
            Value::Distribution(it) if !it.has_exponential => {
                let bounds = it.buckets.bounds().iter().map(|&bound| self.of(bound));
                let scaled =
                    |buckets| Distribution::counted(buckets, it.counts.clone(), self.of(it.sum));
                Buckets::published(bounds.collect()).map_or(f64::NAN.into(), |it| scaled(it).into())
            }
            Value::Distribution(_) | Value::State(_) => value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_factors_are_exact_and_integers_stay_integers() {
        assert_eq!(Scale::ONE.times(0.001).apply(9.into()), 0.009.into());
        assert_eq!(Scale::per(1e7).times(1e4).of(25.0), 0.025);
        assert_eq!(Scale::ONE.times(1024.0).apply(3.into()), 3072.into());
        assert_eq!(Scale::ONE.times(1.5).apply(3.into()), 4.5.into());
    }
}
