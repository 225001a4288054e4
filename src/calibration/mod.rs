//! From a few labelled trials to a decoder for today's units, with no weight update.

mod report;

pub use report::*;
use serde::{Deserialize, Serialize};

use crate::{engine::Plan, recording::Recording};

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
}

impl Calibration {
    /// Checks one that came from a file, so that a `Predictor` can be built on it.
    pub fn check(&self, _plan: &Plan) -> Result<(), String> {
        todo!()
    }
}

/// Fits the network's conditioning and a linear decoder, and cross-validates both.
pub fn calibrate(_plan: &Plan, _recording: &Recording, _request: &Request) -> Result<Calibration, Refusal> {
    todo!()
}

/// One bin's output.
pub struct Estimate<'a> {
    /// Finite, in the units of the calibration's behaviour.
    pub values: &'a [f32],
    /// A von Mises vector: a direction's log-probability is its dot product with this, plus a constant.
    pub heading: [f32; 2],
    /// The bin was an array-wide artefact, and the mean counts stood in for it.
    pub blanked: bool,
}

/// A calibration in action: counts in, behaviour out, one bin at a time.
pub struct Predictor;

impl Predictor {
    pub fn new(_plan: &Plan, _calibration: &Calibration, _masked: &[usize]) -> Self {
        todo!()
    }

    /// How many bins back the output looks.
    pub fn receptive_field(&self) -> usize {
        todo!()
    }

    pub fn reset(&mut self) {
        todo!()
    }

    /// Decodes one bin, without allocating. `None` is a lost bin.
    pub fn step(&mut self, _counts: Option<&[u8]>) -> Estimate<'_> {
        todo!()
    }

    /// Pulls what the next step needs into the processor's caches. It never changes an output.
    pub fn warm(&mut self) {
        todo!()
    }
}
