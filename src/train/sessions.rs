//! The sessions that draws come from: the user's, varied, and fresh simulated ones.

use std::borrow::Cow;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use rayon::prelude::*;

use super::Recipe;
use crate::{
    recording::{Recording, Trial},
    simulate::{FIRST_TRAINING_SEED, Setup, Simulation},
};

/// Sessions in a pool. Simulating one costs about as much as three draws.
pub const POOL: usize = 24;
const SIMULATED_TRIALS: usize = 52;

pub fn seeds(rng: &mut StdRng) -> Vec<u64> {
    (0..POOL).map(|_| rng.random_range(FIRST_TRAINING_SEED..=u64::MAX)).collect()
}

/// `bin_us` is the range of widths that the model will serve.
pub fn pool<'a>(
    sources: &'a [Recording],
    recipe: &Recipe,
    bin_us: [u32; 2],
    seeds: Vec<u64>,
) -> Vec<Cow<'a, Recording>> {
    let simulated = (recipe.simulated * POOL as f64).round() as usize;

    let session = |(at, seed): (usize, u64)| {
        let rng = &mut StdRng::seed_from_u64(!seed);
        match sources.choose(rng).filter(|_| at >= simulated) {
            Some(source) if recipe.vary => varied(source, recipe.rescaled, bin_us, rng),
            Some(source) => Cow::Borrowed(source),
            None => {
                let setup =
                    Setup { seed, bin_us: (bin_us[0] == bin_us[1]).then_some(bin_us[0]), ..Setup::default() };
                let recording = Simulation::new(setup).record(SIMULATED_TRIALS);
                Cow::Owned(if rng.random_bool(0.12) {
                    trials_only(&recording, rng.random())
                } else {
                    recording
                })
            }
        }
    };
    seeds.into_par_iter().enumerate().map(session).collect()
}

/// A recording played faster or slower, with other gains, or with its gaps closed. A reset at each go cue is a clock
/// that no live rig gives, so the network must also learn to do without it.
fn varied<'a>(
    source: &'a Recording,
    rescaled: f32,
    [least, most]: [u32; 2],
    rng: &mut StdRng,
) -> Cow<'a, Recording> {
    let mut recording = Cow::Borrowed(source);
    if least < most && rng.random_bool(0.35) {
        recording.to_mut().bin_us =
            ((source.bin_us as f32 * rng.random_range(0.5..1.4)) as u32).clamp(least, most);
    }
    if rescaled > 0.0 {
        let gains: Vec<f32> =
            (0..source.outputs).map(|_| rng.random_range(-rescaled..rescaled).exp()).collect();
        recording
            .to_mut()
            .behavior
            .iter_mut()
            .zip(gains.iter().cycle())
            .for_each(|(value, gain)| *value *= gain);
    }
    if source.run_starts.len() > 1 && rng.random_bool(0.3) {
        recording.to_mut().run_starts = vec![0];
    }
    recording
}

/// What a rig that streams only during trials would have sent.
fn trials_only(source: &Recording, from_go: bool) -> Recording {
    let mut cut = Recording {
        bin_us: source.bin_us,
        units: source.units,
        outputs: source.outputs,
        ..Default::default()
    };
    for trial in &source.trials {
        let (from, first) = (if from_go { trial.go } else { trial.first }, cut.bins());
        cut.counts.extend(&source.counts[from * source.units..trial.end * source.units]);
        cut.behavior.extend(&source.behavior[from * source.outputs..trial.end * source.outputs]);
        cut.run_starts.push(first);
        cut.trials.push(Trial { first, go: first + trial.go - from, end: cut.bins(), ..*trial });
    }
    cut
}
