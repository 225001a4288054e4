//! Many hours of frames in a few minutes, with faults, against a daemon in a process of its own.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Control, Rig, replay};
use crate::{
    daemon::Endpoints,
    simulate::{Setup, Simulation, TaskKind},
    wire::{Behavior, Frame, Trial, input::Kind},
};

pub const FRAMES_AN_HOUR: f64 = 180_000.0;
/// Few enough that no frame is stale.
const FRAMES_IN_FLIGHT: usize = 4;
const FRAMES_BETWEEN_FAULTS: u64 = 500;
const FRAMES_BETWEEN_CALIBRATIONS: u64 = 20_000;
const MEMORY_SAMPLES: u64 = 24;
/// Queues and the allocator make samples differ by a few megabytes.
const ALLOWED_GROWTH_MB: f64 = 8.0;

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub sent: u64,
    pub unanswered: u64,
    pub not_finite: u64,
    pub statuses: std::collections::BTreeMap<String, u64>,
    pub faults: u64,
    pub calibrations: u64,
    pub unrecorded: u64,
    /// The daemon's resident memory, at even steps through the run.
    pub resident_mb: Vec<f64>,
    /// The median of the last quarter of those samples, less that of the second. Absent under an hour.
    pub growth_mb: Option<f64>,
    pub seconds: f64,
}

impl Outcome {
    pub fn passed(&self) -> bool {
        self.unanswered + self.not_finite + self.unrecorded == 0
            && self.growth_mb.is_none_or(|growth| growth <= ALLOWED_GROWTH_MB)
    }
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Process {
    fn resident_mb(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let kilobytes =
            status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
        Ok(kilobytes.context("the daemon has ended")?.parse::<f64>()? / 1024.0)
    }
}

struct Soak {
    rig: Rig,
    control: Control,
    endpoints: Endpoints,
    /// Added to the script's `seq`.
    offset: u64,
    /// The `time_ns`, here a serial number, of each frame that awaits its answer.
    awaited: VecDeque<u64>,
    answers: replay::Outcome,
    outcome: Outcome,
}

/// `serve` is a command that starts the daemon once its flags are added.
pub fn run(
    mut serve: Command,
    frames: u64,
    units: usize,
    seed: u64,
    progress: impl Fn(u64),
) -> Result<Outcome> {
    let state = tempfile::tempdir()?;
    let anywhere =
        ["--inputs", "tcp://127.0.0.1:0", "--predictions", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"];
    serve.args(anywhere).arg("--json").arg("--state-dir").arg(state.path()).env("RUST_LOG", "error");
    let mut daemon = Process(serve.stdout(Stdio::piped()).spawn()?);
    let line = daemon.0.stdout.take().and_then(|output| BufReader::new(output).lines().next());
    let endpoints: Endpoints = serde_json::from_str(&line.context("the daemon did not start")??)?;
    let connect = || Rig::connect(&endpoints.inputs, &endpoints.predictions, None);
    // The second is never called again, so it is a subscriber that has stalled.
    let (rig, stalled) = (connect()?, connect()?);
    rig.await_idle().and_then(|()| stalled.await_idle())?;
    let (control, (awaited, answers, outcome)) =
        (Control::new(&endpoints.http.to_string(), None), Default::default());
    let mut soak = Soak { rig, control, endpoints, offset: 0, awaited, answers, outcome };

    let setup = Setup { seed, bin_us: Some(20_000), units: Some(units), task: Some(TaskKind::CentreOut) };
    let (recording, mut rng) = (Simulation::new(setup).record(64), StdRng::seed_from_u64(seed));
    let (started, mut bins, mut calibrating) = (Instant::now(), 0, Vec::new());
    'soak: loop {
        for input in replay::script(&recording) {
            let Kind::Frame(frame) = soak.shifted(input)? else { continue };
            soak.send(frame.clone(), FRAMES_IN_FLIGHT)?;
            bins += 1;
            if bins % FRAMES_BETWEEN_FAULTS == 0 {
                soak.inject(rng.random_range(0..13), frame)?;
                progress(bins);
            }
            if bins % FRAMES_BETWEEN_CALIBRATIONS == FRAMES_BETWEEN_CALIBRATIONS / 4 {
                let (control, request) = (soak.control.clone(), json!({"last_trials": 32, "force": true}));
                soak.join(&mut calibrating);
                // Between calibrations, since one takes megabytes while it runs.
                if bins * MEMORY_SAMPLES >= frames * soak.outcome.resident_mb.len() as u64 {
                    soak.outcome.resident_mb.push(daemon.resident_mb()?);
                }
                calibrating.push(thread::spawn(move || {
                    control.send::<Value>("POST", "/v1/calibrations", &request).is_ok()
                }));
            }

            if bins >= frames {
                break 'soak;
            }
        }
        soak.offset += recording.bins() as u64;
    }
    soak.collect(0)?;
    soak.join(&mut calibrating);
    let mut outcome =
        Outcome { statuses: soak.answers.statuses, seconds: started.elapsed().as_secs_f64(), ..soak.outcome };
    outcome.unrecorded = soak.control.status()?.recording.lost_messages;
    let median = |quarter: usize| {
        let length = outcome.resident_mb.len();
        let mut samples = outcome.resident_mb[quarter * length / 4..(quarter + 1) * length / 4].to_vec();
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    };
    // The history takes the first quarter of an hour to fill.
    outcome.growth_mb = (frames as f64 >= FRAMES_AN_HOUR).then(|| median(3) - median(1));
    ensure!(daemon.0.try_wait()?.is_none(), "the daemon has ended");
    Ok(outcome)
}

impl Soak {
    fn join(&mut self, calibrating: &mut Vec<thread::JoinHandle<bool>>) {
        self.outcome.calibrations +=
            calibrating.drain(..).filter_map(|call| call.join().ok()).filter(|&live| live).count() as u64;
    }

