//! A subject who steers with overlapping minimum-jerk strokes, and sees the cursor late.

use std::{collections::VecDeque, f32::consts::TAU};

use rand::{RngExt, rngs::StdRng};

use super::{
    random::{Vector, ZERO, any_direction, log_uniform, normal, normal_vector, wander},
    style::{Style, TaskKind},
    task::{Phase, Task},
};

/// From a command to the hand's movement. A unit's lead is this less its own delay.
pub const MOTOR_DELAY_S: f32 = 0.2;

/// What the cortex is told in one tick. Velocity is a share of the peak speed.
#[derive(Clone, Copy, Default)]
pub struct Intent {
    pub velocity: Vector,
    pub position: Vector,
    /// The direction of a movement that is being prepared.
    pub plan: Vector,
    /// 1 from the reaction to the go cue until the trial ends.
    pub engaged: f32,
    /// A burst, the same for all directions, as the first stroke after the go cue sets off.
    pub launch: f32,
}

struct Stroke {
    way: Vector,
    bow: f32,
    duration_s: f32,
    age_s: f32,
    /// Below 1 where the load does the work.
    effort: f32,
}

/// A value as it was some ticks ago.
struct Delay(VecDeque<Vector>);

impl Delay {
    fn new(seconds: f32, tick_s: f32) -> Self {
        Self(vec![ZERO; (seconds / tick_s).round() as usize].into())
    }

    fn pass(&mut self, value: Vector) -> Vector {
        self.0.push_back(value);
        self.0.pop_front().unwrap_or(value)
    }
}

pub struct Subject {
    tick_s: f32,
    strokes: Vec<Stroke>,
    /// The sum of all strokes begun, and how much of that has been sent to the muscles.
    begun: Vector,
    sent: Vector,
    /// `sent` as far as it should show in the cursor that the subject sees.
    expected: Delay,
    sight: Delay,
    muscles: Delay,
    phase: Phase,
    decide_in_s: f32,
    in_phase_s: f32,
    /// Position and speed of a noise-driven oscillator, and the recent effort that scales it.
    tremor: [Vector; 2],
    vigour: f32,
    slip: [f32; 2],
    plan: Vector,
    /// Since the first stroke after the last go cue; negative until that stroke.
    launched_s: f32,
}

impl Subject {
    pub fn new(style: &Style, tick_s: f32) -> Self {
        Self {
            tick_s,
            strokes: Vec::new(),
            begun: ZERO,
            sent: ZERO,
            expected: Delay::new(style.visual_delay_s + MOTOR_DELAY_S, tick_s),
            sight: Delay::new(style.visual_delay_s, tick_s),
            muscles: Delay::new(MOTOR_DELAY_S, tick_s),
            phase: Phase::Rest,
            decide_in_s: 0.0,
            in_phase_s: 0.0,
            tremor: [ZERO; 2],
            vigour: 0.0,
            slip: [0.0; 2],
            plan: ZERO,
            launched_s: -1.0,
        }
    }

