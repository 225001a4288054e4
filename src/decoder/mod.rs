//! Frame in, prediction out. No I/O, no clock.

mod drift;
mod glance;
mod live;
mod output;

use std::{f32::consts::TAU, fmt::Write, mem, time::Duration};

pub use drift::{Drift, DriftReport};
pub use glance::{Counters, Glance};
pub use live::Live;
pub use output::Output;

use crate::{
    recording::{
        MAX_UNITS,
        history::{self, Capacity, Continuity, History, Ignored, Place},
    },
    wire::{Behavior, Frame, Prediction, Status, Trial},
};

pub const MAX_LAYOUT_BYTES: usize = 256;
/// Bins without a frame after which a stream has stopped flowing.
pub const IDLE_BINS: u32 = 3;
/// A sender that was turned away waits this long instead, so that a hiccup does not hand it the output.
pub const RIVAL_WAIT: Duration = Duration::from_millis(250);
const MAX_ARTEFACT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub bin_us: u32,
    pub directions: usize,
    pub history: Duration,
}

impl Settings {
    pub fn bin(&self) -> Duration {
        Duration::from_micros(self.bin_us.into())
    }

    fn capacity(&self) -> Capacity {
        let bins = self.history.div_duration_f64(self.bin()).ceil() as usize;
        Capacity { bins: bins.max(1), counts: 1 << 28, trials: 4096 }
    }
}

/// How a frame reached the decoder.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival {
    /// On any clock that does not go back.
    pub time: Duration,
    /// Too many newer frames are waiting for this one to be acted on.
    pub stale: bool,
}

pub struct Decoder {
    settings: Settings,
    targets: Vec<[f32; 2]>,
    history: History,
    live: Option<Box<Live>>,
    pub output: Output,
    pub paused: bool,
    /// The calibration is held but not used.
    pub suspended: bool,
    counters: Counters,
    last_ignored: Option<Ignored>,
    /// When the established stream last sent a frame, and who has been turned away since it began.
    flowed_at: Duration,
    rival: Option<u64>,
    /// The output before pauses and staleness zero it, and the run that it belongs to.
    shaped: Vec<f32>,
    shaped_run: u64,
    artefact_bins: u32,
    counts: Vec<u8>,
    /// The answered frame that `settle` has yet to store, and whether it counts towards drift.
    unsettled: Option<(Place, bool)>,
    prediction: Prediction,
}

impl Decoder {
    pub fn new(settings: Settings) -> Self {
        let angles = (0..settings.directions).map(|index| TAU * index as f32 / settings.directions as f32);
        Self {
            settings,
            targets: angles.map(|angle| [angle.cos(), angle.sin()]).collect(),
            history: History::new(settings.capacity()),
            live: None,
            output: Output::default(),
            paused: false,
            suspended: false,
            counters: Counters::default(),
            last_ignored: None,
            flowed_at: Duration::ZERO,
            rival: None,
            shaped: Vec::new(),
            shaped_run: 0,
            artefact_bins: 0,
            counts: Vec::new(),
            unsettled: None,
            prediction: Prediction::default(),
        }
    }

    /// Answers one bin of a single, punctual sender whose layout has no name.
    pub fn feed(&mut self, seq: u64, counts: &[u8]) -> &Prediction {
        let frame =
            Frame { seq, counts: counts.iter().map(|&count| count.into()).collect(), ..Frame::default() };
        self.answer(&frame, Arrival::default())
    }

    /// Does only what the prediction needs. The rest waits for `settle`, or for the next call.
    pub fn answer(&mut self, frame: &Frame, arrival: Arrival) -> &mut Prediction {
        self.settle();
        self.clear_prediction();
        (self.prediction.seq, self.prediction.time_ns) = (frame.seq, frame.time_ns);
        self.prediction.stream_id = frame.stream_id;
        let status = match self.admit(frame, arrival.time) {
            Ok(place) => self.decode(frame, place, arrival.stale),
            Err(cause) => self.because(Status::Rejected, format_args!("{cause}")),
        };
        self.counters.frames += 1;
        *match status {
            Status::Ok => &mut self.counters.ok,
            Status::Degraded => &mut self.counters.degraded,
            Status::Uncalibrated => &mut self.counters.uncalibrated,
            Status::Paused => &mut self.counters.paused,
            Status::Stale => &mut self.counters.stale,
            _ => &mut self.counters.rejected,
        } += 1;
        self.prediction.set_status(status);
        &mut self.prediction
    }

