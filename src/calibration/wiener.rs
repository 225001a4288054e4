//! The linear decoder that a lab has today: ridge on three exponential filters of each unit.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::{
    excerpt::{Excerpt, retention},
    ridge::{Ridge, centre_rows, scale_rows, standardising_scales},
};
use crate::model::count_value;

const TIME_CONSTANTS_S: [f32; 3] = [0.04, 0.12, 0.36];
const PENALTIES: [f32; 9] = [10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4, 1e5];
const FIRST_PENALTY: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wiener {
    means: Vec<f32>,
    /// `[outputs, filters, units]`
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl Wiener {
    /// The filter, and its cross-validated outputs, shaped like the excerpt's labels.
    pub fn fit(excerpt: &Excerpt) -> (Self, Vec<f32>) {
        let (rows, folds) = excerpt.rows_by_fold(&excerpt.trials);
        let (means, _) = excerpt.moments(&rows);
        let mut features = excerpt.smoothed(&rows, &means, &TIME_CONSTANTS_S);
        let centres = centre_rows(&mut features);
        let mut squares = vec![0.0f32; features.nrows()];
        for column in 0..rows.len() {
            squares
                .iter_mut()
                .zip(features.col_as_slice(column))
                .for_each(|(sum, value)| *sum += value * value);
        }
        let scales = standardising_scales(
            &squares.iter().map(|sum| (sum / rows.len() as f32).sqrt()).collect::<Vec<_>>(),
        );
        scale_rows(&mut features, &scales);
        let outputs = excerpt.outputs;
        let mut targets =
            Mat::from_fn(outputs, rows.len(), |output, at| excerpt.labels[rows[at] * outputs + output]);
        let label_means = centre_rows(&mut targets);

        let ridge = Ridge::new(features.as_ref(), targets.as_ref(), &folds);
        let try_penalty = |at: usize| {
            let predicted = ridge.cross_validate(PENALTIES[at]);
            (at, (&predicted - &targets).norm_l2(), predicted)
        };
        // The error has one valley, so walk down into it.
        let mut best = try_penalty(FIRST_PENALTY);
        for step in [-1, 1] {
            while let Some(next) =
                best.0.checked_add_signed(step).filter(|&at| at < PENALTIES.len()).map(try_penalty)
                && next.1 < best.1
            {
                best = next;
            }
            if best.0 != FIRST_PENALTY {
                break;
            }
        }

        let mut held_out = vec![f32::NAN; excerpt.labels.len()];
        for (at, &row) in rows.iter().enumerate() {
            (0..outputs).for_each(|output| {
                held_out[row * outputs + output] = best.2[(output, at)] + label_means[output]
            });
        }
        let mut weights = ridge.fit(None, PENALTIES[best.0]);
        scale_rows(&mut weights, &scales);
        let offset = |output| {
            weights.col_as_slice(output).iter().zip(&centres).map(|(w, centre)| w * centre).sum::<f32>()
        };
        let bias = (0..outputs).map(|output| label_means[output] - offset(output)).collect();
        let weights = (0..outputs).flat_map(|output| weights.col_as_slice(output)).copied().collect();
        (Self { means, weights, bias }, held_out)
    }

    pub fn fits(&self, units: usize, outputs: usize) -> bool {
        (self.means.len(), self.bias.len(), self.weights.len())
            == (units, outputs, outputs * TIME_CONSTANTS_S.len() * units)
    }
}

/// A Wiener filter as it runs. It is linear, so it sums over units first and filters the few sums.
pub struct WienerStream {
    filter: Wiener,
    /// 1 for a unit that is decoded and 0 for a masked one.
    active: Vec<f32>,
    retentions: [f32; 3],
    centred: Vec<f32>,
    sums: Vec<[f32; 3]>,
}

impl WienerStream {
    pub fn new(filter: &Wiener, active: &[usize], bin_s: f32) -> Self {
        let mut flags = vec![0.0; filter.means.len()];
        active.iter().for_each(|&unit| flags[unit] = 1.0);
        Self {
            filter: filter.clone(),
            retentions: TIME_CONSTANTS_S.map(|time_constant| retention(bin_s, time_constant)),
            centred: vec![0.0; flags.len()],
            active: flags,
            sums: vec![[0.0; 3]; filter.bias.len()],
        }
    }

    pub fn reset(&mut self) {
        self.sums.fill([0.0; 3]);
    }

    pub fn warm(&self) {
        let parts = [&self.filter.weights, &self.filter.means, &self.active, &self.centred];
        std::hint::black_box(parts.map(|part| dot(part, part)));
    }

    pub fn step(&mut self, counts: &[u8], values: &mut [f32]) {
        for (((centred, &count), &mean), active) in
            self.centred.iter_mut().zip(counts).zip(&self.filter.means).zip(&self.active)
        {
            *centred = active * (count_value(count, mean) - mean);
        }
        let mut rows = self.filter.weights.chunks_exact(counts.len());
        for ((value, sums), bias) in values.iter_mut().zip(&mut self.sums).zip(&self.filter.bias) {
            for ((sum, keep), row) in sums.iter_mut().zip(self.retentions).zip(&mut rows) {
                *sum = keep * *sum + (1.0 - keep) * dot(row, &self.centred);
            }
            *value = bias + sums.iter().sum::<f32>();
        }
    }
}

/// Eight running sums, which the compiler may keep in vectors.
pub(super) fn dot(left: &[f32], right: &[f32]) -> f32 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let sums = left
        .iter()
        .zip(right)
        .fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|at| sums[at] + a[at] * b[at]));
    sums.iter().sum::<f32>() + left_rest.iter().zip(right_rest).map(|(a, b)| a * b).sum::<f32>()
}
