//! Plays a recording into a running daemon, as a rig would.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Control, Rig};
use crate::{
    daemon::{self, Change},
    decoder::{IDLE_BINS, RIVAL_WAIT},
    recording::{
        Recording,
        history::MAX_FILLED_BINS,
        journal::{self, Entry},
    },
    wire::{self, Prediction, Status, input::Kind},
};

/// What a rig would have sent during a recording: each bin, its label, and the trials that end with it.
pub fn script(recording: &Recording) -> impl Iterator<Item = Kind> + '_ {
    let gaps_before =
        |bin| recording.run_starts.partition_point(|&start| start <= bin).saturating_sub(1) as u64;
    let seq_of = move |bin: usize| 1 + bin as u64 + (MAX_FILLED_BINS + 1) * gaps_before(bin);
    let mut endings = BTreeMap::<usize, Vec<_>>::new();
    for trial in recording.trials.iter().filter(|trial| trial.first < trial.end) {
        let end_seq = seq_of(trial.end - 1) + 1;
        endings.entry(trial.end - 1).or_default().push(Kind::Trial(wire::Trial {
            first_seq: seq_of(trial.first),
            go_seq: seq_of(trial.go).min(end_seq),
            end_seq,
            direction_rad: trial.direction,
            failed: trial.failed,
            stream_id: 0,
        }));
    }
    (0..recording.bins()).flat_map(move |bin| {
        let (seq, counts) =
            (seq_of(bin), recording.counts_at(bin).iter().map(|&count| count.into()).collect());
        let frame = wire::Frame { seq, counts, bin_us: recording.bin_us, ..Default::default() };
        let label =
            recording.label_at(bin).map(|values| wire::Behavior { seq, values: values.into(), stream_id: 0 });
        [Kind::Frame(frame)]
            .into_iter()
            .chain(label.map(Kind::Behavior))
            .chain(endings.remove(&bin).unwrap_or_default())
    })
}

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub frames: u64,
    /// Answers, by status.
    pub statuses: BTreeMap<String, u64>,
    /// Answers for which the recording holds one to compare with, and those of them that are the same to the bit.
    pub compared: u64,
    pub identical: u64,
    pub last_rejection: Option<String>,
}

impl Outcome {
    pub fn count(&mut self, answer: &Prediction) {
        self.frames += 1;
        *self.statuses.entry(daemon::status_name(answer.status())).or_default() += 1;
        if answer.status() == Status::Rejected {
            self.last_rejection = Some(answer.cause.clone());
        }
    }
}

pub struct Replay<'a> {
    pub rig: &'a Rig,
    pub control: &'a Control,
    /// Send each frame as soon as the last is answered.
    pub lockstep: bool,
    /// Calibrate once so many successful trials have been sent.
    pub calibrate_after: Option<usize>,
    /// Called after each answer.
    pub progress: &'a dyn Fn(),
}

