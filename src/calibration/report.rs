//! What a calibration tells the operator, and why one is refused.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The evidence for a calibration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// R² of the mixed decoder on trials held out of its fit.
    pub cross_validated_r2: f32,
    /// The same for the linear decoder alone.
    pub linear_r2: f32,
    /// The same for the network alone; absent where the model does not serve this behaviour.
    pub network_r2: Option<f32>,
    /// R² of the live calibration on the same trials; absent where none fits them.
    pub live_r2: Option<f32>,
    /// The linear decoder's share of the output, from 0 to 1.
    pub linear_weight: f32,
    /// The share of the trials that a classifier gets right; absent for other models.
    pub direction_accuracy: Option<f32>,
    pub labels: LabelSource,
    pub trials_used: Vec<u64>,
    pub trials_dropped: Vec<DroppedTrial>,
    pub directions: Vec<DirectionCount>,
    pub masked_units: Vec<MaskedUnit>,
    /// One for each unit, in the frames' order.
    pub profiles: Vec<UnitProfile>,
    /// Bins of the used trials that were blanked as array-wide artefacts.
    pub artefact_bins: usize,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LabelSource {
    Behavior,
    /// A reach of the configured peak speed towards each trial's direction.
    Directions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DroppedTrial {
    pub id: u64,
    pub reason: String,
}

/// The used trials nearest to one of eight evenly spaced directions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DirectionCount {
    pub degrees: u16,
    pub trials: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MaskedUnit {
    pub unit: usize,
    pub reason: MaskReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaskReason {
    Silent,
    Noisy,
    Operator,
}

/// A unit's cosine tuning from 0.1 s to 0.6 s after the go cue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UnitProfile {
    pub baseline_hz: f32,
    pub modulation_hz: f32,
    pub preferred_direction_rad: f32,
}

/// Why no calibration came of the trials. The live one is untouched.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("too few usable trials: {usable}, and at least 3 are needed{dropped}")]
    TooFewTrials { usable: usize, dropped: String },
    #[error("the trials' directions lie along one line; add trials in other directions")]
    OneDirection,
    #[error("trial {0} is not in the history")]
    UnknownTrial(u64),
    #[error("the trials have no behaviour; send Behavior, or set peak_speed to use directions alone")]
    NoLabels,
    #[error("the behaviour does not vary during the trials")]
    ConstantLabels,
    #[error("the behaviour has values beyond {limit:e}; exclude those trials")]
    HugeLabels { limit: f32 },
    #[error("every unit is silent, noisy or masked; is the array plugged in?")]
    NoUnits,
    #[error("no better than chance (cross-validated R² {r2:.2}); check the labels and the array")]
    NoBetterThanChance { r2: f32 },
    #[error(
        "clearly worse than the live calibration (R² {r2:.2} against {live_r2:.2}); force it to use it anyway"
    )]
    WorseThanLive { r2: f32, live_r2: f32 },
    #[error("the labels are the decoder's own output; send what the subject did or meant")]
    OwnOutput,
    #[error("the frames have {units} units, and the model was trained on {channels} channels")]
    OtherChannels { units: usize, channels: usize },
    #[error("{missing} of the model's {channels} channels are absent or masked, which is more than 5 %")]
    MissingChannels { missing: usize, channels: usize },
    #[error(
        "the classifier is no better than chance on these trials ({percent:.0} % right); check the labels, or adapt the model"
    )]
    ClassifierAtChance { percent: f32 },
    #[error("{bins} bins of {units} units pass the limit of {limit} counts; use fewer trials")]
    TooLarge { bins: usize, units: usize, limit: usize },
}

impl Refusal {
    /// A stable name for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::TooFewTrials { .. } => "too_few_trials",
            Self::OneDirection => "one_direction",
            Self::UnknownTrial(_) => "unknown_trial",
            Self::NoLabels => "no_labels",
            Self::ConstantLabels => "constant_labels",
            Self::HugeLabels { .. } => "huge_labels",
            Self::NoUnits => "no_units",
            Self::OtherChannels { .. } => "other_channels",
            Self::MissingChannels { .. } => "missing_channels",
            Self::NoBetterThanChance { .. } | Self::ClassifierAtChance { .. } => "no_better_than_chance",
            Self::WorseThanLive { .. } => "worse_than_live",
            Self::OwnOutput => "own_output",
            Self::TooLarge { .. } => "too_large",
        }
    }
}
