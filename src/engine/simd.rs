//! Element-wise kernels, written once over the processor's native vectors.
//!
//! Every function is inlined into `dispatch!`, which is what gives it the wider instructions.
//! Slices are whole numbers of `LANES`.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;

use crate::model::{
    Activation, LANES,
    layers::{self, NORM_EPSILON, floats},
};

/// One cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([f32; LANES]);

/// Floats that start on a cache line, padded with zeros to end on one.
#[derive(Clone)]
pub struct Buffer(Vec<Line>);

impl Buffer {
    pub fn zeros(len: usize) -> Self {
        Self(vec![Line::zeroed(); len.div_ceil(LANES)])
    }

    pub fn from(values: &[f32]) -> Self {
        let mut buffer = Self::zeros(values.len());
        buffer[..values.len()].copy_from_slice(values);
        buffer
    }

    /// Rows of `width`, each padded to `stride`.
    pub fn padded(values: &[f32], width: usize, stride: usize) -> Self {
        let mut buffer = Self::zeros(values.len() / width * stride);
        for (row, values) in buffer.chunks_exact_mut(stride).zip(values.chunks_exact(width)) {
            row[..width].copy_from_slice(values);
        }
        buffer
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Reads one float of each cache line, which brings them all near the core.
#[inline(always)]
pub fn touch(values: &[f32]) {
    std::hint::black_box(values.iter().step_by(LANES).fold(0, |seen, value| seen ^ value.to_bits()));
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> S::f32s {
    S::f32s::splat(simd, value)
}

/// Evaluates an expression for each vector of a slice, at its offset, and stores the result there.
macro_rules! update {
    ($simd:ident, $values:expr, |$vector:ident, $at:tt| $new:expr) => {
        for (index, chunk) in $values.chunks_exact_mut(S::f32s::LEN).enumerate() {
            let ($vector, $at) = (S::f32s::from_slice($simd, chunk), index * S::f32s::LEN);
            $new.store_slice(chunk);
        }
    };
}
pub(super) use update;

/// `target += scale × source`
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, target: &mut [f32], scale: f32, source: &[f32]) {
    update!(simd, target, |sum, at| load(simd, source, at).mul_add(splat(simd, scale), sum));
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let mut sum = splat(simd, 0.0);
    for (index, left) in left.chunks_exact(S::f32s::LEN).enumerate() {
        sum = S::f32s::from_slice(simd, left).mul_add(load(simd, right, index * S::f32s::LEN), sum);
    }
    sum.reduce_sum()
}

/// Writes the sum of `weight × row` over rows that start at the given offsets.
#[inline(always)]
pub fn weighted_sum<S: Simd>(
    simd: S,
    target: &mut [f32],
    source: &[f32],
    terms: impl Iterator<Item = (f32, usize)> + Clone,
) {
    for (index, chunk) in target.chunks_exact_mut(S::f32s::LEN).enumerate() {
        let mut sum = splat(simd, 0.0);
        for (weight, row) in terms.clone() {
            sum = load(simd, source, row + index * S::f32s::LEN).mul_add(splat(simd, weight), sum);
        }
        sum.store_slice(chunk);
    }
}

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, highest_first: [f32; N]) -> S::f32s {
    let mut sum = splat(simd, highest_first[0]);
    for &coefficient in &highest_first[1..] {
        sum = sum.mul_add(x, splat(simd, coefficient));
    }
    sum
}

/// Within 4e-6 relative for -60 to 60, and held at those ends so that no product goes subnormal.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = x.max(splat(simd, -60.0)).min(splat(simd, 60.0));
    let twos = (x * std::f32::consts::LOG2_E).round_ties_even();
    let rest = twos.mul_add(splat(simd, -std::f32::consts::LN_2), x);
    let power = ((twos.to_int::<S::i32s>() + 127) << 23).bitcast::<S::f32s>();
    polynomial(simd, rest, [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]) * power
}

#[inline(always)]
pub fn silu<S: Simd>(simd: S, values: &mut [f32]) {
    update!(simd, values, |x, _| x / (exp(simd, -x) + 1.0));
}

/// The exact GELU, with erfc from Abramowitz and Stegun 7.1.26.
#[inline(always)]
fn gelu<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let t = (z * 0.327_591_1 + 1.0).recip();
    let series =
        polynomial(simd, t, [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6, 0.0]);
    x.max(splat(simd, 0.0)) - x.abs() * 0.5 * series * exp(simd, -z * z)
}

#[inline(always)]
pub fn activate<S: Simd>(simd: S, activation: Activation, values: &mut [f32]) {
    match activation {
        Activation::Gelu => update!(simd, values, |x, _| gelu(simd, x)),
        Activation::Relu => update!(simd, values, |x, _| x.max(splat(simd, 0.0))),
    }
}

pub struct Norm {
    gain: Buffer,
    bias: Buffer,
}

impl Norm {
    pub fn new(norm: &layers::Norm) -> Self {
        Self { gain: Buffer::from(&floats(norm.gain.val())), bias: Buffer::from(&floats(norm.bias.val())) }
    }

    /// Normalises each row of `source` into `target`.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, source: &[f32], target: &mut [f32]) {
        let width = self.gain.len();
        for (source, target) in source.chunks_exact(width).zip(target.chunks_exact_mut(width)) {
            let mut sum = splat(simd, 0.0);
            for chunk in source.chunks_exact(S::f32s::LEN) {
                sum += S::f32s::from_slice(simd, chunk);
            }
            let mean = sum.reduce_sum() / width as f32;
            update!(simd, target, |_old, at| load(simd, source, at) - mean);
            let scale = (dot(simd, target, target) / width as f32 + NORM_EPSILON).sqrt().recip();
            update!(simd, target, |x, at| (x * scale)
                .mul_add(load(simd, &self.gain, at), load(simd, &self.bias, at)));
        }
    }
}
