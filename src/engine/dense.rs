//! Linear layers with 16-bit weights. A step is bound by how fast weights stream in, so halving
//! them nearly halves it; integers with a scale for each output keep 15 bits, where f16 keeps 11.

use burn::{nn::Linear, tensor::Tensor};
use fearless_simd::prelude::*;

use super::simd::{Buffer, activate, load, splat, touch};
use crate::model::{
    Activation, LANES,
    layers::{self, floats},
};

/// Outputs whose weights lie together. For each input they fill two cache lines of 32-bit words:
/// output `k` in the high half of word `k`, and output `k + 32` in its low half.
const PANEL: usize = 64;
const WORDS: usize = PANEL / 2;

pub struct Dense {
    inputs: usize,
    /// Padded to whole vectors.
    outputs: usize,
    /// `[panels, inputs, WORDS]`
    words: Buffer,
    scales: Buffer,
    bias: Buffer,
}

impl Dense {
    pub fn new(linear: &Linear) -> Self {
        Self::joined(&[(linear.weight.val(), linear.bias.as_ref().map(|bias| bias.val()))])
    }

    /// Several layers of the same input, side by side, each starting on a whole vector.
    pub fn joined(parts: &[(Tensor<2>, Option<Tensor<1>>)]) -> Self {
        let inputs = parts[0].0.dims()[0];
        let (mut columns, mut bias) = (Vec::new(), Vec::new());
        for (weights, part_bias) in parts {
            let outputs = bias.len() + weights.dims()[1].next_multiple_of(LANES);
            columns.extend(floats(weights.clone().transpose()));
            bias.extend(part_bias.clone().map(floats).unwrap_or_default());
            columns.resize(outputs * inputs, 0.0);
            bias.resize(outputs, 0.0);
        }
        let outputs = bias.len();
        columns.resize(outputs.next_multiple_of(PANEL) * inputs, 0.0);
        let largest = |column: &[f32]| column.iter().fold(1e-20f32, |most, weight| most.max(weight.abs()));
        let scales: Vec<f32> =
            columns.chunks_exact(inputs).map(|column| largest(column) / 32766.0 / 65536.0).collect();

        let mut words = Buffer::zeros(columns.len() / 2);
        for (at, word) in bytemuck::cast_slice_mut::<f32, i32>(&mut words).iter_mut().enumerate() {
            let (input, high) = (at / WORDS % inputs, at / WORDS / inputs * PANEL + at % WORDS);
            let steps = |output: usize| columns[output * inputs + input] / (scales[output] * 65536.0);
            let low = i32::from(steps(high + WORDS).round() as i16 as u16);
            // The kernel reads the whole word as the high weight, so its rounding allows for the low half.
            *word = ((steps(high) - low as f32 / 65536.0).round() as i32) << 16 | low;
        }
        Self { inputs, outputs, words, scales: Buffer::from(&scales), bias: Buffer::from(&bias) }
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    pub fn warm(&self) {
        [&self.words, &self.scales, &self.bias].into_iter().for_each(|values| touch(values));
    }

    /// One row. With `ADD`, the result is added to the target.
    #[inline(always)]
    pub fn apply<S: Simd, const ADD: bool>(&self, simd: S, source: &[f32], target: &mut [f32]) {
        // Two interleaved sums hide the latency of the multiply-adds.
        self.block::<S, 1, 2, ADD>(simd, source, target);
    }

    /// Any number of rows. A row's result does not depend on which others it comes with.
    #[inline(always)]
    pub fn apply_rows<S: Simd, const ADD: bool>(&self, simd: S, mut source: &[f32], mut target: &mut [f32]) {
        // AVX2 has half the registers of AVX-512 and NEON.
        let most = if S::f32s::LEN == 8 { 2 } else { 4 };
        while !source.is_empty() {
            let rows = match (source.len() / self.inputs).min(most) {
                4 => self.block::<S, 4, 1, ADD>(simd, source, target),
                2 | 3 => self.block::<S, 2, 1, ADD>(simd, source, target),
                _ => self.block::<S, 1, 1, ADD>(simd, source, target),
            };
            (source, target) = (&source[rows * self.inputs..], &mut target[rows * self.outputs..]);
        }
    }

    /// The first `ROWS` rows, which it returns.
    #[inline(always)]
    fn block<S: Simd, const ROWS: usize, const SUMS: usize, const ADD: bool>(
        &self,
        simd: S,
        source: &[f32],
        target: &mut [f32],
    ) -> usize {
        simd.vectorize(
            #[inline(always)]
            || {
                let (lanes, steps) = (S::f32s::LEN, self.inputs / SUMS);
                let rows: [&[[f32; SUMS]]; ROWS] =
                    std::array::from_fn(|row| &source[row * self.inputs..].as_chunks().0[..steps]);
                let words = bytemuck::cast_slice::<f32, i32>(&self.words).as_chunks::<WORDS>().0;
                for (panel, words) in words.chunks_exact(self.inputs).enumerate() {
                    let words = &words.as_chunks::<SUMS>().0[..steps];
                    for first in (0..WORDS / (2 * lanes)).map(|pass| pass * 2 * lanes) {
                        let mut sums = [[[splat(simd, 0.0); 4]; SUMS]; ROWS];
                        for (step, words) in words.iter().enumerate() {
                            for (turn, words) in words.iter().enumerate() {
                                let left = S::i32s::from_slice(simd, &words[first..first + lanes]);
                                let right =
                                    S::i32s::from_slice(simd, &words[first + lanes..first + 2 * lanes]);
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
                        for (part, offset) in [0, lanes, WORDS, WORDS + lanes].into_iter().enumerate() {
                            let at = panel * PANEL + first + offset;
                            if at < self.outputs {
                                let (scale, bias) =
                                    (load(simd, &self.scales, at), load(simd, &self.bias, at));
                                for (row, sums) in sums.iter().enumerate() {
                                    let target = &mut target[row * self.outputs + at..][..lanes];
                                    let sum = if SUMS == 1 {
                                        sums[0][part]
                                    } else {
                                        sums[0][part] + sums[SUMS - 1][part]
                                    };
                                    let base = if ADD { bias + load(simd, target, 0) } else { bias };
                                    sum.mul_add(scale, base).store_slice(target);
                                }
                            }
                        }
                    }
                }
            },
        );
        ROWS
    }
}

pub struct Mlp {
    pub up: Dense,
    pub down: Dense,
    pub activation: Activation,
}

impl Mlp {
    pub fn new(mlp: &layers::Mlp, activation: Activation) -> Self {
        Self { up: Dense::new(&mlp.up), down: Dense::new(&mlp.down), activation }
    }

    pub fn warm(&self) {
        self.down.warm();
        self.up.warm();
    }

    #[inline(always)]
    pub fn apply<S: Simd, const ADD: bool>(
        &self,
        simd: S,
        source: &[f32],
        hidden: &mut [f32],
        target: &mut [f32],
    ) {
        let hidden = &mut hidden[..self.up.outputs];
        self.up.apply::<S, false>(simd, source, hidden);
        activate(simd, self.activation, hidden);
        self.down.apply::<S, ADD>(simd, hidden, target);
    }
}
