//! What held-out trials say: the scores, the mix of the two decoders, and grounds for refusal.

use faer::Mat;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Calibration, Predictor,
    excerpt::Excerpt,
    ridge::{centre_rows, solve_penalised},
};
use crate::{
    engine::Plan,
    recording::{Recording, Trial},
};

/// The mix before any evidence, and how many trials that belief is worth.
const PRIOR_MIX: [f32; 2] = [0.9, 0.1];
const PRIOR_TRIALS: f32 = 12.0;
/// Behaviour such as EMG drifts in level. Folds from one block of trials share that block's level, and
/// so flatter the linear decoder.
const TRUST_IN_LEVELS: f32 = 0.6;

/// Variance-weighted R² over the rows where the truth is known.
pub fn r2(truth: &[f32], predicted: &[f32], outputs: usize) -> f32 {
    let (mut error, mut variation) = (0.0, 0.0);
    for output in 0..outputs {
        let pairs =
            truth.iter().zip(predicted).skip(output).step_by(outputs).filter(|(truth, _)| truth.is_finite());
        let pairs = pairs.map(|(&truth, &predicted)| (f64::from(truth), f64::from(predicted)));
        let mean = pairs.clone().map(|(truth, _)| truth).sum::<f64>() / pairs.clone().count() as f64;
        error += pairs.clone().map(|(truth, predicted)| (truth - predicted).powi(2)).sum::<f64>();
        variation += pairs.map(|(truth, _)| (truth - mean).powi(2)).sum::<f64>();
    }
    (1.0 - error / variation) as f32
}

/// The weights of the network and of the linear decoder that best fit the held-out trials, drawn
/// towards the prior where those are few.
pub fn choose_mix(excerpt: &Excerpt, network: &[f32], linear: &[f32], planar: bool) -> [f32; 2] {
    let size = |values: &[f32]| {
        let labelled = values.iter().zip(&excerpt.labels).filter(|(_, label)| label.is_finite());
        labelled.map(|(&value, _)| f64::from(value).powi(2)).sum::<f64>().sqrt()
    };
    // Labels in another unit than the model learnt need no more evidence than this.
    if !(0.1..3.0).contains(&(size(network) / size(&excerpt.labels))) {
        return [0.0, 1.0];
    }
    // Two directions that are nearly independent: the overall gain, and the swing between the decoders.
    let [mut gain, mut swing] = [[0.0f64; 2]; 2];
    for ((&label, &network), &linear) in
        excerpt.labels.iter().zip(network).zip(linear).filter(|((label, _), _)| label.is_finite())
    {
        let prior = f64::from(PRIOR_MIX[0] * network + PRIOR_MIX[1] * linear);
        let (error, apart) = (f64::from(label) - prior, f64::from(linear - network));
        gain = [gain[0] + error * prior, gain[1] + prior * prior];
        swing = [swing[0] + error * apart, swing[1] + apart * apart];
    }
    let trials = excerpt.trials.len() as f32;
    let trust = trials * trials / (trials * trials + PRIOR_TRIALS * PRIOR_TRIALS);
    let slope = |[along, size]: [f64; 2]| trust * (along / size.max(f64::MIN_POSITIVE)) as f32;
    let [for_swing, for_gain] = if planar { [1.0, 0.5] } else { [TRUST_IN_LEVELS, 0.0] };
    let (linear, gain) = (
        (PRIOR_MIX[1] + for_swing * slope(swing)).clamp(0.0, 1.0),
        1.0 + (for_gain * slope(gain)).clamp(-0.2, 0.2),
    );
    [gain * (1.0 - linear), linear * (1.0 + (gain - 1.0) * (1.0 - linear))]
}

/// How well predictions tell the trials apart: their correlation with the labels once the mean course
/// after the go cue is taken from both. Shuffled labels keep that course, and lose the rest.
pub fn discrimination(excerpt: &Excerpt, predicted: &[f32]) -> f32 {
    let longest = excerpt.trials.iter().map(|trial| trial.end - trial.go).max().unwrap_or(0);
    let mut sums = [0.0f64; 3];
    for (since_go, output) in
        (0..longest).flat_map(|bin| (0..excerpt.outputs).map(move |output| (bin, output)))
    {
        let rows = excerpt
            .trials
            .iter()
            .filter(|trial| trial.go + since_go < trial.end)
            .map(|trial| trial.go + since_go);
        let pairs =
            rows.map(|row| row * excerpt.outputs + output).filter(|&at| excerpt.labels[at].is_finite());
        let pairs = pairs.map(|at| [f64::from(excerpt.labels[at]), f64::from(predicted[at])]);
        let means = [0, 1]
            .map(|side| pairs.clone().map(|pair| pair[side]).sum::<f64>() / pairs.clone().count() as f64);
        for [label, predicted] in pairs.map(|pair| [pair[0] - means[0], pair[1] - means[1]]) {
            sums = [sums[0] + label * predicted, sums[1] + label * label, sums[2] + predicted * predicted];
        }
    }
    (sums[0] / (sums[1] * sums[2]).sqrt().max(f64::MIN_POSITIVE)) as f32
}