    /// Moves an input to the present, and sends it unless it is a frame.
    fn shifted(&self, mut input: Kind) -> Result<Kind> {
        let seqs = match &mut input {
            Kind::Frame(frame) => vec![&mut frame.seq],
            Kind::Behavior(label) => vec![&mut label.seq],
            Kind::Trial(trial) => vec![&mut trial.first_seq, &mut trial.go_seq, &mut trial.end_seq],
        };
        seqs.into_iter().for_each(|seq| *seq += self.offset);
        if !matches!(input, Kind::Frame(_)) {
            self.rig.send(input.clone())?;
        }
        Ok(input)
    }

    fn send(&mut self, frame: Frame, in_flight: usize) -> Result<()> {
        self.outcome.sent += 1;
        self.awaited.push_back(self.outcome.sent);
        self.rig.send(Kind::Frame(Frame { time_ns: self.outcome.sent, ..frame }))?;
        self.collect(in_flight)
    }

    fn collect(&mut self, in_flight: usize) -> Result<()> {
        while self.awaited.len() > in_flight {
            let answer = self.rig.answer()?;
            while self.awaited.pop_front().is_some_and(|serial| serial != answer.time_ns) {
                self.outcome.unanswered += 1;
            }
            let finite =
                answer.values.iter().chain(&answer.direction_probabilities).all(|value| value.is_finite());
            self.outcome.not_finite += u64::from(!finite);
            self.answers.count(&answer);
        }
        Ok(())
    }

    /// Sends so many frames more than the script has, as fast as they will go.
    fn insert(&mut self, frame: &Frame, frames: u64) -> Result<()> {
        self.offset += frames;
        (1..=frames)
            .try_for_each(|ahead| self.send(Frame { seq: frame.seq + ahead, ..frame.clone() }, usize::MAX))
    }

    fn inject(&mut self, fault: u32, last: Frame) -> Result<()> {
        self.outcome.faults += 1;
        match fault {
            0 => self.offset += 2,
            1 => self.offset += 1000,
            2 => self.offset = 0,
            3 => self.send(last, FRAMES_IN_FLIGHT)?,
            4 => self.send(Frame { counts: vec![1; last.counts.len() + 1], ..last }, FRAMES_IN_FLIGHT)?,
            5 => self.send(Frame { counts: Vec::new(), stream_id: 7, ..last }, FRAMES_IN_FLIGHT)?,
            6 => self.insert(&Frame { counts: vec![u32::MAX; last.counts.len()], ..last }, 15)?,
            7 => self.insert(&last, 200)?,
            8 => self.rig.send_bytes(b"\xff\xff not protobuf")?,
            9 => {
                self.rig.send(Kind::Behavior(Behavior {
                    seq: last.seq,
                    values: vec![f32::NAN; 2],
                    stream_id: 0,
                }))?;
                self.rig.send(Kind::Trial(Trial { end_seq: u64::MAX, ..Trial::default() }))?;
            }
            10 => {
                for endpoint in [&self.endpoints.inputs, &self.endpoints.predictions] {
                    TcpStream::connect(endpoint.trim_start_matches("tcp://"))?.write_all(&[0x55; 200])?;
                }
            }
            11 => {
                let passer_by = Rig::connect(&self.endpoints.inputs, &self.endpoints.predictions, None)?;
                passer_by.sleep_until(Instant::now() + std::time::Duration::from_millis(5));
            }
            _ => {
                _ = [true, false]
                    .map(|paused| self.control.set_paused(paused))
                    .into_iter()
                    .collect::<Result<Vec<_>>>()?
            }
        }
        Ok(())
    }
}
