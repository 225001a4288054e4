//! Computing, storing and swapping calibrations.

use std::path::Path;

use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    error::ApiError,
    events::{Change, Event, Handover},
    lock,
    operator::Operator,
    store::{Activation, CalibrationSummary, Mask, State, StoredCalibration},
};
use crate::{
    calibration::{self, DroppedTrial, Report, Request},
    decoder::Live,
    recording::{
        self, ReadOptions, Recording,
        history::{Excerpt, Layout},
    },
};

/// A calibration that can be installed, and when it was activated.
type Ready = (Box<Live>, Box<Handover>, Timestamp);

const LISTED: usize = 100;
const MAX_UPLOADED_ARRAY_BYTES: usize = 512 << 20;
const MAX_PRIMED_BINS: usize = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CalibrationRequest {
    /// Use the newest so many usable trials; all of them if absent.
    pub last_trials: Option<usize>,
    /// Use only these trials.
    pub trials: Option<Vec<u64>>,
    pub exclude: Vec<u64>,
    /// False previews: the calibration is stored, and the live one stays.
    pub activate: bool,
    /// Accept a calibration that is clearly worse than the live one.
    pub force: bool,
    /// For trials without behaviour; the configured one if absent.
    pub peak_speed: Option<f32>,
}

impl Default for CalibrationRequest {
    fn default() -> Self {
        Self {
            last_trials: None,
            trials: None,
            exclude: Vec::new(),
            activate: true,
            force: false,
            peak_speed: None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActivationRequest {
    /// `null` leaves the daemon uncalibrated.
    #[serde(deserialize_with = "Option::deserialize")]
    pub id: Option<u64>,
    /// Accept one of another subject, or one that does not fit the frames that came last.
    #[serde(default)]
    pub force: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CalibrationReply {
    #[serde(flatten)]
    pub summary: CalibrationSummary,
    #[serde(flatten)]
    pub report: Report,
}

impl CalibrationReply {
    fn new(stored: &StoredCalibration, active: bool) -> Self {
        Self { summary: stored.summary(active), report: stored.calibration.report.clone() }
    }
}

impl Operator {
    fn live_id(&self) -> Result<Option<u64>, ApiError> {
        self.core.call(|core| core.decoder.calibration_id())
    }

    pub fn live(&self) -> Result<Option<StoredCalibration>, ApiError> {
        self.live_id()?.map(|id| self.load(id)).transpose()
    }

    fn load(&self, id: u64) -> Result<StoredCalibration, ApiError> {
        if !self.store.has(id) {
            return Err(ApiError::new(
                StatusCode::NOT_FOUND,
                "unknown_calibration",
                format!("no calibration {id}"),
            ));
        }
        self.store.read(id).map_err(|cause| ApiError::conflict("damaged_calibration", format!("{cause:#}")))
    }

    pub fn calibration(&self, id: u64) -> Result<CalibrationReply, ApiError> {
        Ok(CalibrationReply::new(&self.load(id)?, self.live_id()? == Some(id)))
    }

    pub fn calibrations(&self) -> Result<Vec<CalibrationSummary>, ApiError> {
        let (ids, live) = (self.store.ids().into_iter().take(LISTED), self.live_id()?);
        Ok(ids.filter_map(|id| self.store.summary(id, live == Some(id))).collect())
    }

    pub fn calibrate(&self, request: &CalibrationRequest) -> Result<CalibrationReply, ApiError> {
        let _turn = lock(&self.turns.calibrating);
        let state = self.state();
        let (bins, layout) = self.history()?;
        let layout =
            layout.ok_or_else(|| ApiError::conflict("no_frames", "no frames have arrived, so no trials"))?;
        let Excerpt { recording, published } = bins.excerpt(&layout, self.config.decoder().bin_us);
        let reason = "some of its bins are not in the history";
        let incomplete = bins.trials(&layout).into_iter().filter(|(trial, _)| !trial.complete);
        let dropped =
            incomplete.map(|(trial, _)| DroppedTrial { id: trial.id, reason: reason.into() }).collect();
        drop(bins);
        self.fit(&recording, Some(&published), dropped, &layout, &state, request)
    }

    /// The file's units are taken to be those of the frames, in the same order.
    pub fn calibrate_from_file(
        &self,
        path: &Path,
        options: ReadOptions,
        layout: Option<String>,
        request: &CalibrationRequest,
    ) -> Result<CalibrationReply, ApiError> {
        let _turn = lock(&self.turns.calibrating);
        let (bin_us, max_array_bytes) = (Some(self.config.decoder().bin_us), Some(MAX_UPLOADED_ARRAY_BYTES));
        let recording =
            recording::open(path, &ReadOptions { bin_us, max_array_bytes, ..options }).map_err(|error| {
                ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "unreadable_file", error.cause)
            })?;
        let current = self.history()?.1.map(|current| current.name.clone());
        let layout = Layout { name: layout.or(current).unwrap_or_default(), units: recording.units };
        if request.activate && !request.force {
            self.check_layout(&layout)?;
        }
        self.fit(&recording, None, Vec::new(), &layout, &self.state(), request)
    }

    fn fit(
        &self,
        recording: &Recording,
        published: Option<&[f32]>,
        dropped: Vec<DroppedTrial>,
        layout: &Layout,
        state: &State,
        request: &CalibrationRequest,
    ) -> Result<CalibrationReply, ApiError> {
        if request.peak_speed.is_some_and(|speed| !(1e-6..=1e9).contains(&speed)) {
            return Err(ApiError::invalid("peak_speed must be positive and finite"));
        }
        // A live calibration whose file has since been damaged must not bar its own replacement.
        let live = self.live().ok().flatten().filter(|live| live.layout() == *layout);
        let fitting = Request {
            last_trials: request.last_trials,
            trials: request.trials.clone(),
            exclude: request.exclude.clone(),
            masked: state.masked(layout),
            peak_speed: request.peak_speed.or(self.config.calibration.peak_speed),
            keep_bursts: self.config.calibration.keep_bursts,
            force: request.force || !request.activate,
            live: live.as_ref().map(|live| &live.calibration),
            published,
        };
        let mut calibration = calibration::calibrate(&self.plan, recording, &fitting).map_err(|refusal| {
            tracing::warn!("calibration refused: {refusal}");
            let mut error = ApiError::from(refusal);
            if !dropped.is_empty() {
                error.message +=
                    &format!(" ({} more trials have bins that are not in the history)", dropped.len());
            }
            error
        })?;
        calibration.report.trials_dropped.extend(dropped);

        let (_turn, now) = self.begin_change();
        if now.session != state.session {
            return Err(ApiError::conflict("session_changed", "a new session began during the calibration"));
        }
        let (id, subject, layout) = (self.store.next_id(), now.subject.clone(), layout.name.clone());
        let stored = StoredCalibration { id, created: Timestamp::now(), subject, layout, calibration };
        self.keep(&stored)?;
        let reply = CalibrationReply::new(&stored, request.activate);
        if request.activate {
            self.go_live(stored, activated(now, Some(id)), None)?;
        }
        Ok(reply)
    }

    fn keep(&self, stored: &StoredCalibration) -> Result<(), ApiError> {
        self.store.write(stored).map_err(|cause| ApiError::not_stored("the calibration was not kept", cause))
    }

    pub fn activate(&self, request: &ActivationRequest) -> Result<Option<CalibrationSummary>, ApiError> {
        let (_turn, state) = self.begin_change();
        let Some(id) = request.id else {
            self.commit(activated(state, None))?;
            self.core.call(|core| {
                core.record(Event::Change(Change::NoCalibration));
                core.decoder.install(None)
            })?;
            return Ok(None);
        };
        let stored = self.load(id)?;
        self.check_serves(&stored)?;
        if !request.force {
            self.check_layout(&stored.layout())?;
            if stored.subject != state.subject {
                let message = format!("calibration {id} is of {:?}, not {:?}", stored.subject, state.subject);
                return Err(ApiError::conflict("other_subject", message + "; force it to use it anyway"));
            }
        }
        let summary = stored.summary(true);
        self.go_live(stored, activated(state, Some(id)), None)?;
        Ok(Some(summary))
    }

    /// Repeats a recorded handover, under its recorded id if that is free.
    pub fn import(&self, handover: Handover) -> Result<CalibrationSummary, ApiError> {
        let Handover { mut stored, masked, primed_bins } = handover;
        self.check_serves(&stored)?;
        if primed_bins > MAX_PRIMED_BINS || masked.iter().any(|&unit| unit >= stored.calibration.units) {
            return Err(ApiError::invalid("primed_bins or a masked unit is out of range"));
        }
        let (_turn, state) = self.begin_change();
        if !self.load(stored.id).is_ok_and(|known| known == stored) {
            if self.store.has(stored.id) || !(1..1 << 31).contains(&stored.id) {
                stored.id = self.store.next_id();
            }
            self.keep(&stored)?;
        }
        let (summary, mask) = (stored.summary(true), Some(Mask { layout: stored.layout(), units: masked }));
        self.go_live(stored, State { mask, ..activated(state, Some(summary.id)) }, Some(primed_bins))?;
        Ok(summary)
    }

    /// The last active calibration, made ready, if it is still fit for use.
    pub fn restore(&self) -> Result<Option<Ready>, ApiError> {
        let state = self.state();
        let Some(Activation { id, time }) = state.active else { return Ok(None) };
        let stored = self.load(id)?;
        self.check_serves(&stored)?;
        let (live, handover) = self.prepare(stored, &state);
        Ok(Some((live, handover, time)))
    }

    fn check_serves(&self, stored: &StoredCalibration) -> Result<(), ApiError> {
        let (StoredCalibration { id, calibration, .. }, bin_us) = (stored, self.config.decoder().bin_us);
        if calibration.model_checksum != self.plan.model().checksum() {
            return Err(ApiError::conflict(
                "other_model",
                format!("calibration {id} was made with another model"),
            ));
        }
        if calibration.bin_us != bin_us {
            let message = format!("calibration {id} is for bins of {} us, not {bin_us}", calibration.bin_us);
            return Err(ApiError::conflict("other_bin_width", message));
        }
        calibration.check(&self.plan).map_err(|cause| ApiError::conflict("damaged_calibration", cause))
    }

    fn check_layout(&self, layout: &Layout) -> Result<(), ApiError> {
        let Some(current) = self.history()?.1.filter(|current| **current != *layout) else { return Ok(()) };
        let message = format!("the calibration is for {layout}, and the frames have {current}");
        Err(ApiError::conflict("other_layout", message))
    }

    fn prepare(&self, stored: StoredCalibration, state: &State) -> (Box<Live>, Box<Handover>) {
        let masked = state.masked(&stored.layout());
        let live = Live::new(&self.plan, stored.id, &stored.layout, &stored.calibration, &masked);
        (live, Box::new(Handover { stored, masked, primed_bins: 0 }))
    }

    /// Commits a state and swaps its calibration in. The caller holds the turn to change.
    pub fn go_live(
        &self,
        stored: StoredCalibration,
        state: State,
        primed_bins: Option<usize>,
    ) -> Result<(), ApiError> {
        let (id, time) = (stored.id, state.active.map_or_else(Timestamp::now, |active| active.time));
        let (mut live, handover) = self.prepare(stored, &state);
        self.commit(state)?;
        // The second pass leaves the decoding thread only the bins that arrive during it.
        for window in [primed_bins, None] {
            live.catch_up(&self.history()?.0, window);
        }
        self.core.call(move |core| core.install(live, handover, time))?;
        *lock(&self.not_restored) = None;
        tracing::info!(id, "calibration is live");
        Ok(())
    }
}

fn activated(state: State, id: Option<u64>) -> State {
    let previous_id =
        state.active.map(|active| active.id).filter(|&old| Some(old) != id).or(state.previous_id);
    State { active: id.map(|id| Activation { id, time: Timestamp::now() }), previous_id, ..state }
}
