//! Sixteen rows at a time, for the compiler to turn into vector instructions.
//!
//! Only additions, multiplications and the like are used, in a fixed order, so the results are
//! the same bits whichever instructions the machine has.

use std::ops::{Add, Div, Mul, Sub};

pub const WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; WIDTH]);

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(other, f32::$method)
            }
        }
        impl $name<f32> for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::all(other))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

/// Compiles a function for each set of vector instructions, to be chosen at run time.
macro_rules! vectorised {
    ($function:item) => {
        #[multiversion::multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
        $function
    };
}
pub(crate) use vectorised;

/// A column's values, one after another.
#[inline(always)]
pub fn flat(column: &[Lanes]) -> &[f32] {
    bytemuck::cast_slice(column)
}

#[inline(always)]
pub fn flat_mut(column: &mut [Lanes]) -> &mut [f32] {
    bytemuck::cast_slice_mut(column)
}

impl Lanes {
    #[inline(always)]
    pub fn all(value: f32) -> Self {
        Self([value; WIDTH])
    }

    #[inline(always)]
    fn with(mut self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..WIDTH {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        let mut lanes = self.0;
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                lanes[lane] += lanes[lane + half];
            }
        }
        lanes[0].into()
    }
}

/// The sum of `one[i] * other[i]`.
#[inline(always)]
pub fn dot(one: &[Lanes], other: &[Lanes]) -> f64 {
    one.iter().zip(other).fold(Lanes::default(), |total, (one, other)| total + *one * *other).sum()
}

#[inline(always)]
pub fn total(column: &[Lanes]) -> f64 {
    column.iter().fold(Lanes::default(), |total, lanes| total + *lanes).sum()
}

#[inline(always)]
pub fn least(x: f32, y: f32) -> f32 {
    if x < y { x } else { y }
}

#[inline(always)]
pub fn most(x: f32, y: f32) -> f32 {
    if x > y { x } else { y }
}

/// `e^x` for `x` cut off at `±limit`, which is at most 80.
#[inline(always)]
pub fn exp(x: f32, limit: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let power = least(most(x, -limit), limit) * std::f32::consts::LOG2_E;
    let rounded = power + ROUNDER;
    let rest = (power - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let series =
        1.0 + rest * (1.0 + rest * (0.5 + rest * (1.0 / 6.0 + rest * (1.0 / 24.0 + rest * (1.0 / 120.0)))));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    // x = 2^power * mantissa, with the mantissa between 1/√2 and √2.
    let power = x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub(power.cast_unsigned() << 23));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    power as f32 * std::f32::consts::LN_2
        + ratio * (2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_are_close_to_the_real_ones() {
        for x in (-7_900..7_900).map(|step| step as f32 / 100.0) {
            assert!((exp(x, 80.0) / x.exp() - 1.0).abs() < 2e-5, "exp {x}");
            assert!((ln(x.exp()) - x).abs() < 2e-5, "ln {x}");
        }
    }
}
