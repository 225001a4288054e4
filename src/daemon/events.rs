//! What the decoding thread tells the others. They poll, so that telling them wakes nobody.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use crossbeam_channel::{Receiver, Sender};
use serde::{Deserialize, Serialize};

use super::store::StoredCalibration;
use crate::decoder::Output;

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const QUEUED_BYTES: usize = 16 << 20;
/// Room that a flood of frames leaves for the operator's changes.
const RESERVE: usize = 256;

/// Whatever alters the predictions besides the inputs. Recordings store these as JSON.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    Calibration(Box<Handover>),
    NoCalibration,
    Output(Output),
    Pause { paused: bool },
}

/// A calibration, and all else that decides its first outputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handover {
    pub stored: StoredCalibration,
    pub masked: Vec<usize>,
    /// How many past bins it was fed before it took over.
    pub primed_bins: usize,
}

/// An input or a prediction or both, encoded.
pub struct Traffic {
    pub input: Vec<u8>,
    pub prediction: Vec<u8>,
    /// Present for a frame.
    pub timing: Option<Timing>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    /// Since the daemon started.
    pub arrived: Duration,
    pub decode_ns: u64,
    /// Since the frame before, unless the stream was idle.
    pub interval: Option<Duration>,
}

pub enum Event {
    Traffic(Arc<Traffic>),
    Change(Change),
    /// The sender is dropped once the session's recording is open.
    Session(String, Sender<()>),
}

impl Event {
    fn bytes(&self) -> Option<usize> {
        let Self::Traffic(traffic) = self else { return None };
        Some(traffic.input.len() + traffic.prediction.len())
    }
}

#[derive(Default)]
struct Load {
    bytes: AtomicUsize,
    overflow: AtomicU64,
}

pub struct Outbox(Sender<(SystemTime, Event)>, Arc<Load>, usize);
#[derive(Clone)]
pub struct Inbox(Receiver<(SystemTime, Event)>, Arc<Load>);

pub fn queue(events: usize) -> (Outbox, Inbox) {
    let ((sender, receiver), load) = (crossbeam_channel::bounded(events + RESERVE), Arc::<Load>::default());
    (Outbox(sender, load.clone(), events), Inbox(receiver, load))
}

impl Outbox {
    /// Never waits: what does not fit is counted.
    pub fn post(&self, time: SystemTime, event: Event) {
        let Self(sender, load, events) = self;
        let bytes = event.bytes();
        let queued = load.bytes.fetch_add(bytes.unwrap_or(0), Relaxed);
        let full = bytes.is_some() && (queued > QUEUED_BYTES || sender.len() >= *events);
        if full || sender.try_send((time, event)).is_err() {
            load.bytes.fetch_sub(bytes.unwrap_or(0), Relaxed);
            load.overflow.fetch_add(1, Relaxed);
        }
    }
}

impl Inbox {
    /// What is queued now.
    pub fn drain(&self) -> impl Iterator<Item = (SystemTime, Event)> {
        let taken = self.0.try_iter().take(self.0.len());
        taken.inspect(|(_, event)| _ = self.1.bytes.fetch_sub(event.bytes().unwrap_or(0), Relaxed))
    }

    pub fn overflow(&self) -> u64 {
        self.1.overflow.load(Relaxed)
    }
}
