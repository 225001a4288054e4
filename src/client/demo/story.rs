//! The demo's rig, and the acts that it goes through.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    BIN, CALIBRATION_TRIALS, Options, Score,
    guide::{Guide, intended_velocity},
    subject,
};
use crate::{
    client::{Control, Rig},
    daemon::{ApiError, CalibrationReply, Endpoints, Percentiles, Scene, Screen},
    recording::Trial,
    simulate::Simulation,
    wire::{self, input::Kind},
};

/// The share of electrodes that find another unit overnight.
const TURNOVER: f64 = 0.85;
const CLOSED_LOOP_S: f32 = 45.0;
/// Calibration trials run this many times faster than real time.
const HURRY: u32 = 6;
const CALIBRATION_ATTEMPTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Calibration,
    FirstDay,
    NextDay,
    Recalibration,
    Recovered,
    Encore,
}

impl Act {
    pub fn caption(self) -> &'static str {
        match self {
            Self::Calibration => "Day 1: cued reaches by hand, to calibrate on (sped up)",
            Self::FirstDay => "Day 1: the decoder steers the cursor",
            Self::NextDay => "Day 2: most units have changed, and the calibration is yesterday's",
            Self::Recalibration => "Day 2: the rig steers and the subject follows, to recalibrate (sped up)",
            Self::Recovered => "Day 2: the decoder steers, recalibrated",
            Self::Encore => "The decoder steers until you stop the demo",
        }
    }

    fn calibrates(self) -> bool {
        matches!(self, Self::Calibration | Self::Recalibration)
    }
}

#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Started(Endpoints),
    Began {
        act: Act,
    },
    /// A trial under the decoder's control. The score is the act's so far.
    Trial {
        hit: bool,
        seconds: f32,
        score: Score,
        latency: Percentiles,
    },
    Advice {
        advice: String,
    },
    Calibrated {
        id: u64,
        trials: usize,
        r2: f32,
        linear_r2: f32,
    },
    Refused {
        cause: String,
    },
    Ended {
        act: Act,
        score: Score,
        latency: Percentiles,
        round_trip: Percentiles,
    },
}

struct Story<'a> {
    rig: Rig,
    control: Control,
    screen: Screen,
    tell: &'a dyn Fn(Event),
    subject: Simulation,
    guide: Guide,
    lockstep: bool,
    seq: u64,
    due: Instant,
    /// Nanoseconds, for each bin of the act.
    round_trips: Vec<u64>,
    latencies: Vec<u64>,
}

pub fn play(options: Options, endpoints: Endpoints, screen: Screen, tell: &dyn Fn(Event)) -> Result<()> {
    let mut story = Story {
        rig: Rig::connect(&endpoints.inputs, &endpoints.predictions, None)?,
        control: Control::new(&endpoints.http.to_string(), None),
        screen,
        tell,
        subject: subject(options.seed),
        guide: Guide::default(),
        lockstep: options.lockstep,
        seq: 0,
        due: Instant::now(),
        round_trips: Vec::new(),
        latencies: Vec::new(),
    };
    story.rig.await_idle()?;
    story.control.send::<Value>("POST", "/v1/sessions", &json!({"subject": "simulated"}))?;
    tell(Event::Started(endpoints));
    story.calibrate(Act::Calibration)?;
    let first_day = story.steer(Act::FirstDay)?;
    story.subject.next_day(TURNOVER);
    story.steer(Act::NextDay)?;
    for _ in 0..CALIBRATION_ATTEMPTS {
        story.calibrate(Act::Recalibration)?;
        // As at a real rig, a calibration that leaves control poor is followed by another.
        if story.steer(Act::Recovered)?.targets_a_minute >= first_day.targets_a_minute / 2.0 {
            break;
        }
    }
    story.lockstep = false;
    std::iter::repeat(Act::Encore).take_while(|_| options.stay).try_for_each(|act| story.steer(act).map(drop))
}

