//! What an operator can change. Each verb blocks, and runs to its end even if its caller hangs up.

use std::{
    sync::{Arc, Mutex, MutexGuard, atomic::AtomicBool},
    time::{Duration, Instant},
};

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{
    Endpoints,
    config::Config,
    core::CoreHandle,
    decoding::Vitals,
    error::ApiError,
    events::Event,
    lock,
    monitor::Monitor,
    recorder::RecordingStatus,
    store::{Mask, State, Store},
};
use crate::{
    decoder::Output,
    engine::Plan,
    recording::history::{Bins, Layout, TrialSummary},
};

const MAX_SUBJECT_BYTES: usize = 100;

pub struct Operator {
    pub config: Config,
    pub plan: Plan,
    pub store: Store,
    pub core: CoreHandle,
    pub vitals: Arc<Vitals>,
    pub monitor: Mutex<Monitor>,
    pub recording: Arc<Mutex<RecordingStatus>>,
    pub endpoints: Endpoints,
    pub started: Instant,
    pub healthy: AtomicBool,
    /// What the system refused at the start.
    pub refusals: Vec<String>,
    /// Why the stored calibration was not restored.
    pub not_restored: Mutex<Option<String>>,
    /// Held only to copy, so that status never waits for the disk.
    pub state: Mutex<State>,
    pub turns: Turns,
}

/// Separate, so that a pause never queues behind a change, nor a change behind a calibration.
#[derive(Default)]
pub struct Turns {
    pub pausing: Mutex<()>,
    pub changing: Mutex<()>,
    pub calibrating: Mutex<()>,
}

/// Absent fields stay as they are.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputPatch {
    gain: Option<f32>,
    smoothing_ms: Option<f32>,
    headroom: Option<f32>,
    /// `null` lifts the absolute limit.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<f32>)]
    speed_limit: Option<Option<f32>>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<f32>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MaskedUnits {
    /// Positions in the frames, from 0. They replace those masked before.
    pub units: Vec<usize>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    #[serde(default)]
    pub subject: String,
}

impl Operator {
    pub fn state(&self) -> State {
        lock(&self.state).clone()
    }

    /// The state, and the sole right to change it.
    pub fn begin_change(&self) -> (MutexGuard<'_, ()>, State) {
        let turn = lock(&self.turns.changing);
        (turn, self.state())
    }

    /// Nothing is acknowledged that a restart would not find.
    pub fn commit(&self, state: State) -> Result<(), ApiError> {
        self.store.write_state(&state).map_err(|cause| ApiError::not_stored("nothing was changed", cause))?;
        *lock(&self.state) = state;
        Ok(())
    }

    /// The history as it is now, and the layout of the established stream.
    pub fn history(&self) -> Result<(Bins, Option<Arc<Layout>>), ApiError> {
        self.core.call(|core| {
            let history = core.decoder.history();
            (history.bins().clone(), history.layout())
        })
    }

    pub fn trials(&self) -> Result<Vec<TrialSummary>, ApiError> {
        let (bins, layout) = self.history()?;
        Ok(layout.iter().flat_map(|layout| bins.trials(layout)).map(|(summary, _)| summary).collect())
    }

    pub fn set_paused(&self, paused: bool) -> Result<(), ApiError> {
        if paused {
            // At once, even if an earlier request is stuck on the disk.
            self.core.call(|core| core.set_paused(true))?;
        }
        let _turn = lock(&self.turns.pausing);
        self.core.call(move |core| core.set_paused(paused))?;
        let verb = if paused { "paused" } else { "resumed" };
        tracing::info!("{verb}");
        let consequence = format!("the output is {verb} but a restart would undo that");
        self.store.set_paused(paused).map_err(|cause| ApiError::not_stored(&consequence, cause))
    }

    pub fn patch_output(&self, patch: &OutputPatch) -> Result<Output, ApiError> {
        let (_turn, mut state) = self.begin_change();
        let old = state.output;
        let output = Output {
            gain: patch.gain.unwrap_or(old.gain),
            smoothing_ms: patch.smoothing_ms.unwrap_or(old.smoothing_ms),
            headroom: patch.headroom.unwrap_or(old.headroom),
            speed_limit: patch.speed_limit.unwrap_or(old.speed_limit),
        };
        output.check().map_err(ApiError::invalid)?;
        // Before it is stored: a full disk must not keep a limit from being lowered.
        self.core.call(move |core| core.set_output(output))?;
        tracing::info!(?output, "output changed");
        (state.output, lock(&self.state).output) = (output, output);
        let consequence = "the settings apply but a restart would undo them";
        self.store.write_state(&state).map_err(|cause| ApiError::not_stored(consequence, cause))?;
        Ok(output)
    }

    pub fn set_mask(&self, mut units: Vec<usize>) -> Result<MaskedUnits, ApiError> {
        let (_turn, mut state) = self.begin_change();
        let live = self.live()?;
        let layout = self.history()?.1.as_deref().cloned().or_else(|| Some(live.as_ref()?.layout()));
        let layout =
            layout.ok_or_else(|| ApiError::conflict("no_frames", "there are no units to mask yet"))?;
        units.sort_unstable();
        units.dedup();
        if let Some(unit) = units.last().filter(|&&unit| unit >= layout.units) {
            return Err(ApiError::invalid(format!("no unit {unit}: they are 0 to {}", layout.units - 1)));
        }
        if units.len() == layout.units {
            return Err(ApiError::invalid("that would mask every unit; pause instead"));
        }
        if let Some(classifier) = self.plan.model().classifier() {
            crate::calibration::channels::check_missing(classifier.config(), layout.units, &units)?;
        }
        state.mask = Some(Mask { layout, units: units.clone() });
        match live {
            Some(stored) => self.go_live(stored, state, None)?,
            None => self.commit(state)?,
        }
        tracing::info!(?units, "mask changed");
        Ok(MaskedUnits { units })
    }

    pub fn begin_session(&self, subject: &str) -> Result<(), ApiError> {
        let subject = subject.trim().to_owned();
        if subject.len() > MAX_SUBJECT_BYTES || subject.contains(char::is_control) {
            return Err(ApiError::invalid(format!(
                "a subject is one line of at most {MAX_SUBJECT_BYTES} bytes"
            )));
        }
        let (_turn, state) = self.begin_change();
        let session = state.session + 1;
        self.commit(State {
            session,
            subject: subject.clone(),
            active: None,
            previous_id: None,
            mask: None,
            ..state
        })?;
        *lock(&self.not_restored) = None;
        tracing::info!(?subject, "new session");
        let (opened, recording) = crossbeam_channel::bounded(1);
        self.core.call(move |core| {
            core.record(Event::Session(subject, opened));
            core.decoder.begin_session()
        })?;
        let _ = recording.recv_timeout(Duration::from_secs(5));
        Ok(())
    }
}