/// Whether the labels are what the decoder published, give or take a rig's gain, delay and smoothing.
pub fn is_own_output(excerpt: &Excerpt, published: &[f32]) -> bool {
    let (outputs, lags) = (excerpt.outputs, excerpt.rows_in(0.3) + 1);
    let past = |at: usize, lag: usize| {
        let bin = excerpt.bins[at / outputs].checked_sub(lag);
        bin.and_then(|bin| published.get(bin * outputs + at % outputs))
            .copied()
            .filter(|value| value.is_finite())
    };
    let labelled = (0..excerpt.labels.len()).filter(|&at| excerpt.labels[at].is_finite());
    let decoded: Vec<usize> = labelled.clone().filter(|&at| past(at, 0).is_some()).collect();
    if 2 * decoded.len() < labelled.count() || decoded.len() < 8 * lags {
        return false;
    }
    let mut echoes = Mat::from_fn(lags, decoded.len(), |lag, at| past(decoded[at], lag).unwrap_or(0.0));
    let mut labels = Mat::from_fn(1, decoded.len(), |_, at| excerpt.labels[decoded[at]]);
    centre_rows(&mut echoes);
    centre_rows(&mut labels);
    let weights = solve_penalised(
        &echoes * echoes.transpose(),
        1e-6 * echoes.squared_norm_l2(),
        &echoes * labels.transpose(),
    );
    (weights.transpose() * echoes - &labels).squared_norm_l2() < 0.005 * labels.squared_norm_l2()
}

/// A decoder's squared error on a trial that it was not fitted on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialError {
    /// Of the trial's counts and labels. Ids do not outlast a restart or an upload.
    fingerprint: u32,
    pub error: f32,
}

fn fingerprint(recording: &Recording, excerpt: &Excerpt, trial: &Trial) -> u32 {
    let mut hash = Sha256::new();
    (trial.go..trial.end).for_each(|row| hash.update(recording.counts_at(excerpt.bins[row])));
    hash.update(bytemuck::cast_slice(
        &excerpt.labels[trial.go * excerpt.outputs..trial.end * excerpt.outputs],
    ));
    bytemuck::pod_read_unaligned(&hash.finalize()[..4])
}

fn squared_error(labels: &[f32], predicted: &[f32]) -> f32 {
    labels
        .iter()
        .zip(predicted)
        .map(|(label, value)| (label - value).powi(2))
        .filter(|error| !error.is_nan())
        .sum()
}

pub fn trial_errors(recording: &Recording, excerpt: &Excerpt, held_out: &[f32]) -> Vec<TrialError> {
    let of = |trial: &Trial| {
        let part = trial.first * excerpt.outputs..trial.end * excerpt.outputs;
        let error = squared_error(&excerpt.labels[part.clone()], &held_out[part]);
        TrialError { fingerprint: fingerprint(recording, excerpt, trial), error }
    };
    excerpt.trials.iter().map(of).collect()
}

/// The live calibration's error on each trial. On a trial that it was fitted on, that is the
/// cross-validated error, or it would always seem to beat a new one.
pub fn live_errors(
    plan: &Plan,
    live: &Calibration,
    masked: &[usize],
    recording: &Recording,
    excerpt: &Excerpt,
) -> Vec<f32> {
    let mut predictor = None;
    let of = |trial: &Trial| {
        let fingerprint = fingerprint(recording, excerpt, trial);
        if let Some(known) = live.trial_errors.iter().find(|known| known.fingerprint == fingerprint) {
            return known.error;
        }
        let predictor =
            predictor.get_or_insert_with(|| Predictor::for_bins(plan, live, masked, excerpt.bins.len()));
        let errors = excerpt.rows_for(trial, super::network::LEAD_IN_S).map(|(row, afresh)| {
            if afresh {
                predictor.reset();
            }
            let values = predictor.step(Some(recording.counts_at(excerpt.bins[row]))).values;
            excerpt
                .label_at(row)
                .filter(|_| row >= trial.first)
                .map_or(0.0, |label| squared_error(label, values))
        });
        errors.sum()
    };
    excerpt.trials.iter().map(of).collect()
}

/// The paired t statistic of how much larger the first errors are than the second.
pub fn excess_t(errors: &[TrialError], others: &[f32]) -> f32 {
    let (count, excess) =
        (errors.len() as f64, errors.iter().zip(others).map(|(ours, other)| f64::from(ours.error - other)));
    let mean = excess.clone().sum::<f64>() / count;
    (mean / (excess.map(|excess| (excess - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt()) as f32
}