impl Story<'_> {
    /// A refusal, which someone at the console can bring about, is met with another block of trials.
    fn calibrate(&mut self, act: Act) -> Result<()> {
        (self.tell)(Event::Began { act });
        let mut attempts = 0;
        let CalibrationReply { summary, report } = loop {
            let mut score = Score::default();
            while score.trials < CALIBRATION_TRIALS {
                self.trial(act, &mut score)?;
            }
            // A trial is certain to be in the history once a later frame has been answered.
            self.bin(act, &score)?;
            attempts += 1;
            match self.control.send("POST", "/v1/calibrations", &json!({"last_trials": CALIBRATION_TRIALS})) {
                Err(error) if error.is::<ApiError>() && attempts < CALIBRATION_ATTEMPTS => {
                    (self.tell)(Event::Refused { cause: error.to_string() });
                }
                reply => break reply?,
            }
        };
        let (id, trials, r2, linear_r2) = (summary.id, summary.trials, summary.r2, report.linear_r2);
        (self.tell)(Event::Calibrated { id, trials, r2, linear_r2 });
        Ok(())
    }

    fn steer(&mut self, act: Act) -> Result<Score> {
        (self.tell)(Event::Began { act });
        (self.round_trips, self.latencies) = Default::default();
        let percentiles = |nanoseconds: &[u64]| Percentiles::among(nanoseconds.iter().copied());
        let (mut score, mut advised) = (Score::default(), false);
        while score.seconds < CLOSED_LOOP_S {
            let trial = self.trial(act, &mut score)?;
            let seconds = (trial.end - trial.go) as f32 * BIN.as_secs_f32();
            let latency = percentiles(&self.latencies);
            (self.tell)(Event::Trial { hit: !trial.failed, seconds, score, latency });
            if !advised && let Some(advice) = self.control.status()?.drift.and_then(|drift| drift.advice) {
                advised = true;
                (self.tell)(Event::Advice { advice });
            }
        }
        let (latency, round_trip) = (percentiles(&self.latencies), percentiles(&self.round_trips));
        (self.tell)(Event::Ended { act, score, latency, round_trip });
        Ok(score)
    }

    fn trial(&mut self, act: Act, score: &mut Score) -> Result<Trial> {
        loop {
            let ended = self.bin(act, score)?;
            score.add(ended.as_ref());
            if let Some(trial) = ended {
                return Ok(trial);
            }
        }
    }

    fn bin(&mut self, act: Act, score: &Score) -> Result<Option<Trial>> {
        let (cursor, goal, radius) =
            (self.subject.cursor(), self.subject.goal(), self.subject.target_radius());
        self.guide.watch(cursor, goal);
        let (seq, (counts, hand)) = (self.seq, self.subject.think());
        self.seq += 1;
        let counts = counts.iter().map(|&count| count.into()).collect();
        if !self.lockstep {
            let period = if act.calibrates() { BIN / HURRY } else { BIN };
            // Time lost to a calibration or a busy machine is not made up in a burst.
            self.due = (self.due + period).max(Instant::now() - Duration::from_millis(1));
            self.rig.sleep_until(self.due);
        }
        let sent = Instant::now();
        let prediction = self.rig.step(wire::Frame { seq, counts, ..Default::default() })?;
        self.round_trips.push(sent.elapsed().as_nanos() as u64);
        self.latencies.push(prediction.decode_ns);

        let velocity = match (act, &prediction.values[..]) {
            (Act::Calibration, _) => hand,
            (Act::Recalibration, _) => self.guide.velocity(cursor),
            (_, &[x, y]) if prediction.moves() => [x, y],
            _ => [0.0; 2],
        };
        let label =
            if act.calibrates() { velocity } else { intended_velocity(cursor, goal, radius, velocity) };
        self.rig.send(Kind::Behavior(wire::Behavior { seq, values: label.into(), stream_id: 0 }))?;
        let Score { hits, trials, .. } = *score;
        self.screen.show(Scene { caption: act.caption(), cursor, goal, radius, hits, trials });

        let Some(trial) = self.subject.move_cursor(velocity) else { return Ok(None) };
        if act == Act::Calibration && !trial.failed {
            self.guide.learn();
        }
        let [first_seq, go_seq, end_seq] = [trial.first, trial.go, trial.end].map(|bin| bin as u64);
        let (direction_rad, failed) = (trial.direction, trial.failed);
        self.rig.send(Kind::Trial(wire::Trial {
            first_seq,
            go_seq,
            end_seq,
            direction_rad,
            failed,
            stream_id: 0,
        }))?;
        Ok(Some(trial))
    }
}
