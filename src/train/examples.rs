//! The classifier's training examples: one standardised window for each trial.

use std::f32::consts::TAU;

use faer::{Mat, MatRef};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use rand_distr::StandardNormal;

use super::TrainError;
use crate::{
    calibration::{
        channels::{Channels, check_missing},
        screen::Survey,
    },
    model::classifier::ClassifierConfig,
    recording::{Recording, Trial},
};

/// Windows are shifted by up to this long, since reaction times vary.
const JITTER_S: f32 = 0.1;
/// The chance that a channel is blanked in an example, and the spreads of its offset and its gain.
/// Together they imitate another day.
const DROPOUT: f64 = 0.15;
const OFFSET: f32 = 0.2;
const GAIN: f32 = 0.3;
/// The chance that half an example's channels come from another trial to the same target, which makes
/// many examples of a few.
const RECOMBINED: f64 = 0.7;
const SIMILAR_CHANNELS: usize = 8;

#[derive(Default)]
pub struct Examples {
    /// Each `[bins + 2 × margin, channels]`, with its target where that is known.
    pub windows: Vec<(Vec<f32>, Option<usize>)>,
}

impl Examples {
    /// Adds a session's trials, standardised on themselves. With `labelled`, trials between two
    /// targets are left out, and those without a direction take the nearest to their movement.
    pub fn add(
        &mut self,
        config: &ClassifierConfig,
        similar: &[Vec<usize>],
        recording: &Recording,
        trials: &[Trial],
        labelled: bool,
    ) -> Result<(), TrainError> {
        check_missing(config, recording.units, &[])
            .map_err(|refusal| TrainError::Channels { name: recording.name.clone(), refusal })?;
        let nearest = |angle: f32| {
            (angle / TAU * config.directions as f32).round().rem_euclid(config.directions as f32) as usize
        };
        let target = |trial: &Trial| match trial.direction {
            Some(_) => trial.target(config.directions),
            None => recording.movement_direction(trial).map(nearest),
        };
        let trials: Vec<Trial> =
            trials.iter().filter(|trial| !labelled || target(trial).is_some()).copied().collect();
        if trials.is_empty() {
            return Err(TrainError::NoDirections);
        }
        let survey = Survey::new(recording, &trials, &[], false);
        if survey.screen.kept.is_empty() {
            return Err(TrainError::NothingToDraw);
        }
        let (channels, margin) = (Channels::new(similar, &survey), recording.bins_in(JITTER_S));
        let example = |trial: &Trial| {
            (
                channels.window(recording, &survey, trial, config.window, margin),
                target(trial).filter(|_| labelled),
            )
        };
        self.windows.extend(trials.iter().map(example));
        Ok(())
    }

    /// For each channel, the others in order of their correlation with it.
    pub fn similar_channels(&self, channels: usize) -> Vec<Vec<usize>> {
        let mut products = Mat::<f32>::zeros(channels, channels);
        for (window, _) in &self.windows {
            let window = MatRef::from_column_major_slice(window, channels, window.len() / channels);
            products += window * window.transpose();
        }
        let ranked = |channel: usize| {
            let likeness =
                |other: usize| products[(channel, other)] / products[(other, other)].sqrt().max(1e-6);
            let mut others: Vec<usize> = (0..channels).filter(|&other| other != channel).collect();
            others.sort_by(|&a, &b| likeness(b).total_cmp(&likeness(a)));
            others.into_iter().take(SIMILAR_CHANNELS).collect()
        };
        (0..channels).map(ranked).collect()
    }

    /// Weights inverse to each direction's frequency, which average 1 over the examples.
    pub fn class_weights(&self, directions: usize) -> Vec<f32> {
        let counts: Vec<usize> = (0..directions)
            .map(|at| self.windows.iter().filter(|(_, target)| *target == Some(at)).count())
            .collect();
        let (total, present) =
            (counts.iter().sum::<usize>(), counts.iter().filter(|&&count| count > 0).count());
        counts.iter().map(|&count| total as f32 / (present * count).max(1) as f32).collect()
    }

    /// Random examples, shifted and disturbed, as `[count, bins, channels]`, with their targets.
    pub fn batch(
        &self,
        config: &ClassifierConfig,
        count: usize,
        rng: &mut StdRng,
    ) -> (Vec<f32>, Vec<Option<usize>>) {
        let (size, mut inputs, mut targets) = (config.window * config.channels, Vec::new(), Vec::new());
        for _ in 0..count {
            let (window, target) = self.windows.choose(rng).expect("a session has trials");
            let first = rng.random_range(0..=(window.len() - size) / config.channels) * config.channels;
            let mut window = window[first..][..size].to_vec();
            if target.is_some() && rng.random_bool(RECOMBINED) {
                let alike: Vec<_> = self.windows.iter().filter(|(_, other)| other == target).collect();
                let other = &alike.choose(rng).expect("it is like itself").0[first..];
                for channel in (0..config.channels).filter(|_| rng.random()) {
                    (channel..size).step_by(config.channels).for_each(|at| window[at] = other[at]);
                }
            }
            let mut disturbance = || {
                let [offset, gain]: [f32; 2] = [rng.sample(StandardNormal), rng.sample(StandardNormal)];
                if rng.random_bool(DROPOUT) {
                    [0.0; 2]
                } else {
                    [OFFSET * offset, (1.0 + GAIN * gain) / (1.0 - DROPOUT as f32)]
                }
            };
            let disturbances: Vec<[f32; 2]> = (0..config.channels).map(|_| disturbance()).collect();
            inputs.extend(
                window
                    .iter()
                    .zip(disturbances.iter().cycle())
                    .map(|(value, [offset, gain])| offset + gain * value),
            );
            targets.push(*target);
        }
        (inputs, targets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_directions_weigh_more() {
        let windows = [0, 0, 0, 2].map(|target| (Vec::new(), Some(target))).into();
        assert_eq!(
            Examples { windows }.class_weights(3)[..].iter().step_by(2).collect::<Vec<_>>(),
            [&(2.0 / 3.0), &2.0]
        );
    }
}
