//! How good a decoded recording is.

use serde::Serialize;

use super::Decoded;
use crate::{
    calibration::r2,
    model::Standard,
    recording::{Recording, Trial},
};

/// Direction is read this long after the go cue.
const DIRECTION_S: f32 = 0.9;
/// A bin is at rest when the true speed is below this share of the peak.
const REST: f32 = 0.05;
const LONGEST_LAG_S: f32 = 0.3;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Measures {
    /// Variance-weighted.
    pub r2: f32,
    /// The share of trials whose likeliest target was the true one; NaN without directions.
    pub direction_accuracy: f32,
    /// Mean decoded speed while the subject is still, as a share of the subject's peak speed.
    pub rest_speed: f32,
    /// The shift at which the output best matches the truth. Positive is late.
    pub lag_ms: f32,
}

impl Measures {
    pub fn of(recording: &Recording, trials: &[Trial], decoded: &Decoded, directions: usize) -> Self {
        let outputs = recording.outputs;
        let scored = |bin: &usize| recording.scored.get(*bin).is_none_or(|&scored| scored);
        let labelled: Vec<(usize, &[f32])> = trials
            .iter()
            .flat_map(Trial::bins)
            .filter(scored)
            .filter_map(|bin| Some((bin, recording.label_at(bin)?)))
            .collect();
        let output_at = |bin: usize| &decoded.values[bin * outputs..][..outputs];
        let (truth, predicted): (Vec<f32>, Vec<f32>) =
            labelled.iter().flat_map(|&(bin, label)| label.iter().zip(output_at(bin))).unzip();

        let speed = |values: &[f32]| values.iter().map(|value| value * value).sum::<f32>().sqrt();
        let mut speeds: Vec<f32> = labelled.iter().map(|(_, label)| speed(label)).collect();
        speeds.sort_by(f32::total_cmp);
        let peak = speeds.get(speeds.len() * 99 / 100).copied().unwrap_or(f32::NAN);
        let resting = labelled.iter().filter(|(_, label)| speed(label) < REST * peak);

        // Without its level, or a muscle's slow rise would decide the match.
        let levels = Standard::of(&truth, outputs).means;
        let match_at = |lag: isize| {
            let shifted = |&(bin, label): &(usize, &[f32])| {
                let later =
                    bin.checked_add_signed(lag).filter(|later| recording.run_of(bin).contains(later))?;
                let terms = label.iter().zip(output_at(later)).zip(&levels);
                Some(terms.map(|((label, value), level)| (label - level) * (value - level)).sum::<f32>())
            };
            labelled.iter().filter_map(shifted).sum::<f32>()
        };
        let most = recording.bins_in(LONGEST_LAG_S) as isize + 1;
        let matches: Vec<f32> = (-most..=most).map(match_at).collect();
        let best = (1..matches.len() - 1).max_by(|&a, &b| matches[a].total_cmp(&matches[b])).unwrap_or(1);
        // The top of a parabola through the best three gives a fraction of a bin.
        let (before, at, after) = (matches[best - 1], matches[best], matches[best + 1]);
        let lag = best as f32 - most as f32
            + (0.5 * (before - after) / (before - 2.0 * at + after)).clamp(-1.0, 1.0);

        let counts = confusion(recording, trials, decoded, directions);
        let hits = (0..directions).map(|target| counts[target][target]).sum::<usize>();
        Self {
            r2: r2(&truth, &predicted, outputs),
            direction_accuracy: hits as f32 / counts.concat().iter().sum::<usize>() as f32,
            rest_speed: mean(resting.map(|&(bin, _)| speed(output_at(bin)))) / peak,
            lag_ms: lag * recording.bin_s() * 1e3,
        }
    }

    pub fn mean(all: impl Iterator<Item = Self> + Clone) -> Self {
        let of = |measure: fn(Self) -> f32| mean(all.clone().map(measure).filter(|value| !value.is_nan()));
        Self {
            r2: of(|one| one.r2),
            direction_accuracy: of(|one| one.direction_accuracy),
            rest_speed: of(|one| one.rest_speed),
            lag_ms: of(|one| one.lag_ms),
        }
    }
}

/// A trial between two targets belongs to neither. One without a direction is judged by its movement.
pub fn confusion(
    recording: &Recording,
    trials: &[Trial],
    decoded: &Decoded,
    directions: usize,
) -> Vec<Vec<usize>> {
    let mut counts = vec![vec![0; directions]; directions];
    for trial in trials {
        let read = (trial.go + recording.bins_in(DIRECTION_S)).min(recording.run_of(trial.go).end) - 1;
        let direction = trial.direction.or(recording.movement_direction(trial));
        let target = Trial { direction, ..*trial }.target(directions);
        if let Some((target, &likeliest)) = target.zip(decoded.directions.get(read)) {
            counts[target][likeliest] += 1;
        }
    }
    counts
}

fn mean(values: impl Iterator<Item = f32>) -> f32 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}