    /// The intent, and the hand's velocity in reaches a second.
    pub fn tick(&mut self, style: &Style, rng: &mut StdRng, task: &Task, cursor: Vector) -> (Intent, Vector) {
        let tick_s = self.tick_s;
        if task.phase != self.phase {
            (self.phase, self.in_phase_s) = (task.phase, 0.0);
            self.launched_s = -1.0;
            self.decide_in_s = style.reaction_s * log_uniform(rng, 0.75..1.4) - MOTOR_DELAY_S;
        }
        self.in_phase_s += tick_s;
        self.decide_in_s -= tick_s;
        // The subject allows for commands whose effect cannot be seen yet.
        let origin = self.sight.pass(cursor) - self.expected.pass(self.sent);
        if self.decide_in_s <= 0.0 {
            self.decide(style, rng, task.goal - origin - self.begun);
        }

        let (mut command, mut driven) = (ZERO, ZERO);
        for stroke in &mut self.strokes {
            let done = |age_s: f32| {
                let phase = (age_s / stroke.duration_s).min(1.0).powf(style.skew);
                let along = phase.powi(3) * (10.0 - 15.0 * phase + 6.0 * phase * phase);
                stroke.way * Vector::new(along, stroke.bow * along * (1.0 - along))
            };
            let velocity = (done(stroke.age_s + tick_s) - done(stroke.age_s)) / tick_s;
            (command, driven) = (command + velocity, driven + velocity * stroke.effort);
            stroke.age_s += tick_s;
        }
        self.strokes.retain(|stroke| stroke.age_s < stroke.duration_s);
        self.sent += command * tick_s;

        let (peak, position) = (style.peak_speed(), origin + self.sent);
        let load = if style.kind == TaskKind::Isometric { 0.3 * position.norm().min(1.5) } else { 0.0 };
        self.vigour += ((command.norm() / peak + load).min(1.5) - self.vigour) * tick_s / 0.25;
        let turn = TAU * style.tremor_hz * tick_s;
        self.tremor[1] +=
            normal_vector(rng) * (1.2 * turn).sqrt() - (self.tremor[0] + self.tremor[1] * 0.6) * turn;
        self.tremor[0] += self.tremor[1] * turn;
        let tremor = self.tremor[1] * style.tremor * (0.08 + 1.6 * self.vigour);
        self.slip = self.slip.map(|slip| wander(rng, slip, tick_s, 0.1));
        let hand = self.muscles.pass(command + tremor * peak);

        let reacted = self.in_phase_s + MOTOR_DELAY_S > style.reaction_s;
        let planning = if task.phase == Phase::Go {
            self.in_phase_s < style.reaction_s
        } else {
            task.phase == Phase::Wait && style.cued_early
        };
        let aim = task.target - position;
        self.plan += (if planning { aim / aim.norm().max(0.5) } else { ZERO } - self.plan) * tick_s / 0.12;
        let engaged = f32::from(task.phase == Phase::Go && reacted);
        if task.phase == Phase::Go
            && (self.launched_s >= 0.0
                || self.strokes.last().is_some_and(|stroke| stroke.age_s < self.in_phase_s))
        {
            self.launched_s = self.launched_s.max(0.0) + tick_s;
        }
        let rise = self.launched_s.max(0.0) / (0.3 * style.stroke_s.min(0.6));
        let launch = (rise * (1.0 - rise).exp()).powi(2);
        let intent = Intent { velocity: driven / peak + tremor, position, plan: self.plan, engaged, launch };
        (intent, hand + Vector::new(self.slip[0], self.slip[1]) * style.motor_noise * hand.norm())
    }

    fn decide(&mut self, style: &Style, rng: &mut StdRng, error: Vector) {
        let resting = self.phase == Phase::Rest;
        let fidgets = resting && rng.random::<f32>() < style.fidget_hz * self.tick_s;
        if !fidgets && error.norm() < style.target_radius * if self.phase == Phase::Go { 0.6 } else { 1.0 } {
            return;
        }
        let aim = if fidgets {
            any_direction(rng) * log_uniform(rng, 0.15..1.0)
        } else {
            error / (error.norm() / 1.5).max(1.0)
        };
        let way = aim * style.stroke_gain * (normal_vector(rng) * style.aim_noise).exp();
        let slowness = if resting && !fidgets { style.return_slowness } else { 1.0 };
        let duration_s = style.stroke_s * slowness * aim.norm().powf(0.25) * (0.15 * normal(rng)).exp();
        let effort = if style.kind == TaskKind::Isometric { slowness.powf(-0.5) } else { 1.0 };
        self.strokes.push(Stroke { way, bow: style.curvature * normal(rng), duration_s, age_s: 0.0, effort });
        self.begun += way;
        self.decide_in_s = duration_s * style.decision_gap * log_uniform(rng, 0.7..1.4);
    }
}
