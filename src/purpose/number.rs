//! A model's numbers, as floats that still know what was written.

use dashu_ratio::RBig;
use indexmap::IndexSet;

use crate::policy::quote;

const MAX_DIGITS: usize = 1_000;
/// Keeps every product and sum in the solver far from overflow and underflow.
const MAGNITUDES: std::ops::RangeInclusive<f64> = 1e-100..=1e100;
/// Every decimal of this many digits is the shortest that gives its float.
const SAFE_DIGITS: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, packed(4))]
pub struct Number {
    float: f64,
    /// 0 if the exact value is the float's shortest decimal, or else its place in [`Exact`], from 1.
    odd: u32,
}

impl Number {
    pub const ONE: Self = Self { float: 1.0, odd: 0 };

    /// The nearest float. It has the exact value's sign, and is 0 only if that is.
    pub fn float(self) -> f64 {
        self.float
    }
}

/// The values that a float can't tell.
#[derive(Debug, Default)]
pub struct Exact(IndexSet<RBig, foldhash::fast::RandomState>);

fn shortest(float: f64) -> RBig {
    RBig::from_str_decimal(&format!("{float:e}")).unwrap_or_default()
}

impl Exact {
    /// Reads a decimal or a fraction.
    pub fn read(&mut self, text: &str) -> Result<(Number, RBig), String> {
        let wrong = || format!("{} is not a number such as 0.25 or \"1/3\"", quote(text));
        let beyond = || format!("{} is neither 0 nor between 1e-100 and 1e100 in size", quote(text));
        let decimal = |text: &str| {
            let text = text.trim();
            text.parse::<f64>().map_err(|_| wrong())?;
            // An exponent such as e999999999 would take all memory to expand.
            let exponent = text.split_once(['e', 'E']).map_or(Ok(0), |(_, exponent)| exponent.parse::<i16>());
            exponent.ok().filter(|exponent| exponent.unsigned_abs() <= 1_000).ok_or_else(beyond)?;
            RBig::from_str_decimal(text).map_err(|_| wrong())
        };
        if text.len() > MAX_DIGITS {
            return Err(format!("a number has at most {MAX_DIGITS} characters"));
        }
        let (exact, float, plain) = match text.split_once('/') {
            Some((above, below)) => {
                let exact =
                    decimal(above)? / Some(decimal(below)?).filter(|n| !n.is_zero()).ok_or_else(wrong)?;
                let float = exact.to_f64().value();
                (exact, float, false)
            }
            None => (decimal(text)?, text.trim().parse().map_err(|_| wrong())?, text.len() <= SAFE_DIGITS),
        };
        if !exact.is_zero() && !MAGNITUDES.contains(&float.abs()) {
            return Err(beyond());
        }
        let odd = match plain || shortest(float) == exact {
            true => 0,
            false => self.0.insert_full(exact.clone()).0 as u32 + 1,
        };
        Ok((Number { float, odd }, exact))
    }

    pub fn of(&self, number: Number) -> RBig {
        number.odd.checked_sub(1).map_or_else(|| shortest(number.float), |at| self.0[at as usize].clone())
    }
}
