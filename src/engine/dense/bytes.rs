//! 8-bit weights times inputs rounded to 16 bits, summed exactly in 32.

use fearless_simd::prelude::*;

use super::{Dense, PANEL};
use crate::engine::simd::{load, splat};

/// Inputs that share a scale: the most whose products cannot overflow a sum.
pub const SPAN: usize = 512;

/// `[spans, panels, inputs / 4, PANEL]`. A word holds one output's weights for an input from each
/// quarter of the span. Its even bytes are one pair, and its odd bytes another.
pub fn pack(columns: &[f32], inputs: usize) -> Vec<i32> {
    let mut words = Vec::with_capacity(columns.len() / 4);
    for start in (0..inputs).step_by(SPAN) {
        let quarter = (inputs - start).min(SPAN) / 4;
        for panel in columns.chunks_exact(PANEL * inputs) {
            for first in start..start + quarter {
                let word = |column: &[f32]| {
                    [0, 1, 2, 3].map(|part| column[first + part * quarter].round() as i8 as u8)
                };
                words.extend(panel.chunks_exact(inputs).map(word).map(i32::from_le_bytes));
            }
        }
    }
    words
}

#[inline(always)]
pub fn largest<S: Simd>(simd: S, inputs: &[f32]) -> f32 {
    let mut largest = splat(simd, 1e-20);
    for chunk in inputs.chunks_exact(S::f32s::LEN) {
        largest = largest.max(S::f32s::from_slice(simd, chunk).abs());
    }
    largest.reduce_max()
}

/// Rounds a span of inputs into pairs, and returns the size of one integer step.
#[inline(always)]
fn round<S: Simd>(simd: S, inputs: &[f32], pairs: &mut [[i32; SPAN / 4]; 2]) -> f32 {
    let (step, quarter) = (largest(simd, inputs) / 32767.0, inputs.len() / 4);
    for (side, pairs) in pairs.iter_mut().enumerate() {
        for (index, pairs) in pairs[..quarter].chunks_exact_mut(S::f32s::LEN).enumerate() {
            let at = side * quarter + index * S::f32s::LEN;
            let low: S::i32s = (load(simd, inputs, at) * step.recip()).round_ties_even().to_int();
            let high: S::i32s =
                (load(simd, inputs, 2 * quarter + at) * step.recip()).round_ties_even().to_int();
            ((high << 16) | (low & 0xffff)).store_slice(pairs);
        }
    }
    step
}

#[inline(always)]
pub fn multiply<S: Simd, const ROWS: usize, const ADD: bool>(
    dense: &Dense,
    simd: S,
    source: &[f32],
    target: &mut [f32],
) {
    let (lanes, panels) = (S::f32s::LEN, dense.outputs.div_ceil(PANEL));
    let mut words = bytemuck::cast_slice::<f32, i32>(&dense.words).as_chunks::<PANEL>().0;
    let (mut pairs, mut steps) = ([[[0; SPAN / 4]; 2]; ROWS], [0.0; ROWS]);
    for start in (0..dense.inputs).step_by(SPAN) {
        let span = (dense.inputs - start).min(SPAN);
        for (row, (pairs, step)) in pairs.iter_mut().zip(&mut steps).enumerate() {
            *step = round(simd, &source[row * dense.inputs + start..][..span], pairs);
        }
        for panel in 0..panels {
            let own = words.split_off(..span / 4).expect("every panel is packed");
            for first in (0..PANEL / (4 * lanes)).map(|pass| pass * 4 * lanes) {
                let mut sums = [[S::i32s::splat(simd, 0); 4]; ROWS];
                for (quad, words) in (0..SPAN / 4).zip(own) {
                    for part in 0..4 {
                        let both: S::i16s =
                            S::i32s::from_slice(simd, &words[first + part * lanes..][..lanes]).bitcast();
                        for (side, weights) in [(both << 8) >> 8, both >> 8].into_iter().enumerate() {
                            for (sums, pairs) in sums.iter_mut().zip(&pairs) {
                                let inputs: S::i16s = S::i32s::splat(simd, pairs[side][quad]).bitcast();
                                sums[part] += weights.pairwise_dot_product(inputs);
                            }
                        }
                    }
                }
                for (row, sums) in sums.into_iter().enumerate() {
                    for (part, sum) in sums.into_iter().enumerate() {
                        let (sum, at) =
                            (sum.to_float::<S::f32s>() * steps[row], panel * PANEL + first + part * lanes);
                        dense.store(
                            simd,
                            sum,
                            &mut target[row * dense.outputs..],
                            at,
                            ADD || start > 0,
                            start == 0,
                        );
                    }
                }
            }
        }
    }
}
