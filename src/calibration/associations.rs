//! The SVD profile, for EMG and for behaviour of more than two dimensions.

use faer::Mat;

use super::excerpt::Excerpt;
use crate::{
    model::{Description, TUNING_COLUMNS, Tuning, count_value},
    recording::Trial,
};

/// Shrinks the association with a state that the trials hardly visit.
const SHRINKAGE: f32 = 10.0;
/// Signed kinematics are related to counts in blocks this long.
const BLOCK_S: f32 = 0.1;

/// `[units, states]`: each unit's mean standardised count, weighted by how much each state is active.
pub fn associations(
    excerpt: &Excerpt,
    trials: &[Trial],
    means: &[f32],
    description: &Description,
) -> Mat<f32> {
    let (tuning, source) = (description.config.profile.tuning, &description.behavior);
    let signed = matches!(tuning, Tuning::Svd { signed: true, .. });
    let length = if signed { excerpt.rows_in(BLOCK_S).max(1) } else { 1 };
    let rows: Vec<Vec<usize>> = trials.iter().map(|trial| excerpt.labelled_rows(trial).collect()).collect();
    let blocks: Vec<&[usize]> = rows.iter().flat_map(|rows| rows.chunks_exact(length)).collect();

    let standardised = Mat::from_fn(excerpt.units, blocks.len(), |unit, block| {
        let count = blocks[block]
            .iter()
            .map(|&row| count_value(excerpt.counts_at(row)[unit], means[unit]))
            .sum::<f32>();
        let mean = means[unit] * length as f32;
        (count - mean) / mean.max(1.0).sqrt()
    });
    let mut weights = Mat::from_fn(blocks.len(), tuning.svd_states(), |block, state| {
        let output = state % excerpt.outputs;
        let value =
            blocks[block].iter().map(|row| excerpt.labels[row * excerpt.outputs + output]).sum::<f32>();
        let value = value / length as f32 / source.means[output].hypot(source.spreads[output]);
        let softplus = |x: f32| x.max(0.0) + (-x.abs()).exp().ln_1p();
        if signed { softplus(if state == output { value } else { -value }) } else { value.max(0.0) }
    });
    for mut state in weights.col_iter_mut() {
        state /= faer::Scale(state.as_ref().sum() + SHRINKAGE);
    }
    standardised * weights
}

/// `[states, 4]`: the top right singular vectors of the source sessions' associations, pooled and
/// not centred. Where there are fewer states than that, the rest are zero.
pub fn fit_basis(sessions: &[Mat<f32>]) -> Option<Vec<f32>> {
    let rows: Vec<_> = sessions.iter().flat_map(Mat::row_iter).collect();
    let states = rows.first()?.ncols();
    let svd = Mat::from_fn(rows.len(), states, |unit, state| rows[unit][state]).thin_svd().ok()?;
    let entry =
        |state: usize, column: usize| if column < svd.V().ncols() { svd.V()[(state, column)] } else { 0.0 };
    Some((0..states * TUNING_COLUMNS).map(|at| entry(at / TUNING_COLUMNS, at % TUNING_COLUMNS)).collect())
}
