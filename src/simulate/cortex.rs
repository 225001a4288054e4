//! Motor cortex: Poisson units that mix signals of the movement, each at its own leads.

use std::{array, collections::VecDeque};

use rand::{RngExt, rngs::StdRng};

use super::{
    random::{Vector, ZERO, any_direction, log_uniform, normal, normal_vector, poisson, wander},
    style::{Style, TaskKind},
    subject::{Intent, MOTOR_DELAY_S},
};

/// Velocity, acceleration, position, plan, the second harmonic and a slow copy of velocity.
const VECTORS: usize = 6;
const MUSCLES: usize = 3;
/// Speed, its slow copy, holding effort, engagement, preparation, the launch, then the muscles.
const SCALARS: usize = 6 + MUSCLES;
const NOISES: usize = 3;
const SIGNALS: usize = 2 * VECTORS + SCALARS + NOISES;
const LONGEST_DELAY_S: f32 = 0.55;

type Signals = [f32; SIGNALS];

/// What all units of one array have in common.
struct Population {
    rate_hz: f32,
    rate_spread: f32,
    depth: f32,
    depth_spread: f32,
    vector_sizes: [f32; VECTORS],
    /// Mean and spread of the weights on each scalar signal and each noise.
    scalar_sizes: [[f32; 2]; SCALARS + NOISES],
    /// How far a unit's preferred directions for velocity and the other vectors agree.
    alignment: f32,
    /// Preferred directions lean towards one direction, and towards one axis.
    lean: Vector,
    axis: Vector,
    lead_s: f32,
    lead_spread_s: f32,
    /// The size of each unit's second, differently timed response.
    echo: f32,
    /// From 0, a rate that grows linearly with its drive, to a more expansive one.
    expansion: f32,
    /// Below 1, the response to speed saturates.
    compression: f32,
    drift: f32,
    muscles: [[Vector; 2]; MUSCLES],
    noise_memories_s: [f32; NOISES],
    /// Noise that looks like movement, which no number of units averages out.
    confusion: f32,
    gain_noise: f32,
}

struct Unit {
    rate_hz: f32,
    /// Two responses: the delay in ticks, and the weights.
    responses: [(usize, Signals); 2],
    drift: f32,
}

pub struct Cortex {
    population: Population,
    units: Vec<Unit>,
    tick_s: f32,
    /// Running sums of the signals, newest first, so that a bin's mean is one difference.
    sums: VecDeque<Signals>,
    noises: [f32; NOISES],
    /// x and y of the confusion, and the gain.
    misreading: [f32; 3],
    slow_velocity: Vector,
    recent_velocity: Vector,
    slow_speed: f32,
    engaged: f32,
    ticks: usize,
}

impl Population {
    fn draw(style: &Style, rng: &mut StdRng) -> Self {
        let load = if style.kind == TaskKind::Isometric { 2.0 } else { 1.0 };
        let vector_sizes =
            [1.0, 0.5, 0.4 * load, 0.55, 0.35, 0.8].map(|most| most * rng.random_range(0.0..1.0f32));
        let common = log_uniform(rng, 0.25..2.5);
        let scalar = |at: usize| {
            let [mean, spread] = match at {
                0 => [0.8 * common, 0.8],
                1 => [0.5 * common, 0.6],
                2 => [0.12 * load * common, 0.2],
                3 | 4 => [0.1 * common, 0.3],
                5 => [0.9 * common, 0.6 * common.sqrt()],
                6..SCALARS => [0.0, 0.9],
                SCALARS => [0.25 * common, 0.15],
                _ => [0.0, 0.4],
            };
            [mean * rng.random_range(0.0..1.0), spread * rng.random_range(0.1..1.0)]
        };
        let scalar_sizes = array::from_fn(scalar);
        Self {
            rate_hz: log_uniform(rng, 1.5..22.0),
            rate_spread: rng.random_range(0.5..1.5),
            depth: log_uniform(rng, 0.45..2.2),
            depth_spread: rng.random_range(0.3..0.9),
            vector_sizes: array::from_fn(|at| {
                if at == 0 { 0.4 + 0.6 * vector_sizes[0] } else { vector_sizes[at] }
            }),
            scalar_sizes,
            alignment: rng.random_range(0.0..0.9),
            lean: normal_vector(rng) * 0.25,
            axis: any_direction(rng) * rng.random_range(0.0..0.4),
            lead_s: rng.random_range(0.03..0.15),
            lead_spread_s: log_uniform(rng, 0.015..0.12),
            echo: rng.random_range(0.0..0.6),
            expansion: rng.random_range(0.0..0.3),
            compression: rng.random_range(0.6..1.1),
            drift: log_uniform(rng, 0.04..0.35),
            muscles: array::from_fn(|_| {
                let pull = any_direction(rng);
                [pull, pull * rng.random_range(0.0..0.4) * load]
            }),
            noise_memories_s: array::from_fn(|_| log_uniform(rng, 0.03..2.0)),
            confusion: log_uniform(rng, 0.02..0.16),
            gain_noise: rng.random_range(0.05..0.3),
        }
    }

