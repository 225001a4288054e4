//! How one simulated subject moves and what its task asks. Every number is drawn anew for each.

use rand::{RngExt, rngs::StdRng};

use super::random::log_uniform;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TaskKind {
    /// Reaches to eight targets and back.
    CentreOut,
    /// Reaches from one random target straight on to the next.
    RandomTarget,
    /// Quick pulses of force against a load that pulls the cursor back.
    Isometric,
    /// Many small overlapping corrections, as under brain control.
    SlowCursor,
}

impl TaskKind {
    pub const ALL: [Self; 4] = [Self::CentreOut, Self::RandomTarget, Self::Isometric, Self::SlowCursor];

    pub fn draw(rng: &mut StdRng) -> Self {
        match rng.random_range(0..20) {
            0..6 => Self::CentreOut,
            6..9 => Self::RandomTarget,
            9..17 => Self::Isometric,
            _ => Self::SlowCursor,
        }
    }
}

/// Times are seconds, and lengths are shares of the reach.
#[derive(Clone, Debug)]
pub struct Style {
    pub kind: TaskKind,
    pub returns_to_centre: bool,
    /// Targets are this much nearer along y than along x.
    pub squash: f32,
    pub target_radius: f32,
    pub hold_s: f32,
    /// From the trial's start to its go cue.
    pub wait_s: f32,
    /// The target shows during the wait, so the subject can plan.
    pub cued_early: bool,
    pub rest_s: f32,
    /// Aimless movements a second, while resting.
    pub fidget_hz: f32,
    pub reaction_s: f32,
    pub visual_delay_s: f32,
    /// How long one full reach takes.
    pub stroke_s: f32,
    /// Below 1, speed peaks early.
    pub skew: f32,
    /// The share of the remaining way that one stroke aims to cover.
    pub stroke_gain: f32,
    /// From one stroke's start to the next decision, as a share of its duration.
    pub decision_gap: f32,
    /// How much slower the way back is.
    pub return_slowness: f32,
    /// Spread of a stroke's length, and of its angle in radians.
    pub aim_noise: f32,
    /// Sideways bow of a stroke.
    pub curvature: f32,
    /// Tremor as a share of peak speed, and its frequency.
    pub tremor: f32,
    pub tremor_hz: f32,
    /// Movement that the recorded cortex knows nothing of, as a share of the speed.
    pub motor_noise: f32,
}

impl Style {
    pub fn draw(kind: TaskKind, rng: &mut StdRng) -> Self {
        let (slow, isometric) = (kind == TaskKind::SlowCursor, kind == TaskKind::Isometric);
        let returns_to_centre = kind != TaskKind::RandomTarget && (!slow || rng.random_bool(0.5));
        let stroke_s = match kind {
            TaskKind::Isometric => 0.22..0.55,
            TaskKind::SlowCursor => 0.6..1.6,
            _ => 0.35..1.0,
        };
        let rest_s = if rng.random_bool(0.15) { 2.0..6.0 } else { 0.2..2.0 };
        Self {
            kind,
            returns_to_centre,
            squash: rng.random_range(0.6f32..1.3).min(1.0),
            target_radius: rng.random_range(0.12..0.28),
            hold_s: rng.random_range(0.1..0.6),
            wait_s: if returns_to_centre { rng.random_range(0.2..1.0) } else { rng.random_range(0.0..0.2) },
            cued_early: returns_to_centre && rng.random_bool(if isometric { 0.25 } else { 0.55 }),
            rest_s: if returns_to_centre || rng.random_bool(0.3) { log_uniform(rng, rest_s) } else { 0.0 },
            fidget_hz: rng.random_range(-0.3f32..0.4).max(0.0),
            reaction_s: rng.random_range(0.14..0.36),
            visual_delay_s: rng.random_range(0.06..0.18),
            stroke_s: log_uniform(rng, stroke_s),
            skew: rng.random_range(0.7..1.05),
            stroke_gain: if slow { rng.random_range(0.2..0.5) } else { rng.random_range(0.85..1.15) },
            decision_gap: if slow { rng.random_range(0.15..0.4) } else { rng.random_range(0.5..1.1) },
            return_slowness: log_uniform(rng, if isometric { 1.2..5.0 } else { 1.0..2.0 }),
            aim_noise: rng.random_range(if isometric { 0.1..0.32 } else { 0.04..0.22 }),
            curvature: rng.random_range(0.0..0.35),
            tremor: log_uniform(rng, if isometric { 0.03..0.18 } else { 0.005..0.08 }),
            tremor_hz: rng.random_range(1.5..5.0),
            motor_noise: log_uniform(rng, 0.03..0.25),
        }
    }

    /// A typical stroke's peak speed, in reaches a second.
    pub fn peak_speed(&self) -> f32 {
        1.875 / self.stroke_s * self.stroke_gain.sqrt()
    }
}