impl Replay<'_> {
    /// Sends the inputs only, and leaves the daemon's calibration and settings as they are.
    pub fn bins(&self, recording: &Recording) -> Result<Outcome> {
        self.rig.await_idle()?;
        let (mut outcome, mut due, mut trials) = (Outcome::default(), Instant::now(), 0);
        let mut calibrate_after = self.calibrate_after;
        for input in script(recording) {
            let Kind::Frame(frame) = input else {
                trials += usize::from(matches!(input, Kind::Trial(trial) if !trial.failed));
                self.rig.send(input)?;
                continue;
            };
            due += Duration::from_micros(recording.bin_us.into());
            self.step(frame, due, &mut outcome)?;
            if let Some(last_trials) = calibrate_after.take_if(|wanted| trials >= *wanted) {
                self.control.send::<Value>(
                    "POST",
                    "/v1/calibrations",
                    &json!({"last_trials": last_trials}),
                )?;
                due = Instant::now();
            }
        }
        ensure!(
            calibrate_after.is_none(),
            "no calibration: the recording has only {trials} successful trials"
        );
        Ok(outcome)
    }

    fn step(&self, frame: wire::Frame, due: Instant, outcome: &mut Outcome) -> Result<Prediction> {
        if !self.lockstep {
            self.rig.sleep_until(due);
        }
        let answer = self.rig.step(frame)?;
        outcome.count(&answer);
        (self.progress)();
        Ok(answer)
    }

    /// Repeats one of the daemon's own recordings in a new session, with its calibrations, settings and pauses.
    pub fn journal(&self, reader: journal::Reader) -> Result<Outcome> {
        self.rig.await_idle()?;
        let (before, header) = (self.control.status()?, reader.header().clone());
        ensure!(!before.paused, "the daemon is paused; resume it first");
        ensure!(
            (before.bin_us, before.directions, &before.model_checksum)
                == (header.bin_us, header.directions, &header.model_checksum),
            "the recording was made with --bin-ms {}, --directions {} and model {}, and the daemon differs; \
             pass --inputs-only to decode it afresh",
            f64::from(header.bin_us) / 1e3,
            header.directions,
            header.model_checksum,
        );
        self.control.send::<Value>("POST", "/v1/sessions", &json!({"subject": header.subject}))?;
        let outcome = self.entries(reader, Duration::from_micros(header.bin_us.into()));
        // Another day's calibration and limits must not greet the next rig that connects.
        let restored =
            [Change::NoCalibration, Change::Output(before.output)].iter().try_for_each(|c| self.apply(c));
        outcome.and_then(|outcome| restored.map(|()| outcome))
    }

    fn entries(&self, reader: journal::Reader, bin: Duration) -> Result<Outcome> {
        let (mut outcome, mut due, mut last_time, mut stream) =
            (Outcome::default(), Instant::now(), None, None);
        let mut paused = false;
        for entry in reader {
            match entry? {
                (time, Entry::Frame(frame, recorded)) => {
                    let rejected =
                        recorded.as_ref().is_some_and(|answer| answer.status() == Status::Rejected);
                    // Which of two senders is heard depends on timing, so only the one that was heard is sent.
                    if stream.is_some_and(|id| id != frame.stream_id) {
                        if rejected {
                            continue;
                        }
                        due = Instant::now() + RIVAL_WAIT + IDLE_BINS * bin;
                        self.rig.sleep_until(due);
                    }
                    stream = if rejected { stream } else { Some(frame.stream_id) };
                    let interval =
                        Duration::from_nanos(time.saturating_sub(last_time.replace(time).unwrap_or(time)));
                    due += interval.min(Duration::from_secs(1));
                    let answer = self.step(frame, due, &mut outcome)?;
                    if let Some(recorded) = recorded.filter(|recorded| recorded.status() != Status::Stale) {
                        outcome.compared += 1;
                        outcome.identical += u64::from(same_bits(&recorded, &answer));
                    }
                }
                (_, Entry::Behavior(label)) => self.rig.send(Kind::Behavior(label))?,
                (_, Entry::Trial(trial)) => self.rig.send(Kind::Trial(trial))?,
                (_, Entry::Change(change)) => {
                    let change = serde_json::from_value(change).context("a recorded change is damaged")?;
                    if let Change::Pause { paused: now } = change {
                        paused = now;
                    }
                    self.apply(&change)?;
                    due = due.max(Instant::now());
                }
            }
        }
        if paused {
            self.apply(&Change::Pause { paused: false })?;
        }
        Ok(outcome)
    }

    fn apply(&self, change: &Change) -> Result<()> {
        let _: Value = match change {
            Change::Calibration(handover) => {
                self.control.send("POST", "/v1/calibrations/import", handover)?
            }
            Change::NoCalibration => {
                self.control.send("PUT", "/v1/calibrations/active", &json!({"id": null}))?
            }
            Change::Output(output) => self.control.send("PATCH", "/v1/output", output)?,
            Change::Pause { paused } => return self.control.set_paused(*paused).map(drop),
        };
        Ok(())
    }
}

fn same_bits(a: &Prediction, b: &Prediction) -> bool {
    // Where nothing moves, the zeros may differ in number but not in meaning.
    let bits = |answer: &Prediction| {
        let floats = answer.values.iter().chain(&answer.direction_probabilities).filter(|_| answer.moves());
        floats.map(|value| value.to_bits()).collect::<Vec<_>>()
    };
    a.status == b.status && bits(a) == bits(b)
}
