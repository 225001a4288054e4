//! Linear layers with integer weights. A step is bound by how fast its weights stream in, so a layer
//! too large to stay near the core gets 8 bits a weight, and the others get 16.

mod bytes;
mod halves;
#[cfg(target_arch = "x86_64")]
mod vnni;

use burn::{nn::Linear, tensor::Tensor};
use fearless_simd::prelude::*;

use super::simd::{Buffer, activate, load};
use crate::model::{
    Activation, LANES,
    layers::{self, floats},
};

/// Outputs whose weights lie together, so that one pass over memory feeds several sums.
const PANEL: usize = 64;
const FEWEST_BYTE_WEIGHTS: usize = 1 << 16;

pub struct Dense {
    inputs: usize,
    /// Padded to whole vectors.
    outputs: usize,
    in_bytes: bool,
    /// 32-bit words, as `bytes` or `halves` lays them out.
    words: Buffer,
    /// From each output's integer sum to its value.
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
        let in_bytes = inputs * outputs >= FEWEST_BYTE_WEIGHTS && inputs.is_multiple_of(4 * LANES);
        let (steps, unit) = if in_bytes { (127.0, 1.0) } else { (32766.0, 65536.0) };
        let mut scales = Vec::new();
        for column in columns.chunks_exact_mut(inputs) {
            let step = column.iter().fold(1e-20f32, |most, weight| most.max(weight.abs())) / steps;
            column.iter_mut().for_each(|weight| *weight /= step);
            scales.push(step / unit);
        }
        let words = if in_bytes { bytes::pack(&columns, inputs) } else { halves::pack(&columns, inputs) };
        let [words, scales, bias] = [bytemuck::cast_slice(&words), &scales, &bias].map(Buffer::from);
        Self { inputs, outputs, in_bytes, words, scales, bias }
    }

    pub fn outputs(&self) -> usize {
        self.outputs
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
                4 => self.rows::<S, 4, ADD>(simd, source, target),
                2 | 3 => self.rows::<S, 2, ADD>(simd, source, target),
                _ => self.rows::<S, 1, ADD>(simd, source, target),
            };
            (source, target) = (&source[rows * self.inputs..], &mut target[rows * self.outputs..]);
        }
    }

    /// The first `ROWS` rows, which it returns.
    #[inline(always)]
    fn rows<S: Simd, const ROWS: usize, const ADD: bool>(
        &self,
        simd: S,
        source: &[f32],
        target: &mut [f32],
    ) -> usize {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = simd.level().as_avx512().filter(|_| self.in_bytes) {
            simd.vectorize(
                #[inline(always)]
                || vnni::multiply::<ROWS, ADD>(self, simd, source, target),
            );
            return ROWS;
        }
        self.block::<S, ROWS, 1, ADD>(simd, source, target);
        ROWS
    }

    #[inline(always)]
    fn block<S: Simd, const ROWS: usize, const SUMS: usize, const ADD: bool>(
        &self,
        simd: S,
        source: &[f32],
        target: &mut [f32],
    ) {
        if self.in_bytes {
            simd.vectorize(
                #[inline(always)]
                || bytes::multiply::<S, ROWS, ADD>(self, simd, source, target),
            );
        } else {
            simd.vectorize(
                #[inline(always)]
                || halves::multiply::<S, ROWS, SUMS, ADD>(self, simd, source, target),
            );
        }
    }

    /// Scales one vector of sums into the outputs from `at`, unless those are padding.
    #[inline(always)]
    fn store<S: Simd>(&self, simd: S, sum: S::f32s, row: &mut [f32], at: usize, add: bool, with_bias: bool) {
        if at < self.outputs {
            let mut value = sum * load(simd, &self.scales, at);
            if with_bias {
                value += load(simd, &self.bias, at);
            }
            if add {
                value += load(simd, row, at);
            }
            value.store_slice(&mut row[at..at + S::f32s::LEN]);
        }
    }
}

pub struct Mlp {
    pub up: Dense,
    down: Dense,
    activation: Activation,
}

impl Mlp {
    pub fn new(mlp: &layers::Mlp, activation: Activation) -> Self {
        Self { up: Dense::new(&mlp.up), down: Dense::new(&mlp.down), activation }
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

    /// Adds its result for each row to the target's. `hidden` has a row for each.
    #[inline(always)]
    pub fn add_rows<S: Simd>(&self, simd: S, source: &[f32], hidden: &mut [f32], target: &mut [f32]) {
        self.up.apply_rows::<S, false>(simd, source, hidden);
        activate(simd, self.activation, hidden);
        self.down.apply_rows::<S, true>(simd, hidden, target);
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn both_precisions_match_burn_and_ignore_batching() {
        let device = Device::flex();
        let init = &mut layers::Init::new(0, &device);
        for (inputs, outputs, tolerance) in [(48, 80, 1e-4), (1152, 80, 1.5e-2)] {
            let (linear, rows) = (init.linear(inputs, outputs), init.uniform([7, inputs], 1.0).val());
            let (dense, expected, rows) =
                (Dense::new(&linear), floats(linear.forward(rows.clone())), floats(rows));
            assert_eq!(dense.in_bytes, inputs > 100);
            let (mut together, mut alone) = (vec![9.0; 7 * outputs], vec![9.0; outputs]);
            let mut single = alone.clone();
            dispatch!(Level::new(), simd => {
                dense.apply::<_, false>(simd, &rows[..inputs], &mut single);
                dense.apply_rows::<_, false>(simd, &rows, &mut together);
                dense.apply_rows::<_, false>(simd, &rows[..inputs], &mut alone);
            });
            assert_eq!(alone, together[..outputs]);
            for (kernel, ours) in [("one row", single), ("rows", together)] {
                let errors = ours.iter().zip(&expected).map(|(ours, theirs)| (ours - theirs).abs());
                let worst = errors.max_by(f32::total_cmp).unwrap();
                assert!(worst < tolerance, "{kernel}: {worst}");
            }
        }
    }
}
