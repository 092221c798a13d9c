//! Columns of numbers, sixteen rows at a time, for vector instructions chosen at run time.
//!
//! The width is fixed and no operation is fused, so the results are the same bits on every machine.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

pub const WIDTH: usize = 16;

pub type Vector<S> = f32x16<S>;

#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; WIDTH]);

/// Calls a function that takes a `Simd` first, with the best instructions that the machine has.
macro_rules! vectorised {
    ($function:ident($($argument:expr),*)) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), simd => $function(simd, $($argument),*))
    };
}
pub(crate) use vectorised;

/// A column's values, one after another.
pub fn flat(column: &[Lanes]) -> &[f32] {
    bytemuck::cast_slice(column)
}

pub fn flat_mut(column: &mut [Lanes]) -> &mut [f32] {
    bytemuck::cast_slice_mut(column)
}

impl Lanes {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Vector<S> {
        Vector::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vector: Vector<S>) {
        vector.store_array(&mut self.0);
    }
}

#[inline(always)]
pub fn sum<S: Simd>(vector: Vector<S>) -> f64 {
    vector.reduce_sum().into()
}

/// The sum of `one[i] * other[i]`, in parts that single precision can add up.
#[inline(always)]
pub fn dot<S: Simd>(simd: S, one: &[Lanes], other: &[Lanes]) -> f64 {
    let mut total = 0.0;
    for (one, other) in one.chunks(256).zip(other.chunks(256)) {
        let mut part = Vector::splat(simd, 0.0);
        for (one, other) in one.iter().zip(other) {
            part += one.load(simd) * other.load(simd);
        }
        total += sum(part);
    }
    total
}

/// `e^x` for `x` cut off at `±limit`, which is at most 80.
#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>, limit: f32) -> Vector<S> {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let power = x.max(-limit).min(limit) * std::f32::consts::LOG2_E;
    let rounded = power + ROUNDER;
    let rest = (power - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let square = rest * rest;
    let series =
        (rest + 1.0) + square * ((rest * (1.0 / 6.0) + 0.5) + square * (rest * (1.0 / 120.0) + 1.0 / 24.0));
    Vector::from_bits(series.to_bits() + (rounded.to_bits() << 23))
}

/// The natural logarithm of positive, normal numbers.
#[inline(always)]
pub fn ln<S: Simd>(x: Vector<S>) -> Vector<S> {
    // x = 2^power * mantissa, with the mantissa between 1/√2 and √2.
    let power: i32x16<S> = (x.to_bits() - std::f32::consts::FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let mantissa = Vector::from_bits(x.to_bits() - (power.cast_unsigned() << 23));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    let series = ((square * (2.0 / 7.0) + 2.0 / 5.0) * square + 2.0 / 3.0) * square + 2.0;
    power.to_float::<Vector<S>>() * std::f32::consts::LN_2 + ratio * series
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both<S: Simd>(simd: S, x: f32) -> (f32, f32) {
        (exp(Vector::splat(simd, x), 80.0)[0], ln(Vector::splat(simd, x.exp()))[0])
    }

    #[test]
    fn exp_and_ln_are_close_to_the_real_ones() {
        for x in (-7_900..7_900).map(|step| step as f32 / 100.0) {
            let (exp, ln) = vectorised!(both(x));
            assert!((exp / x.exp() - 1.0).abs() < 2e-5 && (ln - x).abs() < 2e-5, "{x}");
        }
    }
}