    fn admit(&mut self, frame: &Frame, time: Duration) -> Result<Place, String> {
        let (units, bin_us) = (frame.counts.len(), self.settings.bin_us);
        if !(1..=MAX_UNITS).contains(&units) {
            return Err(format!("a frame must have 1 to {MAX_UNITS} units"));
        }
        if frame.layout.len() > MAX_LAYOUT_BYTES {
            return Err(format!("a layout's name must be at most {MAX_LAYOUT_BYTES} bytes"));
        }
        if frame.bin_us != 0 && frame.bin_us != bin_us {
            return Err(format!("bin width is {} us, and the daemon's is {bin_us} us", frame.bin_us));
        }
        if let Some(head) = self.history.head().filter(|head| head.stream_id != frame.stream_id) {
            let wait = if self.rival == Some(frame.stream_id) { RIVAL_WAIT } else { Duration::ZERO };
            if time.saturating_sub(self.flowed_at) < wait.max(IDLE_BINS * self.settings.bin()) {
                self.rival = Some(frame.stream_id);
                return Err(format!("another stream ({}) is flowing", head.stream_id));
            }
        }
        let place = self.history.place(frame).ok_or("repeated seq")?;
        if self.history.head().is_some_and(|head| head.stream_id == frame.stream_id) {
            self.flowed_at = time;
        }
        Ok(place)
    }

    fn decode(&mut self, frame: &Frame, place: Place, stale: bool) -> Status {
        history::saturate(&frame.counts, &mut self.counts);
        let lost = place.lost();
        self.counters.gaps += u64::from(lost > 0 || place.continuity == Continuity::AfterGap);
        self.counters.filled_bins += lost as u64;
        let Some(live) = self.live.as_mut().filter(|live| !self.suspended && live.layout.fits(frame)) else {
            self.unsettled = Some((place, false));
            let cause = match (&self.live, self.suspended) {
                (None, _) => "no calibration",
                (_, true) => "the calibration is too old",
                _ => "the calibration is for another layout or unit count",
            };
            let status = if self.paused { Status::Paused } else { Status::Uncalibrated };
            return self.because(status, format_args!("{cause}"));
        };
        if live.position.replace((place.run, place.seq)).is_none_or(|(run, _)| run != place.run) {
            live.predictor.reset();
        }
        if mem::replace(&mut self.shaped_run, place.run) != place.run || self.shaped.len() != live.outputs {
            self.shaped.clear();
            self.shaped.resize(live.outputs, 0.0);
            self.artefact_bins = 0;
        }
        for _ in 0..lost {
            live.predictor.step(None);
        }
        let estimate = live.predictor.step(Some(&self.counts));
        let (blanked, heading) = (estimate.blanked, estimate.heading);
        self.artefact_bins = if blanked { self.artefact_bins.saturating_add(1 + lost as u32) } else { 0 };
        let blind = self.artefact_bins * self.settings.bin() >= MAX_ARTEFACT;
        let probabilities = &mut self.prediction.direction_probabilities;
        if !self.paused && !stale {
            match estimate.logits {
                _ if blind => output::softmax(self.targets.iter().map(|_| 0.0), probabilities),
                Some(logits) => output::softmax(logits.iter().copied(), probabilities),
                None => output::softmax(
                    self.targets.iter().map(|[x, y]| heading[0] * x + heading[1] * y),
                    probabilities,
                ),
            }
        }
        if blind {
            self.shaped.fill(0.0);
        } else {
            let bin_ms = self.settings.bin_us as f32 / 1000.0;
            let limited = self.output.shape(estimate.values, live.peak_speed, bin_ms, &mut self.shaped);
            self.counters.limited_bins += u64::from(limited);
        }
        self.counters.artefact_bins += u64::from(blanked);
        self.prediction.calibration_id = live.id;
        self.unsettled = Some((place, !blanked));
        if self.paused {
            return self.because(Status::Paused, format_args!("paused by the operator"));
        }
        if stale {
            return self.because(Status::Stale, format_args!("newer frames were waiting"));
        }
        self.prediction.values.copy_from_slice(&self.shaped);

        match (blanked, lost) {
            _ if blind => {
                self.because(Status::Degraded, format_args!("artefact for 200 ms; output held at zero"))
            }
            (true, _) => self.because(Status::Degraded, format_args!("artefact blanked")),
            (_, 1..) => self.because(Status::Degraded, format_args!("lost bins filled in: {lost}")),
            _ => Status::Ok,
        }
    }

