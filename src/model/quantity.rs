//! Writes numbers for people to read.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Count,
    PerSecond,
    Bytes,
    Seconds,
    /// It is shown as a percentage. For CPU, 100 % is one core.
    Ratio,
}

impl Quantity {
    pub fn format(self, value: f64) -> String {
        let (factor, unit) = self.unit_for(value);
        let number = value / factor;
        let decimals = usize::from(number.abs() < 9.95) + usize::from(number.abs() < 0.995);
        let digits = format!("{number:.decimals$}");
        match decimals {
            0 => digits + unit,
            _ => format!(
                "{}{unit}",
                digits.trim_end_matches('0').trim_end_matches('.')
            ),
        }
    }

    /// The size and the name of the unit in which `value` reads best.
    pub fn unit_for(self, value: f64) -> (f64, &'static str) {
        const KIB: f64 = 1024.0;
        // Each unit is used from its first number on.
        let units: &[(f64, f64, &str)] = match self {
            Self::Count => &[(0.0, 1.0, "")],
            Self::PerSecond => &[(0.0, 1.0, "/s")],
            Self::Ratio => &[(0.0, 0.01, " %")],
            Self::Bytes => &[
                (0.0, 1.0, " B"),
                (1.0, KIB, " KiB"),
                (1.0, KIB * KIB, " MiB"),
                (1.0, KIB * KIB * KIB, " GiB"),
            ],
            Self::Seconds if value == 0.0 => &[(0.0, 1.0, " s")],
            Self::Seconds => &[
                (0.0, 1e-3, " ms"),
                (1.0, 1.0, " s"),
                (1.5, 60.0, " min"),
                (1.5, 3600.0, " h"),
                (2.0, 86400.0, " days"),
            ],
        };
        let unit = units
            .iter()
            .rfind(|it| value >= it.0 * it.1)
            .unwrap_or(&units[0]);
        (unit.1, unit.2)
    }
}

/// An age or a lifetime, in whole units.
pub fn format_age(seconds: f64) -> String {
    let (factor, unit) = Quantity::Seconds.unit_for(seconds.max(1.0));
    format!("{:.0}{unit}", (seconds.max(0.0) / factor).floor())
}

#[test]
fn a_number_has_a_fitting_unit_and_no_needless_digits() {
    for (quantity, value, expected) in [
        (Quantity::Bytes, 134_217_728.0, "128 MiB"),
        (Quantity::Bytes, 1.5 * 1024.0 * 1024.0 * 1024.0, "1.5 GiB"),
        (Quantity::Seconds, 0.0, "0 s"),
        (Quantity::Seconds, 0.000_254, "0.25 ms"),
        (Quantity::Seconds, 89.0, "89 s"),
        (Quantity::Ratio, 1.0, "100 %"),
        (Quantity::Ratio, 0.0, "0 %"),
        (Quantity::Count, 2000.0, "2000"),
        (Quantity::PerSecond, 9.99, "10/s"),
    ] {
        assert_eq!(quantity.format(value), expected);
    }
    assert_eq!(
        [-1.0, 0.4, 119.0, 2e5].map(format_age),
        ["0 s", "0 s", "1 min", "2 days"]
    );
}
