//! The scoring protocol: calibrate on a session's first trials, stream the rest through the daemon's
//! decoder, and score its later trials.

pub mod claims;
mod measures;
pub mod report;

use std::time::Duration;

pub use measures::Measures;
use serde::Serialize;

use crate::{
    calibration::{Calibration, Refusal, Request, calibrate, usable_trials},
    decoder::{Decoder, Live, Settings},
    engine::Plan,
    model::ModelError,
    recording::{Recording, Trial},
};

/// A jump in `seq` that the decoder takes for a gap, not for lost bins.
const GAP: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum EvaluateError {
    #[error("it has {usable} rewarded trials with behaviour, and scoring starts at trial {first}")]
    TooFewTrials { usable: usize, first: usize },
    #[error("{budget} calibration trials would reach trial {first}, the first that is scored")]
    Overlap { budget: usize, first: usize },
    #[error("the calibration on {budget} trials was refused: {refusal}")]
    Refused { budget: usize, refusal: Refusal },
    #[error(transparent)]
    Model(#[from] ModelError),
}

#[derive(Clone, Copy, Debug)]
pub struct Protocol {
    /// Trials before the first that is scored.
    pub unscored: usize,
    pub directions: usize,
    /// Calibrate on the trials' directions and this peak speed, without the behaviour.
    pub peak_speed: Option<f32>,
    /// Leave the linear decoder out of the mix, as the papers do.
    pub network_only: bool,
}

impl Default for Protocol {
    fn default() -> Self {
        Self { unscored: 50, directions: 8, peak_speed: None, network_only: false }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Score {
    pub recording: String,
    /// Trials calibrated on.
    pub budget: usize,
    pub decoder: Measures,
    /// The Wiener filter that was fitted on the same trials.
    pub wiener: Measures,
    /// Scored trials by their true target, then by the decoded one.
    pub confusion: Vec<Vec<usize>>,
    #[serde(skip)]
    pub calibration: Calibration,
    #[serde(skip)]
    pub decoded: Decoded,
    #[serde(skip)]
    pub wiener_decoded: Decoded,
}

/// What the decoder published for each bin of a recording; zeros before it was calibrated.
#[derive(Clone, Debug, Default)]
pub struct Decoded {
    /// `[bins, outputs]`
    pub values: Vec<f32>,
    /// The likeliest target; empty where the decoder tells no directions, as for EMG.
    pub directions: Vec<usize>,
}

pub fn evaluate(
    plan: &Plan,
    recording: &Recording,
    budget: usize,
    protocol: Protocol,
) -> Result<Score, EvaluateError> {
    plan.model().check_bin(recording.bin_us)?;
    plan.model().check_directions(protocol.directions)?;
    let (trials, first) = (usable_trials(recording), protocol.unscored + 1);
    if trials.len() < first {
        return Err(EvaluateError::TooFewTrials { usable: trials.len(), first });
    }
    if budget >= first {
        return Err(EvaluateError::Overlap { budget, first });
    }
    // With fewer targets than the task's eight, the trials between them count for nothing.
    let counts = |trial: &&Trial| {
        protocol.directions >= 8 || trial.direction.is_none() || trial.target(protocol.directions).is_some()
    };
    let ids = trials[..budget].iter().filter(counts).map(|trial| trial.id).collect();
    let request = Request { trials: Some(ids), peak_speed: protocol.peak_speed, ..Request::default() };
    let unlabelled =
        protocol.peak_speed.map(|_| Recording { outputs: 0, behavior: Vec::new(), ..recording.clone() });
    let calibration = calibrate(plan, unlabelled.as_ref().unwrap_or(recording), &request)
        .map_err(|refusal| EvaluateError::Refused { budget, refusal })?;

    let calibration = if protocol.network_only { calibration.network_only() } else { calibration };

    let run = |calibration: &Calibration| {
        let decoded = decode(plan, calibration, recording, trials[budget - 1].end, protocol.directions);
        (Measures::of(recording, &trials[protocol.unscored..], &decoded, protocol.directions), decoded)
    };
    let ((decoder, decoded), (wiener, wiener_decoded)) =
        rayon::join(|| run(&calibration), || run(&calibration.linear_only()));
    Ok(Score {
        recording: recording.name.clone(),
        budget,
        confusion: measures::confusion(
            recording,
            &trials[protocol.unscored..],
            &decoded,
            protocol.directions,
        ),
        decoder,
        wiener,
        calibration,
        decoded,
        wiener_decoded,
    })
}

/// Streams the whole recording, with the calibration live from one bin on.
fn decode(
    plan: &Plan,
    calibration: &Calibration,
    recording: &Recording,
    live_from: usize,
    directions: usize,
) -> Decoded {
    let mut decoder =
        Decoder::new(Settings { bin_us: recording.bin_us, directions, history: Duration::from_secs(10) });
    let mut decoded =
        Decoded { values: vec![0.0; recording.bins() * calibration.outputs], directions: Vec::new() };
    for (run, bin) in recording.runs().enumerate().flat_map(|(run, bins)| bins.map(move |bin| (run, bin))) {
        if bin == live_from {
            decoder.install(Some(Live::new(plan, 1, "", calibration, &[])));
        }
        let prediction = decoder.feed((bin + GAP * run) as u64, recording.counts_at(bin));
        decoded.values[bin * calibration.outputs..]
            .iter_mut()
            .zip(&prediction.values)
            .for_each(|(to, from)| *to = *from);
        let likeliest =
            prediction.direction_probabilities.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
        decoded.directions.push(likeliest.map_or(0, |(target, _)| target));
    }
    if !calibration.tells_directions() {
        decoded.directions.clear();
    }

    decoded
}
