//! Everything about the daemon, at one moment.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Endpoints,
    error::ApiError,
    lock,
    monitor::{Timings, status_name},
    operator::Operator,
    recorder::RecordingStatus,
    store::CalibrationSummary,
};
use crate::{
    decoder::{Counters, DriftReport, Output},
    model::OutputName,
    recording::history::Layout,
    wire,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    pub uptime_s: f64,
    pub endpoints: Endpoints,
    pub model_checksum: String,
    /// The model's outputs; empty where the live calibration decodes another behaviour, with the linear decoder alone.
    pub outputs: Vec<OutputName>,
    pub bin_us: u32,
    pub directions: usize,
    pub subject: String,
    /// That of the last prediction, in lower case: `ok`, `idle`, `uncalibrated` and so on.
    pub state: String,
    pub cause: String,
    /// Frames are arriving.
    pub flowing: bool,
    pub paused: bool,
    /// The live calibration fits the frames that came last.
    pub calibrated: bool,
    pub stream: Option<Stream>,
    /// Of the live calibration; 0 is none.
    pub calibration_id: u64,
    pub calibration: Option<CalibrationSummary>,
    /// The last calibration, set aside for its age. Activate it if the units are still the same.
    pub offered_calibration_id: Option<u64>,
    /// Activating this one rolls back.
    pub previous_calibration_id: Option<u64>,
    pub masked_units: Vec<usize>,
    pub output: Output,
    /// The lower of the calibration's limit and the absolute one.
    pub speed_limit: Option<f32>,
    pub drift: Option<DriftReport>,
    pub history_bins: usize,
    pub history_trials: usize,
    pub counters: Counters,
    /// Why the last unusable label or trial was ignored.
    pub last_ignored: Option<String>,
    pub malformed_messages: u64,
    /// Frames that were stale, or answered more than a bin after they were received.
    pub missed_deadlines: u64,
    /// ZeroMQ peers turned away or cut off.
    pub dropped_peers: u64,
    #[serde(flatten)]
    pub timings: Timings,
    pub recording: RecordingStatus,
    /// What the operator should know, in plain words.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stream {
    pub stream_id: u64,
    pub layout: String,
    pub units: usize,
    pub seq: u64,
}

impl Operator {
    pub fn status(&self) -> Result<Status, ApiError> {
        let (decoder, history, (malformed_messages, missed_deadlines)) = self.core.call(|core| {
            let history = core.decoder.history();
            let history = (history.head().cloned(), history.bins().len(), history.bins().trial_count());
            (core.decoder.glance(), history, (core.malformed, core.missed_deadlines))
        })?;
        let ((head, history_bins, history_trials), state) = (history, self.state());
        let calibration = decoder.calibration_id.and_then(|id| self.store.summary(id, true));
        let served = calibration.as_ref().map(|live| Layout { name: live.layout.clone(), units: live.units });
        let layout = head.as_ref().map(|head| (*head.layout).clone()).or(served.clone());
        let (drift, recording) = (decoder.drift.map(|drift| drift.report()), lock(&self.recording).clone());
        let offered_calibration_id = state.active.filter(|_| decoder.suspended).map(|active| active.id);

        let mut warnings = self.refusals.clone();
        warnings.extend(lock(&self.not_restored).clone());
        warnings.extend(offered_calibration_id.map(|id| {
            format!("calibration {id} is too old to use unasked: recalibrate, or activate it if the units are the same")
        }));
        warnings.extend(recording.error.as_ref().map(|error| format!("NOT RECORDING: {error}")));
        if recording.lost_messages > 0 {
            warnings.push(format!("{} messages were not recorded", recording.lost_messages));
        }
        warnings.extend(drift.as_ref().and_then(|drift| drift.advice.clone()));
        let outputs = self.plan.model().apst().map(|apst| apst.description.outputs.clone());
        let outputs =
            outputs.filter(|names| calibration.as_ref().is_none_or(|live| live.outputs == names.len()));
        Ok(Status {
            outputs: outputs.unwrap_or_default(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_s: self.started.elapsed().as_secs_f64(),
            endpoints: self.endpoints.clone(),
            model_checksum: self.plan.model().checksum().into(),
            bin_us: self.config.decoder().bin_us,
            directions: self.config.directions,
            state: status_name(decoder.status),
            cause: decoder.cause,
            flowing: !matches!(decoder.status, wire::Status::Idle | wire::Status::Unspecified),
            paused: decoder.paused,
            calibrated: served.is_some() && served == layout,
            stream: head.map(|head| Stream {
                stream_id: head.stream_id,
                layout: head.layout.name.clone(),
                units: head.layout.units,
                seq: head.seq,
            }),
            calibration_id: decoder.calibration_id.unwrap_or(0),
            speed_limit: calibration.as_ref().map(|live| state.output.limit(live.peak_speed)),
            calibration,
            offered_calibration_id,
            previous_calibration_id: state.previous_id,
            masked_units: layout.map(|layout| state.masked(&layout)).unwrap_or_default(),
            output: state.output,
            subject: state.subject,
            drift,
            history_bins,
            history_trials,
            counters: decoder.counters,
            last_ignored: decoder.last_ignored.map(Into::into),
            malformed_messages,
            missed_deadlines,
            dropped_peers: self.vitals.dropped_peers.load(Relaxed),
            timings: lock(&self.monitor).timings(),
            recording,
            warnings,
        })
    }
}
