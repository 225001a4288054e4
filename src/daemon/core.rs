//! What the decoding thread owns, and how other threads reach it between two bins.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use prost::Message;
use tokio::sync::mpsc;

use super::{
    config::Config,
    error::ApiError,
    events::{Change, Event, Handover, Outbox, Timing, Traffic},
};
use crate::{
    decoder::{Decoder, Live, Output},
    wire::{Frame, Input, input::Kind},
};

pub type Job = Box<dyn FnOnce(&mut Core) + Send>;

pub struct Core {
    pub decoder: Decoder,
    pub malformed: u64,
    pub missed_deadlines: u64,
    pub stopping: bool,
    journal: Option<Outbox>,
    monitor: Outbox,
    max_age: Duration,
    activated: SystemTime,
    last_frame: SystemTime,
}

impl Core {
    pub fn new(config: &Config, journal: Option<Outbox>, monitor: Outbox) -> Self {
        Self {
            decoder: Decoder::new(config.decoder()),
            malformed: 0,
            missed_deadlines: 0,
            stopping: false,
            journal,
            monitor,
            max_age: config.max_calibration_age(),
            activated: SystemTime::UNIX_EPOCH,
            last_frame: SystemTime::UNIX_EPOCH,
        }
    }

    /// Sets an old calibration aside after a silence, but never in the middle of a session.
    pub fn check_age(&mut self, now: SystemTime) {
        let since = |time| now.duration_since(time).unwrap_or_default();
        // Half an hour, at the default age.
        let silence = self.max_age / 24;
        if since(self.last_frame) > silence
            && since(self.activated) > self.max_age
            && self.decoder.live().is_some()
        {
            self.decoder.suspended = true;
            self.record(Event::Change(Change::NoCalibration));
        }
    }

    /// The bookkeeping for a frame whose prediction has gone out.
    pub fn answered(&mut self, frame: Frame, prediction: &[u8], now: SystemTime, timing: Timing) {
        self.decoder.settle();
        self.last_frame = now;
        self.report(Some(Kind::Frame(frame)), prediction.to_vec(), Some(timing));
    }

    /// Takes a label or a trial.
    pub fn annotate(&mut self, input: Kind) {
        match &input {
            Kind::Behavior(label) => self.decoder.label(label),
            Kind::Trial(trial) => self.decoder.trial(trial),
            Kind::Frame(_) => unreachable!("frames are answered"),
        }
        self.report(Some(input), Vec::new(), None);
    }

    /// The encoded idle message. Only the first of a silence is recorded.
    pub fn idle(&mut self, first: bool) -> Vec<u8> {
        self.check_age(SystemTime::now());
        let prediction = self.decoder.idle().encode_to_vec();
        if first {
            self.report(None, prediction.clone(), None);
        }
        prediction
    }

    fn report(&self, kind: Option<Kind>, prediction: Vec<u8>, timing: Option<Timing>) {
        let traffic = Arc::new(Traffic { input: Input { kind }.encode_to_vec(), prediction, timing });
        self.record(Event::Traffic(traffic.clone()));
        self.monitor.post(SystemTime::now(), Event::Traffic(traffic));
    }

    pub fn record(&self, event: Event) {
        if let Some(journal) = &self.journal {
            journal.post(SystemTime::now(), event);
        }
    }

    /// Returns what is no longer needed, for the caller's thread to drop.
    pub fn install(
        &mut self,
        live: Box<Live>,
        mut handover: Box<Handover>,
        activated: jiff::Timestamp,
    ) -> Option<Box<Live>> {
        let retired = self.decoder.install(Some(live));
        handover.primed_bins = self.decoder.live().map_or(0, Live::primed_bins);
        self.activated = activated.try_into().unwrap_or(SystemTime::UNIX_EPOCH);
        self.record(Event::Change(Change::Calibration(handover)));
        retired
    }

    pub fn set_output(&mut self, output: Output) {
        self.decoder.output = output;
        self.record(Event::Change(Change::Output(output)));
    }

    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.decoder.paused, paused) != paused {
            self.record(Event::Change(Change::Pause { paused }));
        }
    }
}

#[derive(Clone)]
pub struct CoreHandle(mpsc::Sender<Job>);

impl CoreHandle {
    pub fn new() -> (Self, mpsc::Receiver<Job>) {
        // Room for a job from every HTTP connection.
        let (sender, receiver) = mpsc::channel(1024);
        (Self(sender), receiver)
    }

    /// Runs a short job on the decoding thread, and waits for its result.
    pub fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Core) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        let sent = self.0.try_send(Box::new(move |core| _ = reply.send(job(core)))).ok();
        sent.and_then(|()| answer.recv_timeout(Duration::from_secs(10)).ok())
            .ok_or_else(ApiError::decoder_down)
    }

    pub fn stop(&self) {
        let _ = self.0.try_send(Box::new(|core| core.stopping = true));
    }
}