    fn draw_unit(&self, rng: &mut StdRng, tick_s: f32) -> Unit {
        let depth = self.depth * (self.depth_spread * (normal(rng) - self.depth_spread / 2.0)).exp();
        let rate_hz = (self.rate_hz * (self.rate_spread * normal(rng)).exp()).min(70.0);
        let lead_s = self.lead_s + self.lead_spread_s * normal(rng);
        let responses = [(1.0, 0.0), (self.echo, 0.12)].map(|(size, scatter_s)| {
            let preferred = normal_vector(rng);
            let preferred = preferred + self.axis * preferred.conj() + self.lean;
            let mut weights = [0.0; SIGNALS];
            for (at, (pair, size)) in weights.chunks_exact_mut(2).zip(self.vector_sizes).enumerate() {
                let shared = if at == 0 { 1.0 } else { self.alignment };
                let weight =
                    (preferred * shared + normal_vector(rng) * (1.0 - shared * shared).sqrt()) * size * 0.7;
                pair.copy_from_slice(&[weight.re, weight.im]);
            }
            for (weight, [mean, spread]) in weights[2 * VECTORS..].iter_mut().zip(self.scalar_sizes) {
                *weight = mean + spread * normal(rng);
            }
            let delay_s = (MOTOR_DELAY_S - lead_s + scatter_s * normal(rng)).clamp(0.0, LONGEST_DELAY_S);
            // Fast units are modulated less, relative to their rate.
            let scale = size * depth * (rate_hz / 8.0).max(1.0).powf(-0.35);
            ((delay_s / tick_s).round() as usize, weights.map(|weight| weight * scale))
        });
        Unit { rate_hz, responses, drift: normal(rng) }
    }
}

impl Cortex {
    pub fn new(style: &Style, rng: &mut StdRng, units: usize, tick_s: f32, ticks_per_bin: usize) -> Self {
        let population = Population::draw(style, rng);
        Self {
            units: (0..units).map(|_| population.draw_unit(rng, tick_s)).collect(),
            population,
            tick_s,
            sums: vec![[0.0; SIGNALS]; (LONGEST_DELAY_S / tick_s) as usize + 2 + ticks_per_bin].into(),
            noises: [0.0; NOISES],
            misreading: [0.0; 3],
            slow_velocity: ZERO,
            recent_velocity: ZERO,
            slow_speed: 0.0,
            engaged: 0.0,
            ticks: 0,
        }
    }

    /// A night passes: each electrode finds a new unit with this chance, and the rest change their rates.
    pub fn next_day(&mut self, rng: &mut StdRng, turnover: f64) {
        for unit in &mut self.units {
            if rng.random_bool(turnover) {
                *unit = self.population.draw_unit(rng, self.tick_s);
            } else {
                unit.rate_hz *= (0.25 * normal(rng)).exp();
            }
        }
    }

