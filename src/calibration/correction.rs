//! A linear readout of the network's last hidden layer, fitted to what the mix gets wrong. It picks up
//! what is particular to today's task, such as one direction being quicker than the others.

use faer::{Mat, Scale};
use serde::{Deserialize, Serialize};

use super::{excerpt::Excerpt, ridge::Ridge, wiener::dot};

/// The ridge penalty, in seconds of data, is this over the square of the number of trials,
const PENALTY_S: f32 = 180.0;
/// and no less than this.
const LEAST_PENALTY_S: f32 = 0.1;

/// `[outputs, features]`, or empty for none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Correction(Vec<f32>);

impl Correction {
    /// `features` is `[features, rows]`. Adds its own cross-validated outputs to `held_out`.
    pub fn fit(excerpt: &Excerpt, features: &Mat<f32>, held_out: &mut [f32]) -> Self {
        let ((rows, folds), outputs) = (excerpt.rows_by_fold(&excerpt.trials), excerpt.outputs);
        let features =
            Mat::from_fn(features.nrows(), rows.len(), |feature, at| features[(feature, rows[at])]);
        let errors = Mat::from_fn(outputs, rows.len(), |output, at| {
            let place = rows[at] * outputs + output;
            excerpt.labels[place] - held_out[place]
        });
        let penalty_s = (PENALTY_S / (excerpt.trials.len() as f32).powi(2)).max(LEAST_PENALTY_S);
        let penalty = penalty_s / excerpt.bin_s * features.squared_norm_l2() / rows.len() as f32;

        let ridge = Ridge::new(features.as_ref(), errors.as_ref(), &folds);
        let predicted = ridge.cross_validate(penalty);
        // It is used only as far as it helps on held-out trials.
        let slope =
            (&predicted * errors.transpose()).diagonal().column_vector().sum() / predicted.squared_norm_l2();
        if !slope.is_finite() || slope <= 0.0 {
            return Self::default();
        }
        let share = slope.min(1.0);
        for (row, corrections) in rows.iter().zip(predicted.col_iter()) {
            held_out[row * outputs..]
                .iter_mut()
                .zip(corrections.iter())
                .for_each(|(value, by)| *value += share * by);
        }
        let weights = Scale(share) * ridge.fit(None, penalty);
        Self(weights.col_iter().flat_map(|weights| weights.iter().copied()).collect())
    }

    pub fn fits(&self, outputs: usize, features: usize) -> bool {
        self.0.is_empty() || self.0.len() == outputs * features
    }

    pub fn of(&self, output: usize, features: &[f32]) -> f32 {
        self.0
            .get(output * features.len()..(output + 1) * features.len())
            .map_or(0.0, |row| dot(row, features))
    }
}
