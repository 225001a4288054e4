//! The rich profile: linear readouts of the movement's states, and how far each can be trusted.
//!
//! All of it rotates with the labels, and none of it depends on their unit.

use std::ops::Range;

use faer::Mat;

use super::{
    excerpt::{Excerpt, retention},
    ridge::{Ridge, centre_rows, scale_rows, solve_penalised, standardising_scales},
};
use crate::{model::TASK_TRAITS, recording::Trial};

const SMOOTHING_S: f32 = 0.05;
/// The ridge penalty for each unit, on standardised and smoothed counts.
const PENALTY: f32 = 0.4;
/// Displacement forgets with this time constant, since a trial need not start at the centre.
const DISPLACEMENT_S: f32 = 1.0;

pub struct Readouts {
    /// `[units, readouts]`: weights on centred counts. Smoothed, each readout has unit variance.
    pub weights: Mat<f32>,
    /// `[units, readouts - 1]`: the fitted weights on standardised counts, at unit RMS over the units.
    pub columns: Mat<f32>,
    /// Each readout's cross-validated correlation with its state, then the task's traits.
    pub context: Vec<f32>,
    /// What standardises each unit's counts.
    pub scales: Vec<f32>,
    pub velocity_rms: f32,
}

impl Readouts {
    pub fn fit(
        excerpt: &Excerpt,
        trials: &[Trial],
        (rows, folds): (&[usize], &[Range<usize>]),
        (means, spreads): (&[f32], &[f32]),
        leads_s: &[f32],
    ) -> Self {
        let units = excerpt.units;
        let squares =
            rows.iter().flat_map(|&row| velocity(excerpt, row)).map(|value| f64::from(value).powi(2));
        let velocity_rms = ((squares.sum::<f64>() / (2 * rows.len()) as f64).sqrt() as f32).max(1e-20);
        let mut states = states(excerpt, trials, rows, leads_s, velocity_rms);
        centre_rows(&mut states);
        let scales = standardising_scales(spreads);
        let mut features = excerpt.smoothed(rows, means, &[SMOOTHING_S]);
        scale_rows(&mut features, &scales);

        let ridge = Ridge::new(features.as_ref(), states.as_ref(), folds);
        let unmixing = unmixing(&states);
        // Two estimators: one takes the units for independent, and the ridge discounts the noise that they share.
        let fit = |without: Option<usize>| {
            let tuning = ridge.covariance(without) * &unmixing;
            let discounted = ridge.fit(without, PENALTY * (units + 20) as f32) * &unmixing;
            [unbiased(&tuning, &tuning), unbiased(&tuning, &discounted)]
        };
        let (wholes, by_fold) = (fit(None), (0..folds.len()).map(|fold| fit(Some(fold))).collect::<Vec<_>>());

        let count = states.nrows();
        let (mut weights, mut columns) = (Mat::zeros(units, 2 * count + 1), Mat::zeros(units, 2 * count));
        let (mut context, state_energy) = (Vec::new(), &states * states.transpose());
        for (kind, whole) in wholes.iter().enumerate() {
            let by_fold = by_fold.iter().map(|fits| &fits[kind]);
            let held_out = ridge.predict_folds(by_fold.clone());
            let (agreement, energy) = (&held_out * states.transpose(), &held_out * held_out.transpose());
            // A state's x and y share their statistics, or the result would not rotate.
            for part in (0..count).step_by(3).flat_map(|state| [state..state + 2, state + 2..state + 3]) {
                let trace = |matrix: &Mat<f32>| part.clone().map(|at| matrix[(at, at)]).sum::<f32>();
                let size = |matrix: &Mat<f32>| matrix.get(.., part.clone()).norm_l2().max(1e-12);
                let norm = trace(&energy).sqrt().max(1e-12);
                context.push(trace(&agreement) / norm / trace(&state_energy).sqrt().max(1e-12));
                let fold_size = by_fold.clone().map(size).sum::<f32>() / folds.len() as f32;
                let to_unit_variance = fold_size * ((part.len() * rows.len()) as f32).sqrt() / norm;
                let (whole_size, to_unit_rms) = (size(whole), ((part.len() * units) as f32).sqrt());
                for (state, unit) in part.flat_map(|state| (0..units).map(move |unit| (state, unit))) {
                    let weight = whole[(unit, state)] / whole_size;
                    weights[(unit, kind * count + state)] = weight * to_unit_variance;
                    columns[(unit, kind * count + state)] = weight * to_unit_rms;
                }
            }
        }
        let totals = (0..rows.len()).map(|at| features.col_as_slice(at).iter().sum::<f32>().powi(2));
        let total_spread = (totals.sum::<f32>() / rows.len() as f32).sqrt().max(1e-3);
        weights.col_mut(2 * count).fill(1.0 / total_spread);
        scale_rows(&mut weights, &scales);

        let shared = total_spread / features.norm_l2().max(1e-3) * (rows.len() as f32).sqrt();
        let rate_hz = means.iter().sum::<f32>() / units as f32 / excerpt.bin_s;
        context.extend(task_traits(excerpt, trials, velocity_rms, [shared, rate_hz + 0.1]));
        Self { weights, columns, context, scales, velocity_rms }
    }
}

/// Zero where it is not known.
fn velocity(excerpt: &Excerpt, row: usize) -> [f32; 2] {
    excerpt.label_at(row).map_or([0.0; 2], |label| [label[0], label[1]])
}

