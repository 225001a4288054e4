//! 8-bit weights times inputs rounded to 8 bits, with AVX-512's dot product of bytes. Layers that take
//! many rows are bound by arithmetic, and this halves it. Their errors average out over units and slots.

use std::arch::x86_64::{__m512i, _mm512_dpbusd_epi32};

use fearless_simd::{Avx512, f32x16, i32x16, kernel, prelude::*};

use super::{
    Dense, PANEL,
    bytes::{SPAN, largest},
};
use crate::{engine::simd::load, model::LANES};

type Words = i32x16<Avx512>;

/// The instruction wants one side unsigned. Flipping each weight's top bit adds this to it.
const OFFSET: i32 = 128;
const TOP_BITS: i32 = i32::from_le_bytes([0x80; 4]);

kernel!(
    #[inline(always)]
    fn add_products(_simd: Avx512, sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
        _mm512_dpbusd_epi32(sums, unsigned, signed)
    }
);

/// Rounds a span of inputs into words, and returns the size of one integer step and the integers' sum.
#[inline(always)]
fn round(simd: Avx512, inputs: &[f32], words: &mut [i32]) -> (f32, i32) {
    let (step, quarter, mut sum) = (largest(simd, inputs) / 127.0, inputs.len() / 4, Words::splat(simd, 0));
    for (index, words) in words[..quarter].chunks_exact_mut(LANES).enumerate() {
        let mut packed = Words::splat(simd, 0);
        for part in (0..4).rev() {
            let scaled = load(simd, inputs, part * quarter + index * LANES) * step.recip();
            let rounded: Words = scaled.round_ties_even().to_int();
            (packed, sum) = ((packed << 8) | (rounded & 0xff), sum + rounded);
        }
        packed.store_slice(words);
    }
    (step, sum.reduce_sum())
}

#[inline(always)]
pub fn multiply<const ROWS: usize, const ADD: bool>(
    dense: &Dense,
    simd: Avx512,
    source: &[f32],
    target: &mut [f32],
) {
    let mut words = bytemuck::cast_slice::<f32, i32>(&dense.words).as_chunks::<PANEL>().0;
    let (mut inputs, mut steps, mut excess) = ([[0; SPAN / 4]; ROWS], [0.0; ROWS], [0; ROWS]);
    for start in (0..dense.inputs).step_by(SPAN) {
        let span = (dense.inputs - start).min(SPAN);
        for row in 0..ROWS {
            (steps[row], excess[row]) =
                round(simd, &source[row * dense.inputs + start..][..span], &mut inputs[row]);
        }
        for panel in (0..dense.outputs).step_by(PANEL) {
            let own = words.split_off(..span / 4).expect("every panel is packed");
            let mut sums = [[Words::splat(simd, 0); PANEL / LANES]; ROWS];
            for (quad, words) in (0..SPAN / 4).zip(own) {
                for (part, words) in words.chunks_exact(LANES).enumerate() {
                    let weights = Words::from_slice(simd, words) ^ TOP_BITS;
                    for (sums, inputs) in sums.iter_mut().zip(&inputs) {
                        let inputs = Words::splat(simd, inputs[quad]);
                        sums[part] = add_products(simd, sums[part].into(), weights.into(), inputs.into())
                            .simd_into(simd);
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                for (part, sum) in sums.into_iter().enumerate() {
                    let sum = (sum - OFFSET * excess[row]).to_float::<f32x16<Avx512>>() * steps[row];
                    let row = &mut target[row * dense.outputs..];
                    dense.store(simd, sum, row, panel + part * LANES, ADD || start > 0, start == 0);
                }
            }
        }
    }
}
