//! A session in memory, whether it came from a file, the simulator or the daemon's history.

use std::ops::Range;

/// The most units that a frame or a recording may have.
pub const MAX_UNITS: usize = 4096;

/// Bins in time order. Gaps take no room: `run_starts` says where they were.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recording {
    pub name: String,
    pub bin_us: u32,
    pub units: usize,
    /// `[bins, units]`, saturating at 255.
    pub counts: Vec<u8>,
    /// Values of behaviour in each bin; 0 where there is no behaviour at all.
    pub outputs: usize,
    /// `[bins, outputs]`, NaN where a bin has no label.
    pub behavior: Vec<f32>,
    /// The first bin of each gap-free run, ascending from 0.
    pub run_starts: Vec<usize>,
    pub trials: Vec<Trial>,
    /// Which bins the file's authors score, as in FALCON's `eval_mask`. Empty if the file does not say.
    pub scored: Vec<bool>,
}

/// Bins `first..end`, with `first <= go <= end`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trial {
    /// What the operator calls it.
    pub id: u64,
    pub first: usize,
    pub go: usize,
    pub end: usize,
    /// Radians counter-clockwise from +x.
    pub direction: Option<f32>,
    /// Unrewarded or without a go cue: kept, but neither calibrated on nor scored.
    pub failed: bool,
}

impl Trial {
    pub fn bins(&self) -> Range<usize> {
        self.first..self.end
    }

    /// Which of some evenly spaced targets its direction is. One between two belongs to neither.
    pub fn target(&self, targets: usize) -> Option<usize> {
        let place = self.direction? / std::f32::consts::TAU * targets as f32;
        ((place - place.round()).abs() < 0.25).then(|| place.round().rem_euclid(targets as f32) as usize)
    }
}

impl Recording {
    /// The direction in which the subject moved after a trial's go cue, if the behaviour is planar.
    pub fn movement_direction(&self, trial: &Trial) -> Option<f32> {
        let steps = (trial.go..trial.end).filter_map(|bin| <[f32; 2]>::try_from(self.label_at(bin)?).ok());
        steps.reduce(|way, step| [way[0] + step[0], way[1] + step[1]]).map(|[x, y]| y.atan2(x))
    }

    pub fn bins(&self) -> usize {
        self.counts.len().checked_div(self.units).unwrap_or(0)
    }

    pub fn bin_s(&self) -> f32 {
        self.bin_us as f32 * 1e-6
    }

    /// The whole number of bins nearest to a duration.
    pub fn bins_in(&self, seconds: f32) -> usize {
        (seconds / self.bin_s()).round() as usize
    }

    pub fn counts_at(&self, bin: usize) -> &[u8] {
        &self.counts[bin * self.units..][..self.units]
    }

    /// The behaviour in a bin, if all of it is known.
    pub fn label_at(&self, bin: usize) -> Option<&[f32]> {
        let values = &self.behavior[bin * self.outputs..][..self.outputs];
        (!values.is_empty() && values.iter().all(|value| value.is_finite())).then_some(values)
    }

    /// The gap-free run that holds a bin.
    pub fn run_of(&self, bin: usize) -> Range<usize> {
        let next = self.run_starts.partition_point(|&start| start <= bin);
        self.run_starts[next - 1]..self.run_starts.get(next).copied().unwrap_or(self.bins())
    }

    /// Only the bins before this one, and the trials that end by then.
    pub fn before(&self, end: usize) -> Self {
        let mut part = self.clone();
        part.counts.truncate(end * part.units);
        part.behavior.truncate(end * part.outputs);
        part.scored.truncate(end);
        part.run_starts.retain(|&start| start < end);
        part.trials.retain(|trial| trial.end <= end);
        part
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.run_starts.iter().map(|&start| self.run_of(start))
    }
}
