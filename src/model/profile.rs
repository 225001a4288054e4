//! The shape of what calibration tells the network about each unit.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::LANES;

/// The outputs of velocity in the plane.
pub const PLANAR: usize = 2;
/// The columns of a published profile.
pub const TUNING_COLUMNS: usize = 4;
/// Numbers that describe a calibration's recording, and those that describe a planar task.
pub const RECORDING_TRAITS: usize = 7;
pub const PLANAR_TRAITS: usize = 9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub tuning: Tuning,
    /// Without it the profile is as published. With it, planar velocity is scaled as in the
    /// calibration; all other behaviour is scaled as in the source sessions.
    pub rich: Option<Rich>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Tuning {
    /// Cosine tuning to the trial's direction, for velocity in the plane.
    Directional,
    /// Associations with each output, projected on a basis fitted to the source sessions.
    Svd { outputs: usize, signed: bool },
}

/// Linear readouts of the behaviour's states, which also feed the shortcut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rich {
    /// Seconds by which activity leads the behaviour that it is related to.
    pub leads_s: Vec<f32>,
    /// The shortcut's view of the past: triangular averages that peak at each age but the last.
    pub shortcut_ages_s: Vec<f32>,
}

impl Tuning {
    /// The states of an SVD profile: one for each output, or for each of its signs.
    pub fn svd_states(self) -> usize {
        match self {
            Self::Directional => 0,
            Self::Svd { outputs, signed } => outputs << u8::from(signed),
        }
    }
}

impl Profile {
    pub fn outputs(&self) -> usize {
        match self.tuning {
            Tuning::Directional => PLANAR,
            Tuning::Svd { outputs, .. } => outputs,
        }
    }

    /// The columns that are read out, in parts that share their statistics. In the plane they are the
    /// vector and the length of the velocity at each lead, the displacement and the trial's direction.
    /// Otherwise they are each output at each lead.
    pub fn state_parts(&self) -> Vec<Range<usize>> {
        let Some(Rich { leads_s, .. }) = &self.rich else { return Vec::new() };
        match self.tuning {
            Tuning::Directional => {
                (0..leads_s.len() + 2).flat_map(|at| [3 * at..3 * at + 2, 3 * at + 2..3 * at + 3]).collect()
            }
            Tuning::Svd { outputs, .. } => (0..leads_s.len() * outputs).map(|at| at..at + 1).collect(),
        }
    }

    /// Weightings of the units: two estimators for each state column, and the plain mean.
    pub fn readouts(&self) -> usize {
        self.state_parts().last().map_or(0, |last| 2 * last.end + 1)
    }

    /// Columns that are the same for all units: the readouts' reliabilities, and the traits.
    pub fn context(&self) -> usize {
        let task = if self.tuning == Tuning::Directional { PLANAR_TRAITS } else { self.outputs() };
        self.rich.as_ref().map_or(0, |_| 2 * self.state_parts().len() + RECORDING_TRAITS + task)
    }

    /// The tuning, then the readouts' columns, then the context.
    pub fn columns(&self) -> usize {
        TUNING_COLUMNS + self.readouts() + self.context()
    }

    /// The readouts, then one channel that is 1 in every bin since the reset, padded to whole vectors.
    pub fn shortcut_channels(&self) -> usize {
        (self.readouts() + 1).next_multiple_of(LANES)
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        let sound =
            |seconds: &[f32]| (2..=16).contains(&seconds.len()) && seconds.iter().all(|s| s.abs() <= 4.0);
        let rising = |ages: &[f32]| ages[0] == 0.0 && ages.is_sorted_by(|a, b| a < b);
        if !(1..=256).contains(&self.outputs()) {
            Err("there must be 1 to 256 outputs")
        } else if self.rich.as_ref().is_none_or(|rich| {
            sound(&rich.leads_s) && sound(&rich.shortcut_ages_s) && rising(&rich.shortcut_ages_s)
        }) {
            Ok(())
        } else {
            Err("leads and ages must be 2 to 16 times within 4 s, and ages must rise from 0")
        }
    }

    /// `[average, age in bins]`: the weights of the shortcut's averages. Empty without a shortcut.
    pub fn shortcut_averages(&self, bin_s: f32) -> Vec<Vec<f32>> {
        let Some(Rich { shortcut_ages_s: ages, .. }) = &self.rich else { return Vec::new() };
        let span = (ages[ages.len() - 1] / bin_s).ceil() as usize;
        let triangle = |peak: usize| {
            let rise = if peak == 0 { bin_s } else { ages[peak] - ages[peak - 1] };
            let fall = ages[peak + 1] - ages[peak];
            let height = |bin: usize| {
                let past_peak = bin as f32 * bin_s - ages[peak];
                (1.0 - (past_peak / fall.max(bin_s)).max(-past_peak / rise.max(bin_s))).max(0.0)
            };
            let total = (0..span).map(height).sum::<f32>().max(f32::EPSILON);
            (0..span).map(|bin| height(bin) / total).collect()
        };
        (0..ages.len() - 1).map(triangle).collect()
    }
}
