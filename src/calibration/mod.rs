//! From a few labelled trials to a decoder for today's units, with no weight update.

pub mod associations;
pub mod channels;
mod correction;
mod evidence;
pub mod excerpt;
mod fit;
mod network;
mod predictor;
pub mod profile;
mod readouts;
mod report;
mod ridge;
pub mod screen;
mod selection;
mod states;
mod wiener;

pub use evidence::r2;
pub use fit::calibrate;
pub use predictor::{Estimate, Predictor};
pub use report::*;
pub use selection::usable_trials;
use serde::{Deserialize, Serialize};

use crate::{engine::Plan, model::PLANAR};

/// Which trials to calibrate on, and how.
#[derive(Clone, Default)]
pub struct Request<'a> {
    /// Use the newest so many usable trials; all of them if absent.
    pub last_trials: Option<usize>,
    /// Use only these trials.
    pub trials: Option<Vec<u64>>,
    pub exclude: Vec<u64>,
    /// Units that the operator has masked.
    pub masked: Vec<usize>,
    /// The speed of a reach, for trials that have a direction and no behaviour.
    pub peak_speed: Option<f32>,
    /// Decode array-wide bursts as they come instead of blanking them.
    pub keep_bursts: bool,
    /// Accept a calibration that is clearly worse than the live one.
    pub force: bool,
    /// The live calibration, if it serves the recording's layout.
    pub live: Option<&'a Calibration>,
    /// What the decoder published, shaped like the recording's behaviour; NaN where it did not decode.
    pub published: Option<&'a [f32]>,
}

/// All that decoding one set of units needs besides the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub model_checksum: String,
    pub bin_us: u32,
    pub units: usize,
    pub outputs: usize,
    /// Each unit's mean count a bin in the trials.
    pub means: Vec<f32>,
    /// Each unit's standard deviation of counts in the trials.
    pub spreads: Vec<f32>,
    /// A speed that the subject reached but hardly passed in the trials.
    pub peak_speed: f32,
    pub report: Report,
    screen: screen::Screen,
    /// Absent where the model does not serve the behaviour.
    network: Option<network::Conditioned>,
    /// Directions come from the model's classifier.
    classifies: bool,
    linear: wiener::Wiener,
    /// What the network's output and the linear decoder's are multiplied by.
    mix: [f32; 2],
    correction: correction::Correction,
    /// Zero where the labels were never negative, as with EMG.
    floor: Option<f32>,
    /// Radians from the cued directions to the movements.
    pub skew: f32,
    trial_errors: Vec<evidence::TrialError>,
}

impl Calibration {
    /// Checks one that came from a file, so that a `Predictor` can be built on it.
    pub fn check(&self, plan: &Plan) -> Result<(), String> {
        let (model, kept) = (plan.model(), self.screen.kept.len());
        if self.model_checksum != model.checksum() {
            return Err("it was computed for another model".into());
        }
        model.check_bin(self.bin_us).map_err(|error| error.to_string())?;
        let sound = self.means.len() == self.units
            && self.spreads.len() == self.units
            && self.peak_speed > 0.0
            && self.screen.fits(self.units)
            && self.linear.fits(kept, self.outputs)
            && self.network.as_ref().is_none_or(|network| {
                model.apst().is_some_and(|apst| {
                    self.outputs == apst.config().profile.outputs()
                        && network.fits(apst, kept)
                        && self.correction.fits(self.outputs, apst.config().head_width)
                })
            });
        if sound { Ok(()) } else { Err("its parts do not fit together".into()) }
    }

    pub fn tells_directions(&self) -> bool {
        self.classifies || self.outputs == PLANAR
    }

    /// The Wiener filter that was fitted on the same trials, by itself.
    pub fn linear_only(&self) -> Self {
        Self { network: None, mix: [0.0, 1.0], floor: None, classifies: false, ..self.clone() }
    }

    /// The network by itself, as the papers score it.
    pub fn network_only(&self) -> Self {
        Self { mix: [1.0, 0.0], correction: Default::default(), ..self.clone() }
    }
}
