//! Random draws and plane geometry that the simulator's parts share.

use std::{f32::consts::TAU, ops::Range};

use faer::c32;
use rand::{RngExt, rngs::StdRng};
use rand_distr::StandardNormal;

/// A point or a velocity in the plane. As a complex number, it rotates by multiplying.
pub type Vector = c32;

pub const ZERO: Vector = Vector::new(0.0, 0.0);

pub fn normal(rng: &mut StdRng) -> f32 {
    rng.sample(StandardNormal)
}

pub fn normal_vector(rng: &mut StdRng) -> Vector {
    Vector::new(normal(rng), normal(rng))
}

pub fn any_direction(rng: &mut StdRng) -> Vector {
    Vector::cis(rng.random_range(0.0..TAU))
}

pub fn log_uniform(rng: &mut StdRng, range: Range<f32>) -> f32 {
    rng.random_range(range.start.ln()..range.end.ln()).exp()
}

/// One step of noise with unit variance that forgets over `memory_s`.
pub fn wander(rng: &mut StdRng, value: f32, step_s: f32, memory_s: f32) -> f32 {
    let keep = (-step_s / memory_s).exp();
    keep * value + (1.0 - keep * keep).sqrt() * normal(rng)
}

/// By inversion, which is the quickest way for the small means of spike counts.
pub fn poisson(rng: &mut StdRng, mean: f32) -> u8 {
    let (mut left, mut chance, mut count) = (rng.random::<f32>(), (-mean).exp(), 0);
    while left > chance && count < 100 {
        (left, count) = (left - chance, count + 1);
        chance *= mean / f32::from(count);
    }
    count
}
