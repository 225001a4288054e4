//! Which trials a calibration uses, and why it drops the others.

use std::f32::consts::TAU;

use super::{DirectionCount, DroppedTrial, LabelSource, Refusal, Request};
use crate::recording::{Recording, Trial};

const FEWEST_TRIALS: usize = 3;
/// Bins times units. It bounds a calibration's time and memory.
const MOST_COUNTS: usize = 16_000_000;

pub struct Selection {
    /// In time order.
    pub trials: Vec<Trial>,
    pub dropped: Vec<DroppedTrial>,
    pub labels: LabelSource,
}

impl Selection {
    pub fn new(recording: &Recording, request: &Request) -> Result<Self, Refusal> {
        let chosen = request.trials.as_deref();
        if let Some(&id) =
            chosen.unwrap_or_default().iter().find(|&&id| recording.trials.iter().all(|trial| trial.id != id))
        {
            return Err(Refusal::UnknownTrial(id));
        }
        let mut candidates = recording.trials.clone();
        candidates.retain(|trial| chosen.is_none_or(|ids| ids.contains(&trial.id)));

        // The newest trials decide, so that behaviour from earlier in the day does not hide them.
        let mut newest = candidates
            .iter()
            .rev()
            .filter(|trial| !trial.failed)
            .take(request.last_trials.unwrap_or(usize::MAX));
        let labels = if newest.clone().next().is_none() || newest.any(|trial| is_labelled(recording, trial)) {
            LabelSource::Behavior
        } else if request.peak_speed.is_some_and(|speed| speed.is_normal() && speed > 0.0) {
            LabelSource::Directions
        } else {
            return Err(Refusal::NoLabels);
        };

        let (trials, dropped) = sift(recording, &candidates, request, labels);
        if trials.len() < FEWEST_TRIALS {
            let causes =
                dropped.iter().take(5).map(|trial| format!("; trial {}: {}", trial.id, trial.reason));
            return Err(Refusal::TooFewTrials { usable: trials.len(), dropped: causes.collect() });
        }
        let bins = trials.iter().map(|trial| trial.bins().len()).sum::<usize>();
        if bins * recording.units.max(64) > MOST_COUNTS {
            return Err(Refusal::TooLarge { bins, units: recording.units, limit: MOST_COUNTS });
        }
        Ok(Self { trials, dropped, labels })
    }
}

/// The newest usable trials and those dropped among them, both in time order.
fn sift(
    recording: &Recording,
    candidates: &[Trial],
    request: &Request,
    labels: LabelSource,
) -> (Vec<Trial>, Vec<DroppedTrial>) {
    let mut candidates = candidates.to_vec();
    candidates.sort_by_key(|trial| (trial.first, trial.end));
    let (mut trials, mut dropped) = (Vec::<Trial>::new(), Vec::new());
    for trial in candidates.iter().rev() {
        if Some(trials.len()) == request.last_trials {
            break;
        }
        let reason = match labels {
            _ if request.exclude.contains(&trial.id) => "excluded by the operator",
            _ if trial.failed => "failed",
            _ if trial.end < trial.go + recording.bins_in(0.2).max(2) => "it ends within 0.2 s of its go cue",
            _ if trials.last().is_some_and(|next| next.go <= trial.go) => "it repeats another trial",
            LabelSource::Behavior if !is_labelled(recording, trial) => "most of its bins have no behaviour",
            LabelSource::Directions if trial.direction.is_none() => "it has no direction",
            _ => {
                trials.push(*trial);
                continue;
            }
        };
        dropped.push(DroppedTrial { id: trial.id, reason: reason.into() });
    }
    trials.reverse();
    dropped.reverse();

    (trials, dropped)
}

/// The trials that training and scoring count, in time order. They need a direction, unless the task has none.
pub fn usable_trials(recording: &Recording) -> Vec<Trial> {
    let labels = if recording.outputs == 0 { LabelSource::Directions } else { LabelSource::Behavior };
    let (mut trials, _) = sift(recording, &recording.trials, &Request::default(), labels);
    if trials.iter().any(|trial| trial.direction.is_some()) {
        trials.retain(|trial| trial.direction.is_some());
    }
    trials
}

fn is_labelled(recording: &Recording, trial: &Trial) -> bool {
    2 * trial.bins().filter(|&bin| recording.label_at(bin).is_some()).count() > trial.bins().len()
}

/// Whether some direction lies more than a few degrees off the line of the others.
pub fn span_the_plane(directions: &[f32]) -> bool {
    directions.iter().any(|direction| (direction - directions[0]).sin().abs() > 0.15)
}

pub fn count_directions(directions: &[f32]) -> Vec<DirectionCount> {
    let nearest = |direction: &f32| (direction / TAU * 8.0).round().rem_euclid(8.0) as u16;
    let count = |target| directions.iter().filter(|direction| nearest(direction) == target).count();
    (0..8).map(|target| DirectionCount { degrees: 45 * target, trials: count(target) }).collect()
}

pub fn leave_half_untried(counts: &[DirectionCount]) -> bool {
    (0..counts.len()).any(|first| (first..first + 3).all(|at| counts[at % counts.len()].trials == 0))
}