    pub fn tick(&mut self, style: &Style, rng: &mut StdRng, intent: &Intent) {
        let (population, tick_s) = (&self.population, self.tick_s);
        self.noises =
            array::from_fn(|at| wander(rng, self.noises[at], tick_s, population.noise_memories_s[at]));
        self.misreading =
            array::from_fn(|at| wander(rng, self.misreading[at], tick_s, [0.15, 0.15, 1.5][at]));
        let [x, y, gain] = self.misreading;
        let velocity = intent.velocity * (intent.velocity.norm() + 0.05).powf(population.compression - 1.0);
        let velocity = velocity * (population.gain_noise * gain).exp();
        let speed = velocity.norm();
        let acceleration = (velocity - self.recent_velocity) / 0.03 * style.stroke_s.min(0.8) / 3.0;
        self.recent_velocity += (velocity - self.recent_velocity) * tick_s / 0.03;
        self.slow_velocity += (velocity - self.slow_velocity) * tick_s / 0.2;
        self.slow_speed += (speed - self.slow_speed) * tick_s / 0.3;
        self.engaged += (intent.engaged - self.engaged) * tick_s / 0.1;

        let position = intent.position / (intent.position.norm() / 1.5).max(1.0);
        let confused = velocity + Vector::new(x, y) * population.confusion * (1.0 + 2.0 * self.slow_speed);
        let vectors = [
            confused,
            acceleration,
            position,
            intent.plan,
            velocity * velocity / (speed + 0.05),
            self.slow_velocity,
        ];
        let muscles =
            population.muscles.map(|[moving, holding]| (velocity * moving + position * holding).re.max(0.0));
        let scalars =
            [speed, self.slow_speed, position.norm(), self.engaged, intent.plan.norm(), intent.launch];
        let signals = vectors
            .iter()
            .flat_map(|vector| [vector.re, vector.im])
            .chain(scalars)
            .chain(muscles)
            .chain(self.noises);

        let mut sum = self.sums[0];
        sum.iter_mut().zip(signals).for_each(|(sum, signal)| *sum += signal);
        self.sums.pop_back();
        self.sums.push_front(sum);
        self.ticks += 1;
        // Keeps the running sums small enough for single precision.
        if self.ticks.is_multiple_of(1024) {
            self.sums.iter_mut().for_each(|past| *past = array::from_fn(|at| past[at] - sum[at]));
        }
        let drifting = self.ticks % 64;
        for unit in self.units.iter_mut().skip(drifting).step_by(64) {
            unit.drift = wander(rng, unit.drift, 64.0 * tick_s, 150.0);
        }
    }

    /// The counts of the bin that ends now.
    pub fn fire(&self, rng: &mut StdRng, ticks_per_bin: usize, counts: &mut [u8]) {
        let mean_at = |delay: usize| -> Signals {
            array::from_fn(|at| {
                (self.sums[delay][at] - self.sums[delay + ticks_per_bin][at]) / ticks_per_bin as f32
            })
        };
        let means: Vec<Signals> = (0..self.sums.len() - ticks_per_bin).map(mean_at).collect();
        for (count, unit) in counts.iter_mut().zip(&self.units) {
            let [(first, first_weights), (second, second_weights)] = &unit.responses;
            let terms: Signals = array::from_fn(|at| {
                first_weights[at] * means[*first][at] + second_weights[at] * means[*second][at]
            });
            let thirds: [f32; SIGNALS / 3] =
                array::from_fn(|at| terms[at] + terms[at + SIGNALS / 3] + terms[at + 2 * SIGNALS / 3]);
            let drive = thirds.iter().sum::<f32>() + self.population.drift * unit.drift;
            let gain = if drive < 0.0 {
                drive.exp()
            } else {
                1.0 + drive + self.population.expansion * drive * drive
            };
            *count = poisson(rng, (unit.rate_hz * gain).min(250.0) * self.tick_s * ticks_per_bin as f32);
        }
    }
}
