//! One training example: a fresh calibration, and windows from other trials to decode with it.

use std::f32::consts::TAU;

use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, index::sample},
};

use super::Recipe;
use crate::{
    calibration::{excerpt::Excerpt, profile::condition, screen::Survey, usable_trials},
    model::{BLANK, Conditioning, Description, Windows},
    recording::{Recording, Trial},
};

/// A tracking glitch should not decide a step.
const LARGEST_TARGET: f32 = 8.0;
/// Movement between trials matters, but less than what the task asks for.
const WEIGHT_OUTSIDE_TRIALS: f32 = 0.5;

/// How one bin counts in the loss.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// 0 where the bin has no label.
    pub weight: f32,
    /// The trial's direction, once the subject has had time to react.
    pub direction: Option<f32>,
    /// 0 where it is unknown whether a direction is due.
    pub direction_weight: f32,
}

pub struct Draw {
    pub conditioning: Conditioning,
    pub windows: Windows,
    /// `[windows, bins]`
    pub targets: Vec<Target>,
    /// `[windows, bins, outputs]`: what the network should put out.
    pub values: Vec<f32>,
}

/// A reflection, then a rotation.
#[derive(Clone, Copy)]
struct Turn {
    flip: f32,
    angle: f32,
}

impl Turn {
    /// Behaviour that is not planar stays as it is.
    fn apply(self, values: &mut [f32]) {
        if let [x, y] = values {
            let ((sin, cos), flipped) = (self.angle.sin_cos(), self.flip * *y);
            (*x, *y) = (cos * *x - sin * flipped, sin * *x + cos * flipped);
        }
    }

    fn direction(self, direction: f32) -> f32 {
        self.flip * direction + self.angle
    }
}

impl Draw {
    /// `None` if the units or trials that came up cannot be calibrated on.
    pub fn new(
        session: &Recording,
        description: &Description,
        recipe: &Recipe,
        rng: &mut StdRng,
    ) -> Option<Self> {
        let usable = usable_trials(session);
        let count = ((rng.random_range(3.5f32.ln()..56f32.ln())).exp().round() as usize)
            .min(36)
            .min(usable.len() * 3 / 4);
        let chosen =
            usable[rng.random_range(0..=usable.len() - count)..].get(..count).filter(|_| count >= 3)?;
        let dropped = session.units
            - (session.units as f32 * rng.random_range(recipe.unit_share.clone())).ceil() as usize;
        let screen =
            Survey::new(session, chosen, &sample(rng, session.units, dropped).into_vec(), false).screen;
        let units = Some(screen.kept.len()).filter(|&units| units > 0)?;

        let turn = match rng.random_bool(recipe.turned) {
            true => Turn { flip: if rng.random() { -1.0 } else { 1.0 }, angle: rng.random_range(0.0..TAU) },
            false => Turn { flip: 1.0, angle: 0.0 },
        };
        let mut excerpt = Excerpt::new(session, chosen, &screen, 0.3, None);
        excerpt.labels.chunks_exact_mut(session.outputs).for_each(|label| turn.apply(label));
        excerpt
            .trials
            .iter_mut()
            .for_each(|trial| trial.direction = trial.direction.map(|angle| turn.direction(angle)));
        if rng.random_bool(recipe.mislevelled) {
            let normal = |rng: &mut StdRng| rng.sample::<f32, _>(rand_distr::StandardNormal);
            let shared = normal(rng);
            let level = |spread: &f32| ((0.3 * normal(rng)).exp(), 0.3 * (shared + normal(rng)) * spread);
            let levels: Vec<(f32, f32)> = description.behavior.spreads.iter().map(level).collect();
            excerpt
                .labels
                .iter_mut()
                .zip(levels.iter().cycle())
                .for_each(|(label, (gain, shift))| *label = gain * *label + shift);
        }
        let (conditioning, scale) = condition(&excerpt, &excerpt.trials, description);

        let (bins, history) = (recipe.window_bins, description.config.history(session.bin_s()));
        let taken = chosen[0].first..chosen[count - 1].end;
        let (mut counts, mut targets, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..recipe.windows {
            let mut starts = std::iter::repeat_with(|| window_start(session, &usable, bins, rng)).take(50);
            let start = starts.find(|&start| start + bins <= taken.start || start >= taken.end)?;
            let run = session.run_of(start);
            let earlier = if rng.random_bool(0.08) { 0 } else { history.min(start - run.start) };
            let lost = if rng.random_bool(0.1) { 0.05 } else { 0.0 };
            let mut window = vec![BLANK; (earlier + bins) * units];
            for (bin, screened) in (start - earlier..run.end).zip(window.chunks_exact_mut(units)) {
                if !rng.random_bool(lost) {
                    screen.apply(session.counts_at(bin), screened);
                }
            }
            counts.push(window);
            targets.extend((start..start + bins).map(|bin| {
                let Some(label) = (bin < run.end).then(|| session.label_at(bin)).flatten() else {
                    values.resize(values.len() + session.outputs, 0.0);
                    return Target::default();
                };
                let mut label = label.to_vec();
                turn.apply(&mut label);
                values.extend(
                    scale.apply(&label).iter().map(|value| value.clamp(-LARGEST_TARGET, LARGEST_TARGET)),
                );
                let trial = session.trials.iter().find(|trial| trial.bins().contains(&bin));
                let due = trial.filter(|trial| bin >= trial.go + session.bins_in(0.1));
                Target {
                    weight: if trial.is_some_and(|trial| !trial.failed) {
                        1.0
                    } else {
                        WEIGHT_OUTSIDE_TRIALS
                    },
                    direction: due
                        .and_then(|trial| trial.direction)
                        .map(|angle| turn.direction(angle + excerpt.skew)),
                    direction_weight: match due {
                        Some(trial) => f32::from(!trial.failed && trial.direction.is_some()),
                        None => WEIGHT_OUTSIDE_TRIALS,
                    },
                }
            }));
        }
        let pooled = sample(rng, units, units.min(recipe.pooled_units)).into_vec();
        Some(Self {
            conditioning,
            windows: Windows { bin_s: session.bin_s(), bins, counts, pooled },
            targets,
            values,
        })
    }
}

/// Mostly around a trial's movement, sometimes anywhere, and within one run where that is long enough.
fn window_start(session: &Recording, trials: &[Trial], bins: usize, rng: &mut StdRng) -> usize {
    let middle = match trials.choose(rng) {
        Some(trial) if rng.random_bool(0.8) => rng.random_range(trial.go..trial.end),
        _ => rng.random_range(0..session.bins()),
    };
    let run = session.run_of(middle);
    middle.saturating_sub(bins * 2 / 3).min(run.end.saturating_sub(bins)).max(run.start)
}
