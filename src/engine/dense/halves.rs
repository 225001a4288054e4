//! 16-bit weights times float inputs. Integers with a scale keep 15 bits, where f16 keeps 11.

use fearless_simd::prelude::*;

use super::{Dense, PANEL};
use crate::engine::simd::splat;

const WORDS: usize = PANEL / 2;

/// `[panels, inputs, WORDS]`: word `k` has output `k` in its high half and `k + WORDS` in its low half.
pub fn pack(columns: &[f32], inputs: usize) -> Vec<i32> {
    let word = |at: usize| {
        let (input, high) = (at / WORDS % inputs, at / WORDS / inputs * PANEL + at % WORDS);
        let low = i32::from(columns[(high + WORDS) * inputs + input].round() as i16 as u16);
        // The kernel reads the whole word as the high weight, so its rounding allows for the low half.
        ((columns[high * inputs + input] - low as f32 / 65536.0).round() as i32) << 16 | low
    };
    (0..columns.len() / 2).map(word).collect()
}

/// Inputs go to `SUMS` running sums in turn.
#[inline(always)]
pub fn multiply<S: Simd, const ROWS: usize, const SUMS: usize, const ADD: bool>(
    dense: &Dense,
    simd: S,
    source: &[f32],
    target: &mut [f32],
) {
    let (lanes, steps) = (S::f32s::LEN, dense.inputs / SUMS);
    let rows: [&[[f32; SUMS]]; ROWS] =
        std::array::from_fn(|row| &source[row * dense.inputs..].as_chunks().0[..steps]);
    let words = bytemuck::cast_slice::<f32, i32>(&dense.words).as_chunks::<WORDS>().0;
    for (panel, words) in words.chunks_exact(dense.inputs).enumerate() {
        let words = &words.as_chunks::<SUMS>().0[..steps];
        for first in (0..WORDS / (2 * lanes)).map(|pass| pass * 2 * lanes) {
            let mut sums = [[[splat(simd, 0.0); 4]; SUMS]; ROWS];
            for (step, words) in words.iter().enumerate() {
                for (turn, words) in words.iter().enumerate() {
                    let left = S::i32s::from_slice(simd, &words[first..first + lanes]);
                    let right = S::i32s::from_slice(simd, &words[first + lanes..first + 2 * lanes]);
                    let weights: [S::f32s; 4] = [
                        left.to_float(),
                        right.to_float(),
                        (left << 16).to_float(),
                        (right << 16).to_float(),
                    ];
                    for (sums, row) in sums.iter_mut().zip(rows) {
                        let input = splat(simd, row[step][turn]);
                        for (sum, weight) in sums[turn].iter_mut().zip(weights) {
                            *sum = weight.mul_add(input, *sum);
                        }
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (part, offset) in [0, lanes, WORDS, WORDS + lanes].into_iter().enumerate() {
                    let sum = if SUMS == 1 { sums[0][part] } else { sums[0][part] + sums[SUMS - 1][part] };
                    dense.store(
                        simd,
                        sum,
                        &mut target[row * dense.outputs..],
                        panel * PANEL + first + offset,
                        ADD,
                        true,
                    );
                }
            }
        }
    }
}
