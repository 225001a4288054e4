//! The thread that receives, decodes and publishes. It never waits on a lock, a disk, a log or a peer.

use std::{
    collections::VecDeque,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use prost::Message;
use tokio::sync::mpsc;

use super::{
    config::{Config, Drill},
    core::{Core, Job},
    events::Timing,
    pace::{Alarm, Pace},
    zmq::{self, Curve, Role, Socket},
};
use crate::{
    decoder::{Arrival, IDLE_BINS},
    recording::MAX_UNITS,
    wire::{Frame, Input, input::Kind},
};

const IDLE_INTERVAL: Duration = Duration::from_millis(100);
/// A frame is stale once more than this much of newer frames is waiting.
const BACKLOG: Duration = Duration::from_millis(100);
const LOOKAHEAD_MESSAGES: usize = 512;

/// What other threads watch without asking.
#[derive(Default)]
pub struct Vitals {
    /// Rises with every input and idle message.
    pub pulse: AtomicU64,
    pub dropped_peers: Arc<AtomicU64>,
}

pub struct Decoding {
    pub core: Core,
    jobs: mpsc::Receiver<Job>,
    inputs: Socket,
    publisher: Option<Socket>,
    /// Frames that another thread bins from spike events.
    binned: mpsc::Receiver<Frame>,
    predictions: Socket,
    pub endpoints: [String; 2],
    vitals: Arc<Vitals>,
    /// Taken off the sockets ahead of their turn, to see whether a frame is part of a backlog.
    waiting: VecDeque<(Kind, Duration)>,
    waiting_frames: usize,
    backlog_frames: usize,
    bin: Duration,
    started: Instant,
    last_frame: Option<Duration>,
    idle_at: Duration,
    pace: Pace,
    alarm: Alarm,
    warm: bool,
    busy_poll: bool,
    drill: Option<Drill>,
    encoded: Vec<u8>,
}

impl Decoding {
    pub async fn open(
        config: &Config,
        curve: &Curve,
        core: Core,
        (jobs, binned): (mpsc::Receiver<Job>, mpsc::Receiver<Frame>),
        vitals: Arc<Vitals>,
    ) -> Result<Self> {
        let bin = config.decoder().bin();
        let a_second = Role::Publish(Duration::from_secs(1).div_duration_f64(bin).max(16.0) as u32);
        let (inputs, inputs_at) = Socket::bind(Role::Pull, &config.inputs, curve).await.context("inputs")?;
        let (predictions, predictions_at) =
            Socket::bind(a_second, &config.predictions, curve).await.context("predictions")?;
        inputs.police("inputs", vitals.dropped_peers.clone());
        predictions.police("predictions", vitals.dropped_peers.clone());
        let mut publisher = None;
        if let Some(endpoint) = &config.subscribe {
            let socket = publisher.insert(Socket::connect(Role::Subscribe, endpoint, curve).await?);
            socket.police("subscribe", vitals.dropped_peers.clone());
        }
        Ok(Self {
            core,
            jobs,
            inputs,
            publisher,
            binned,
            predictions,
            endpoints: [inputs_at, predictions_at],
            vitals,
            waiting: VecDeque::new(),
            waiting_frames: 0,
            backlog_frames: (BACKLOG.as_micros() / bin.as_micros()) as usize + 1,
            bin,
            started: Instant::now(),
            last_frame: None,
            idle_at: Duration::ZERO,
            pace: Pace::new(bin, config.realtime.spin_percent),
            alarm: Alarm::new()?,
            warm: false,
            busy_poll: config.realtime.busy_poll,
            drill: config.drill,
            encoded: Vec::new(),
        })
    }

    pub async fn run(mut self) -> Result<()> {
        while !self.core.stopping {
            self.vitals.pulse.fetch_add(1, Relaxed);
            self.gather();
            match self.waiting.pop_front() {
                Some((Kind::Frame(frame), arrived)) => self.answer(frame, arrived).await?,
                Some((other, _)) => self.core.annotate(other),
                None => self.wait().await?,
            }
            if let Ok(job) = self.jobs.try_recv() {
                job(&mut self.core);
            }
        }
        self.announce_idle().await
    }

    fn gather(&mut self) {
        // Bounded by turns too, since a malformed message takes no room.
        for _ in self.waiting.len()..LOOKAHEAD_MESSAGES {
            if self.waiting_frames > 4 * self.backlog_frames {
                break;
            }
            let message = self.inputs.try_receive().or_else(|| self.publisher.as_ref()?.try_receive());
            if let Some(message) = message {
                self.take(&message);
            } else if let Ok(frame) = self.binned.try_recv() {
                self.enqueue(Kind::Frame(frame), self.started.elapsed());
            } else {
                break;
            }
        }
    }

    fn take(&mut self, message: &zmq::Message) {
        let arrived = self.started.elapsed();
        match zmq::decode::<Input>(message).and_then(|input| input.kind) {
            Some(kind) => self.enqueue(kind, arrived),
            None => self.core.malformed += 1,
        }
    }

    fn enqueue(&mut self, mut kind: Kind, arrived: Duration) {
        if let Kind::Frame(frame) = &mut kind {
            self.waiting_frames += 1;
            if frame.counts.len() > MAX_UNITS {
                // Still wide enough to be rejected, but no longer large.
                frame.counts = frame.counts[..=MAX_UNITS].to_vec();
            }
        }
        self.waiting.push_back((kind, arrived));
    }

    async fn answer(&mut self, frame: Frame, arrived: Duration) -> Result<()> {
        match self.drill {
            Some(Drill::Hang) => std::thread::sleep(Duration::MAX),
            Some(Drill::Panic) => panic!("drill"),
            None => {}
        }
        self.waiting_frames -= 1;
        let newer =
            |(kind, _): &&(Kind, _)| matches!(kind, Kind::Frame(next) if next.stream_id == frame.stream_id);
        let stale = self.waiting.iter().filter(newer).nth(self.backlog_frames - 1).is_some();
        let now = SystemTime::now();
        self.core.check_age(now);
        let prediction = self.core.decoder.answer(&frame, Arrival { time: arrived, stale });
        let took = self.started.elapsed() - arrived;
        prediction.decode_ns = took.as_nanos() as u64;
        self.encoded.clear();
        prediction.encode(&mut self.encoded)?;
        self.predictions.send(&self.encoded).await?;

        let interval = self.last_frame.replace(arrived).map(|last| arrived - last);
        self.core.missed_deadlines += u64::from(stale || took > self.bin);
        self.core.answered(
            frame,
            &self.encoded,
            now,
            Timing { arrived, decode_ns: took.as_nanos() as u64, interval },
        );
        self.pace.frame_arrived(arrived);
        (self.idle_at, self.warm) = (self.started.elapsed() + IDLE_BINS * self.bin, false);
        if stale && self.core.missed_deadlines.is_multiple_of(16) {
            // At full speed, a long backlog would overflow the short queue of a healthy subscriber.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    async fn announce_idle(&mut self) -> Result<()> {
        self.idle_at = self.started.elapsed() + IDLE_INTERVAL;
        let prediction = self.core.idle(self.last_frame.take().is_some());
        self.predictions.send(&prediction).await
    }

    async fn wait(&mut self) -> Result<()> {
        let now = self.started.elapsed();
        if now >= self.idle_at {
            return self.announce_idle().await;
        }
        let window = self.pace.window().filter(|window| now < window.end);
        let due = window.as_ref().is_some_and(|window| window.start <= now);
        if due && !std::mem::replace(&mut self.warm, true) {
            // Grows the heap now, if it must, and not in the middle of the answer.
            std::hint::black_box(vec![1u8; 16 << 10]);
            self.core.decoder.warm();
        }
        if due || self.busy_poll {
            tokio::task::yield_now().await;
            return Ok(());
        }
        let wake_at = window.map_or(self.idle_at, |window| window.start).min(self.idle_at);
        let published = async {
            match &self.publisher {
                Some(socket) => socket.receive().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            message = self.inputs.receive() => self.take(&message?),
            message = published => self.take(&message?),
            Some(frame) = self.binned.recv() => self.enqueue(Kind::Frame(frame), self.started.elapsed()),
            Some(job) = self.jobs.recv() => job(&mut self.core),
            rang = self.alarm.wait(wake_at, now) => rang?,
        }
        Ok(())
    }
}
