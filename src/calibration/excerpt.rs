//! A calibration's trials, cut out of the recording and screened.

use std::ops::Range;

use faer::{Mat, c32};

use super::screen::Screen;
use crate::{
    model::{BLANK, PLANAR, count_value},
    recording::{Recording, Trial},
};

/// Folds of every cross-validation. Trials go to them in turn.
pub const FOLDS: usize = 4;
/// The reach assumed where a trial has only a direction: minimum jerk, over these seconds after the go cue.
const ASSUMED_REACH_S: Range<f32> = 0.05..0.85;

/// Radians. A smaller turn may be chance, and moves no trial to another target.
const LEAST_SKEW: f32 = 0.3;

/// Rows are the trials' bins, each trial after a lead-in that lets filters settle.
#[derive(Clone)]
pub struct Excerpt {
    pub bin_s: f32,
    /// The kept units only.
    pub units: usize,
    pub outputs: usize,
    counts: Vec<u8>,
    /// NaN outside the trials.
    pub labels: Vec<f32>,
    /// Each row's bin in the recording.
    pub bins: Vec<usize>,
    /// Whether each row begins a run of the recording.
    pub run_starts: Vec<bool>,
    /// In rows. A trial that came without a direction has that of its movement, if that is planar.
    pub trials: Vec<Trial>,
    /// The angle from the cued directions to the movements, where those are consistently turned, as
    /// under a visuomotor rotation. It has been added to the trials' directions.
    pub skew: f32,
}

impl Excerpt {
    /// The trials are in time order. With a `peak_speed`, labels come from their directions.
    pub fn new(
        recording: &Recording,
        trials: &[Trial],
        screen: &Screen,
        lead_in_s: f32,
        peak_speed: Option<f32>,
    ) -> Self {
        let (units, outputs) = (screen.kept.len(), peak_speed.map_or(recording.outputs, |_| PLANAR));
        let mut bins: Vec<usize> = Vec::new();
        let mut in_rows = Vec::new();
        for trial in trials {
            let from = trial
                .first
                .saturating_sub(recording.bins_in(lead_in_s))
                .max(recording.run_of(trial.first).start);
            bins.extend(bins.last().map_or(from, |last| from.max(last + 1))..trial.end);
            let [first, go, end] =
                [trial.first, trial.go, trial.end].map(|bin| bins.partition_point(|&other| other < bin));
            // Where trials overlap, the shared bins belong to the earlier one, or folds would leak.
            let first = in_rows.last().map_or(first, |before: &Trial| first.max(before.end.min(go)));
            in_rows.push(Trial { first, go, end, ..*trial });
        }
        let mut counts = vec![0; bins.len() * units];
        for (&bin, screened) in bins.iter().zip(counts.chunks_exact_mut(units)) {
            screen.apply(recording.counts_at(bin), screened);
        }

        let mut labels = vec![f32::NAN; bins.len() * outputs];
        for trial in &in_rows {
            for row in trial.bins() {
                let label = &mut labels[row * outputs..][..outputs];
                if let Some((peak, direction)) = peak_speed.zip(trial.direction) {
                    let speed =
                        peak * assumed_speed((row as f32 + 0.5 - trial.go as f32) * recording.bin_s());
                    label.copy_from_slice(&[speed * direction.cos(), speed * direction.sin()]);
                } else if let Some(values) = recording.label_at(bins[row]) {
                    label.copy_from_slice(values);
                }
            }
        }
        let run_starts = bins.iter().map(|bin| recording.run_starts.binary_search(bin).is_ok()).collect();
        let bin_s = recording.bin_s();
        let mut excerpt =
            Self { bin_s, units, outputs, counts, labels, bins, run_starts, trials: in_rows, skew: 0.0 };
        if peak_speed.is_none() {
            excerpt
                .align_directions(trials.iter().map(|trial| recording.movement_direction(trial)).collect());
        }
        excerpt
    }

    /// Puts the trials' directions in the frame of the movement, and fills in those that are missing.
    fn align_directions(&mut self, moved: Vec<Option<f32>>) {
        let offsets = self
            .trials
            .iter()
            .zip(&moved)
            .filter_map(|(trial, moved)| Some(c32::cis((*moved)? - trial.direction?)));
        let mean = offsets.clone().sum::<c32>() / offsets.count() as f32;
        if mean.norm() > 0.9 && mean.arg().abs() > LEAST_SKEW {
            self.skew = mean.arg();
        }
        for (trial, moved) in self.trials.iter_mut().zip(moved) {
            trial.direction = trial.direction.map(|direction| direction + self.skew).or(moved);
        }
    }

