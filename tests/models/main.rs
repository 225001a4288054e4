//! The network, its engine, calibration, training and scoring.

mod calibration;
mod classifier;
mod commands;
mod engine;
#[cfg(feature = "wgpu")]
mod gpu;
mod model_file;
mod simulator;

use std::sync::LazyLock;

use spikeline::{
    engine::Plan,
    model::Model,
    recording::Recording,
    simulate::{Setup, Simulation, TaskKind},
};

static BUNDLED: LazyLock<Plan> = LazyLock::new(|| Plan::new(Model::open(None).unwrap()));

/// A centre-out subject with a well-tuned array.
fn subject() -> Simulation {
    Simulation::new(Setup { seed: 4, bin_us: Some(20_000), units: Some(96), task: Some(TaskKind::CentreOut) })
}

fn session(trials: usize) -> Recording {
    subject().record(trials)
}
