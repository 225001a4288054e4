//! The rig's side: it shows targets, watches the cursor and marks trials.

use std::f32::consts::TAU;

use rand::{RngExt, rngs::StdRng, seq::SliceRandom};

use super::{
    random::{Vector, ZERO, any_direction, log_uniform},
    style::Style,
};
use crate::recording::Trial;

const TIMEOUT_S: f32 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Between trials: back to the centre if the task has one, then a pause.
    Rest,
    /// The trial has begun, and the go cue has not come.
    Wait,
    Go,
}

pub struct Task {
    pub phase: Phase,
    /// Where the cursor should be now.
    pub goal: Vector,
    /// This trial's target.
    pub target: Vector,
    trial: Trial,
    /// Counts down the rest or the wait.
    left_s: f32,
    in_phase_s: f32,
    held_s: f32,
    /// The rest of a shuffled block of the eight directions; empty where targets are drawn freely.
    block: Vec<u8>,
    in_blocks: bool,
}

impl Task {
    pub fn new(rng: &mut StdRng) -> Self {
        Self {
            phase: Phase::Rest,
            goal: ZERO,
            target: ZERO,
            trial: Trial { id: 0, first: 0, go: 0, end: 0, direction: None, failed: false },
            left_s: 0.5,
            in_phase_s: 0.0,
            held_s: 0.0,
            block: Vec::new(),
            in_blocks: rng.random_bool(0.5),
        }
    }

    /// Takes the cursor at the end of a bin, and returns the trial if it ends before `next_bin`.
    /// A cursor that cannot find its way back is put there.
    pub fn step(
        &mut self,
        style: &Style,
        rng: &mut StdRng,
        cursor: &mut Vector,
        next_bin: usize,
        bin_s: f32,
    ) -> Option<Trial> {
        self.left_s -= bin_s;
        self.in_phase_s += bin_s;
        let off = (*cursor - self.goal).norm();
        match self.phase {
            Phase::Rest if self.left_s <= 0.0 && (off < 0.3 || self.left_s < -2.0) => {
                if off >= 0.3 {
                    *cursor = self.goal;
                }
                self.target = self.next_target(style, rng);
                let direction = Some((self.target - self.goal).arg());
                self.trial = Trial { id: self.trial.id + 1, first: next_bin, direction, ..self.trial };
                self.enter(Phase::Wait, style.wait_s * log_uniform(rng, 0.6..1.7));
            }
            Phase::Wait if self.left_s <= 0.0 => {
                (self.trial.go, self.goal) = (next_bin, self.target);
                self.enter(Phase::Go, 0.0);
            }
            Phase::Go => {
                self.held_s = if off < style.target_radius { self.held_s + bin_s } else { 0.0 };
                if self.held_s >= style.hold_s || self.in_phase_s >= TIMEOUT_S {
                    let failed = self.held_s < style.hold_s;
                    if style.returns_to_centre {
                        self.goal = ZERO;
                    }
                    self.enter(Phase::Rest, style.rest_s * log_uniform(rng, 0.5..2.0));
                    return Some(Trial { end: next_bin, failed, ..self.trial });
                }
            }
            _ => {}
        }
        None
    }

    fn enter(&mut self, phase: Phase, left_s: f32) {
        (self.phase, self.left_s, self.in_phase_s, self.held_s) = (phase, left_s, 0.0, 0.0);
    }

    fn next_target(&mut self, style: &Style, rng: &mut StdRng) -> Vector {
        if !style.returns_to_centre {
            let candidates =
                std::iter::repeat_with(|| self.goal + any_direction(rng) * rng.random_range(0.5..1.4));
            return candidates.take(100).find(|target| target.norm() < 1.3).unwrap_or(ZERO);
        }
        if self.block.is_empty() || !self.in_blocks {
            self.block = (0..8).collect();
            self.block.shuffle(rng);
        }
        let along = Vector::cis(f32::from(self.block.pop().unwrap_or(0)) * TAU / 8.0);
        along / along.re.hypot(along.im / style.squash)
    }
}