/// `[3 × states, rows]`: x, y and length of the velocity at each lead, the displacement, and the
/// trial's direction once the subject has had time to react.
fn states(excerpt: &Excerpt, trials: &[Trial], rows: &[usize], leads_s: &[f32], rms: f32) -> Mat<f32> {
    let count = 3 * (leads_s.len() + 2);
    let mut by_row = vec![0.0; excerpt.bins.len() * count];
    let keep = retention(excerpt.bin_s, DISPLACEMENT_S);
    for trial in trials {
        let within =
            |row: isize| velocity(excerpt, row.clamp(trial.first as isize, trial.end as isize - 1) as usize);
        let (sin, cos) = trial.direction.unwrap_or(0.0).sin_cos();
        let mut displacement = [0.0; 2];
        for row in trial.bins() {
            let leading = leads_s.iter().map(|lead| {
                let at = row as f32 + lead / excerpt.bin_s;
                let (before, after, share) =
                    (within(at.floor() as isize), within(at.floor() as isize + 1), at - at.floor());
                [0, 1].map(|axis| (before[axis] + share * (after[axis] - before[axis])) / rms)
            });
            displacement = [0, 1].map(|axis| {
                keep * displacement[axis] + 4.0 * (1.0 - keep) * within(row as isize)[axis] / rms
            });
            let heading = if row >= trial.go + excerpt.rows_in(0.1) { [cos, sin] } else { [0.0; 2] };
            for (state, [x, y]) in
                by_row[row * count..].chunks_exact_mut(3).zip(leading.chain([displacement, heading]))
            {
                state.copy_from_slice(&[x, y, (x * x + y * y).sqrt()]);
            }
        }
    }
    Mat::from_fn(count, rows.len(), |state, at| by_row[rows[at] * count + state])
}

/// Turns covariances into regression slopes within each state. With few trials, x, y and length
/// are correlated by chance, and a unit tuned to speed would look tuned to direction.
fn unmixing(states: &Mat<f32>) -> Mat<f32> {
    let mut inverse = Mat::zeros(states.nrows(), states.nrows());
    for state in (0..states.nrows()).step_by(3).map(|first| first..first + 3) {
        let part = states.get(state.clone(), ..);
        let penalty = 0.04 * part.squared_norm_l2() + 1e-3;
        inverse.get_mut(state.clone(), state).copy_from(solve_penalised(
            part * part.transpose(),
            penalty,
            Mat::identity(3, 3),
        ));
    }
    inverse
}

/// Recombines each state's three readouts so that each answers to its own column alone, and x and y
/// equally. Without this, the burst that all units share at a movement's start reads as a direction.
fn unbiased(tuning: &Mat<f32>, readouts: &Mat<f32>) -> Mat<f32> {
    let mut result = readouts.clone();
    for state in (0..tuning.ncols()).step_by(3).map(|first| first..first + 3) {
        let own = readouts.get(.., state.clone());
        let answers = tuning.get(.., state.clone()).transpose() * own;
        let penalty = 0.1 * (answers[(0, 0)] + answers[(1, 1)]) + 1e-12;
        result
            .get_mut(.., state)
            .copy_from(solve_penalised(answers, penalty, own.transpose().to_owned()).transpose());
    }
    result
}

/// How much evidence there is, and how the subject moves.
fn task_traits(
    excerpt: &Excerpt,
    trials: &[Trial],
    rms: f32,
    [shared, rate_hz]: [f32; 2],
) -> [f32; TASK_TRAITS] {
    let bins = trials.iter().map(|trial| trial.bins().len()).sum::<usize>() as f32;
    let scaled = |row: usize| velocity(excerpt, row).map(|value| value / rms);
    let mean = |of: &dyn Fn(&Trial, usize, [f32; 2]) -> f32| {
        trials.iter().flat_map(|trial| trial.bins().map(|row| of(trial, row, scaled(row)))).sum::<f32>()
            / bins
    };
    let persistence = |lag_s: f32| {
        let lag = excerpt.rows_in(lag_s);
        mean(&|trial, row, [x, y]| {
            if row + lag < trial.end { x * scaled(row + lag)[0] + y * scaled(row + lag)[1] } else { 0.0 }
        })
    };
    // Where a rig streams trials only, the time since the reset says when the movement is due.
    let clocked = |trial: &Trial| f32::from(excerpt.run_starts[trial.first]);
    let due = |trial: &Trial, row: usize| ((row - trial.first) as f32 * excerpt.bin_s).min(2.0);
    [
        (trials.len() as f32).min(64.0).ln(),
        (bins * excerpt.bin_s).min(200.0).ln(),
        excerpt.bin_s.ln(),
        (excerpt.units as f32).clamp(8.0, 256.0).ln(),
        shared.clamp(0.5, 8.0).ln(),
        rate_hz.ln(),
        trials.iter().map(clocked).sum::<f32>() / trials.len() as f32,
        mean(&|trial, row, [x, y]| clocked(trial) * due(trial, row) * (x * x + y * y)),
        persistence(0.1),
        persistence(0.2),
        persistence(0.4),
        mean(&|_, _, [x, y]| (x * x + y * y).sqrt()),
        mean(&|_, _, [x, _]| x),
        mean(&|_, _, [_, y]| y),
        mean(&|_, _, [x, y]| x * x - y * y),
        mean(&|_, _, [x, y]| 2.0 * x * y),
    ]
}
