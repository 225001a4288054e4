//! A real-time brain-machine interface decoder. `docs/architecture.md` says how the modules fit.

pub mod calibration;
pub mod cli;
pub mod client;
pub mod daemon;
pub mod decoder;
pub mod engine;
pub mod evaluate;
pub mod model;
pub mod recording;
pub mod simulate;
pub mod train;
pub mod wire;