    pub fn rows_in(&self, seconds: f32) -> usize {
        (seconds / self.bin_s).round() as usize
    }

    pub fn counts_at(&self, row: usize) -> &[u8] {
        &self.counts[row * self.units..][..self.units]
    }

    pub fn label_at(&self, row: usize) -> Option<&[f32]> {
        Some(&self.labels[row * self.outputs..][..self.outputs]).filter(|label| label[0].is_finite())
    }

    /// Whether a decoder's state must start afresh at a row.
    fn follows_a_gap(&self, row: usize) -> bool {
        row == 0 || self.run_starts[row] || self.bins[row - 1] + 1 != self.bins[row]
    }

    /// The rows that decoding one trial takes, each with whether the state starts afresh there.
    pub fn rows_for(&self, trial: &Trial, lead_in_s: f32) -> impl Iterator<Item = (usize, bool)> {
        let earliest = trial.first.saturating_sub(self.rows_in(lead_in_s));
        let from = (earliest..=trial.first).rev().find(|&row| self.follows_a_gap(row)).unwrap_or(earliest);
        (from..trial.end).map(move |row| (row, row == from || self.follows_a_gap(row)))
    }

    pub fn labelled_rows(&self, trial: &Trial) -> impl Iterator<Item = usize> + Clone {
        trial.bins().filter(|&row| self.label_at(row).is_some())
    }

    /// The labelled rows of some trials, fold by fold, and where each fold lies among them.
    pub fn rows_by_fold(&self, trials: &[Trial]) -> (Vec<usize>, Vec<Range<usize>>) {
        let mut rows = Vec::new();
        let folds = (0..FOLDS.min(trials.len())).map(|fold| {
            let start = rows.len();
            rows.extend(trials[fold..].iter().step_by(FOLDS).flat_map(|trial| self.labelled_rows(trial)));
            start..rows.len()
        });
        let folds = folds.collect();
        (rows, folds)
    }

    /// Each unit's mean and standard deviation over some rows; blanked bins do not count.
    pub fn moments(&self, rows: &[usize]) -> (Vec<f32>, Vec<f32>) {
        let (mut sums, mut squares, mut seen) = (vec![0.0f32; self.units], vec![0.0f32; self.units], 0.0f32);
        for counts in rows.iter().map(|&row| self.counts_at(row)).filter(|counts| counts[0] != BLANK) {
            seen += 1.0;
            for ((sum, square), &count) in sums.iter_mut().zip(&mut squares).zip(counts) {
                *sum += f32::from(count);
                *square += f32::from(count) * f32::from(count);
            }
        }
        let means: Vec<f32> = sums.iter().map(|sum| sum / seen.max(1.0)).collect();
        let spread = |(square, mean): (&f32, &f32)| (square / seen.max(1.0) - mean * mean).max(0.0).sqrt();
        let spreads = squares.iter().zip(&means).map(spread).collect();
        (means, spreads)
    }

    /// `[filters × units, rows]`: centred counts through causal exponential filters.
    pub fn smoothed(&self, rows: &[usize], means: &[f32], time_constants_s: &[f32]) -> Mat<f32> {
        let mut places = vec![Vec::new(); self.bins.len()];
        rows.iter().enumerate().for_each(|(place, &row)| places[row].push(place));
        let mut state = vec![0.0; time_constants_s.len() * self.units];
        let mut features = Mat::zeros(state.len(), rows.len());
        for (row, places) in places.iter().enumerate() {
            if self.follows_a_gap(row) {
                state.fill(0.0);
            }
            for (state, &time_constant) in state.chunks_exact_mut(self.units).zip(time_constants_s) {
                let keep = retention(self.bin_s, time_constant);
                for ((state, &count), &mean) in state.iter_mut().zip(self.counts_at(row)).zip(means) {
                    *state = keep * *state + (1.0 - keep) * (count_value(count, mean) - mean);
                }
            }
            places.iter().for_each(|&place| features.col_as_slice_mut(place).copy_from_slice(&state));
        }
        features
    }
}

/// The share of an exponential filter's state that outlasts one bin.
pub fn retention(bin_s: f32, time_constant_s: f32) -> f32 {
    (-bin_s / time_constant_s).exp()
}

/// As a share of the peak.
fn assumed_speed(since_go_s: f32) -> f32 {
    let phase = ((since_go_s - ASSUMED_REACH_S.start) / (ASSUMED_REACH_S.end - ASSUMED_REACH_S.start))
        .clamp(0.0, 1.0);
    16.0 * (phase * (1.0 - phase)).powi(2)
}