    fn because(&mut self, status: Status, cause: std::fmt::Arguments) -> Status {
        // Writing to a string cannot fail.
        let _ = self.prediction.cause.write_fmt(cause);
        status
    }

    fn clear_prediction(&mut self) {
        let prediction = &mut self.prediction;
        prediction.values.clear();
        prediction.values.resize(self.live.as_ref().map_or(2, |live| live.outputs), 0.0);
        prediction.direction_probabilities.clear();
        prediction.cause.clear();
        (prediction.calibration_id, prediction.decode_ns) = (0, 0);
    }

    /// The bookkeeping for the last frame, best done once its prediction has been sent.
    pub fn settle(&mut self) {
        let Some((place, informs_drift)) = self.unsettled.take() else { return };
        let published = if self.prediction.moves() { &self.prediction.values[..] } else { &[] };
        self.history.push(&place, &self.counts, published);
        if let Some(live) = self.live.as_mut().filter(|_| informs_drift) {
            live.drift.observe(&self.counts);
        }
    }

    /// What to publish while no frames arrive.
    pub fn idle(&mut self) -> &Prediction {
        self.settle();
        self.clear_prediction();
        self.prediction.calibration_id = self.calibration_id().unwrap_or(0);
        let status = self.because(Status::Idle, format_args!("no frames"));
        self.prediction.set_status(status);
        &self.prediction
    }

    pub fn label(&mut self, label: &Behavior) {
        self.settle();
        let outcome = self.history.label(label);
        self.counters.labels += u64::from(self.note(outcome));
    }

    pub fn trial(&mut self, trial: &Trial) {
        self.settle();
        let outcome = self.history.trial(trial);
        self.counters.trials += u64::from(self.note(outcome));
    }

    fn note(&mut self, outcome: Result<(), Ignored>) -> bool {
        self.last_ignored = outcome.err().or(self.last_ignored);
        self.counters.ignored += u64::from(outcome.is_err());
        outcome.is_ok()
    }

    /// Swaps calibrations between two bins, and hands back the old one to be dropped elsewhere.
    pub fn install(&mut self, mut live: Option<Box<Live>>) -> Option<Box<Live>> {
        self.settle();
        if let Some(new) = &mut live {
            new.catch_up(self.history.bins(), None);
            if let Some(old) = self.live.as_ref().filter(|old| old.id == new.id && !self.suspended) {
                new.drift.continue_from(&old.drift);
            }
        }
        self.suspended = false;
        mem::replace(&mut self.live, live)
    }

    /// Forgets the bins, the trials and the calibration, and hands them back to be dropped elsewhere.
    pub fn begin_session(&mut self) -> (History, Option<Box<Live>>) {
        let live = self.install(None);
        (self.shaped_run, self.rival) = (0, None);
        (mem::replace(&mut self.history, History::new(self.settings.capacity())), live)
    }

    /// Pulls the next step's data into the processor's caches.
    pub fn warm(&mut self) {
        if let Some(live) = &mut self.live {
            live.predictor.warm();
        }
    }

    pub fn history(&mut self) -> &History {
        self.settle();
        &self.history
    }

    pub fn live(&self) -> Option<&Live> {
        self.live.as_deref().filter(|_| !self.suspended)
    }

    pub fn calibration_id(&self) -> Option<u64> {
        self.live().map(|live| live.id)
    }

    pub fn glance(&self) -> Glance {
        Glance {
            status: self.prediction.status(),
            cause: self.prediction.cause.clone(),
            paused: self.paused,
            suspended: self.suspended,
            calibration_id: self.calibration_id(),
            drift: self.live().map(|live| live.drift.clone()),
            counters: self.counters,
            last_ignored: self.last_ignored,
        }
    }
}
