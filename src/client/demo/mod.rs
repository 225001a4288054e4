//! Two days of a simulated subject, played against a daemon of the demo's own.

mod compare;
mod guide;
mod score;
mod story;

use std::{net::SocketAddr, thread, time::Duration};

use anyhow::Result;
pub use compare::{Comparison, compare};
use crossbeam_channel::RecvTimeoutError;
pub use score::Score;
pub use story::{Act, Event};

use crate::{
    daemon::{Config, Daemon},
    simulate::{Setup, Simulation, TaskKind},
};

const BIN: Duration = Duration::from_millis(20);
const UNITS: usize = 192;
pub const CALIBRATION_TRIALS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub seed: u64,
    pub http: SocketAddr,
    /// Send each frame as soon as the last is answered.
    pub lockstep: bool,
    /// After the last act, go on in real time until a signal.
    pub stay: bool,
}

fn subject(seed: u64) -> Simulation {
    let bin_us = Some(BIN.as_micros() as u32);
    Simulation::new(Setup { seed, bin_us, units: Some(UNITS), task: Some(TaskKind::CentreOut) })
}

/// Runs to the end of the story, or until a signal stops the daemon.
pub fn run(options: Options, mut tell: impl FnMut(&Event) -> Result<()>) -> Result<()> {
    // Free ports and a directory of its own keep the demo apart from any real daemon, and its rigs.
    let state = tempfile::Builder::new().prefix("spikeline-demo-").tempdir()?;
    let daemon = Daemon::start(Config {
        bin_ms: BIN.as_secs_f64() * 1e3,
        inputs: "tcp://127.0.0.1:0".into(),
        predictions: "tcp://127.0.0.1:0".into(),
        http: options.http,
        state_dir: Some(state.path().into()),
        ..Config::default()
    })?;
    let (endpoints, screen) = (daemon.endpoints.clone(), daemon.screen.clone());
    let (teller, events) = crossbeam_channel::unbounded();
    // On a thread that is left behind if a signal takes the daemon away in the middle of a step.
    thread::spawn(move || {
        let outcome = story::play(options, endpoints, screen, &|event| _ = teller.send(Ok(event)));
        outcome.or_else(|error| teller.send(Err(error)))
    });
    let outcome = loop {
        match events.recv_timeout(Duration::from_millis(50)) {
            _ if !daemon.is_running() => break Ok(()),
            Err(RecvTimeoutError::Disconnected) => break Ok(()),
            Err(RecvTimeoutError::Timeout) => {}
            Ok(event) => {
                if let Err(error) = event.and_then(|event| tell(&event)) {
                    break Err(error);
                }
            }
        }
    };
    daemon.stop().and(outcome)
}
