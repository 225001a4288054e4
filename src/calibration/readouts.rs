//! The rich profile: linear readouts of the behaviour's states, and how far each can be trusted.

use std::ops::Range;

use faer::Mat;

use super::{
    excerpt::Excerpt,
    ridge::{Ridge, scale_rows, solve_penalised, standardising_scales},
};
use crate::{
    model::{Profile, RECORDING_TRAITS, Tuning},
    recording::Trial,
};

const SMOOTHING_S: f32 = 0.05;
/// The ridge penalty for each unit, on standardised and smoothed counts.
const PENALTY: f32 = 0.4;

pub struct Readouts {
    /// `[units, readouts]`: weights on centred counts. Smoothed, each readout has unit variance.
    pub weights: Mat<f32>,
    /// `[units, readouts - 1]`: the fitted weights on standardised counts, at unit RMS over the units.
    pub columns: Mat<f32>,
    /// Each readout's cross-validated correlation with its state, then the recording's traits.
    pub context: Vec<f32>,
    /// What standardises each unit's counts.
    pub scales: Vec<f32>,
}

impl Readouts {
    pub fn fit(
        excerpt: &Excerpt,
        trials: &[Trial],
        (rows, folds): (&[usize], &[Range<usize>]),
        (means, spreads): (&[f32], &[f32]),
        (profile, states): (&Profile, &Mat<f32>),
    ) -> Self {
        let units = excerpt.units;
        let scales = standardising_scales(spreads);
        let mut features = excerpt.smoothed(rows, means, &[SMOOTHING_S]);
        scale_rows(&mut features, &scales);

        let ridge = Ridge::new(features.as_ref(), states.as_ref(), folds);
        let unmixing = (profile.tuning == Tuning::Directional).then(|| unmixing(states));
        // Two estimators: one takes the units for independent, and the ridge discounts the noise that they share.
        let fit = |without: Option<usize>| {
            let plain = [ridge.covariance(without), ridge.fit(without, PENALTY * (units + 20) as f32)];
            let Some(unmixing) = &unmixing else { return plain };
            let [tuning, discounted] = plain.map(|weights| weights * unmixing);
            [unbiased(&tuning, &tuning), unbiased(&tuning, &discounted)]
        };
        let (wholes, by_fold) = (fit(None), (0..folds.len()).map(|fold| fit(Some(fold))).collect::<Vec<_>>());

        let count = states.nrows();
        let (mut weights, mut columns) = (Mat::zeros(units, 2 * count + 1), Mat::zeros(units, 2 * count));
        let (mut context, state_energy) = (Vec::new(), states * states.transpose());
        for (kind, whole) in wholes.iter().enumerate() {
            let by_fold = by_fold.iter().map(|fits| &fits[kind]);
            let held_out = ridge.predict_folds(by_fold.clone());
            let (agreement, energy) = (&held_out * states.transpose(), &held_out * held_out.transpose());
            // A state's x and y share their statistics, or the result would not rotate.
            for part in profile.state_parts() {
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
        let bins = trials.iter().map(|trial| trial.bins().len()).sum::<usize>() as f32;
        let traits: [f32; RECORDING_TRAITS] = [
            (trials.len() as f32).min(64.0).ln(),
            (bins * excerpt.bin_s).min(200.0).ln(),
            excerpt.bin_s.ln(),
            (units as f32).clamp(8.0, 256.0).ln(),
            shared.clamp(0.5, 8.0).ln(),
            (rate_hz + 0.1).ln(),
            trials.iter().filter(|trial| excerpt.run_starts[trial.first]).count() as f32
                / trials.len() as f32,
        ];
        context.extend(traits);
        Self { weights, columns, context, scales }
    }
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
