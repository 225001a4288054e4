use std::{io::IsTerminal, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Result;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

use super::remote::{print, table};
use crate::daemon::{Config, Daemon, Endpoints, config::Drill};

/// Run the daemon: frames in and predictions out over ZeroMQ, the operator over HTTP
#[derive(clap::Args)]
#[command(after_help = "Flags override the configuration file.

Examples:
  spikeline serve
  spikeline serve --model reach.safetensors --bin-ms 30
  spikeline serve --config rig.toml --check")]
pub struct Args {
    /// A TOML configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A model from `train` [default: the bundled one]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The width of a frame's bin in milliseconds [default: 20]
    #[arg(long, value_name = "MS")]
    bin_ms: Option<f64>,
    /// Evenly spaced directions to give probabilities for [default: 8]
    #[arg(long, value_name = "N")]
    directions: Option<usize>,
    /// Where rigs PUSH frames, behaviour and trials [default: tcp://127.0.0.1:5570]
    #[arg(long, value_name = "ENDPOINT")]
    inputs: Option<String>,
    /// Where predictions are published [default: tcp://127.0.0.1:5571]
    #[arg(long, value_name = "ENDPOINT")]
    predictions: Option<String>,
    /// Also take inputs from the publisher at this endpoint
    #[arg(long, value_name = "ENDPOINT")]
    subscribe: Option<String>,
    /// Where HTTP is served [default: 127.0.0.1:5572]
    #[arg(long, value_name = "ADDRESS")]
    http: Option<SocketAddr>,
    /// Where calibrations and recordings are kept [default: ~/.local/state/spikeline]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The speed of a reach, to calibrate on trials that have only a direction
    #[arg(long, value_name = "SPEED")]
    peak_speed: Option<f32>,
    /// The daemon.toml that `keygen` wrote; peers then need its client.toml
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    /// Check the configuration, the model and the keys, and do not start
    #[arg(long)]
    check: bool,
    /// Print the endpoints as one line of JSON once they are open
    #[arg(long)]
    json: bool,
    /// Make the decoding thread fail at its first frame, to rehearse a restart
    #[arg(long, value_name = "FAULT", hide_short_help = true)]
    drill: Option<Drill>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        config.model = self.model.or(config.model);
        config.bin_ms = self.bin_ms.unwrap_or(config.bin_ms);
        config.directions = self.directions.unwrap_or(config.directions);
        config.inputs = self.inputs.unwrap_or(config.inputs);
        config.predictions = self.predictions.unwrap_or(config.predictions);
        config.subscribe = self.subscribe.or(config.subscribe);
        config.http = self.http.unwrap_or(config.http);
        config.state_dir = self.state_dir.or(config.state_dir);
        config.calibration.peak_speed = self.peak_speed.or(config.calibration.peak_speed);
        config.security.keys = self.keys.or(config.security.keys);
        config.drill = self.drill;
        if self.check {
            Daemon::check(&config)?;
            return print(self.json, &serde_json::json!({"valid": true}), |_| {
                "the configuration is valid".into()
            });
        }
        let _logging = start_logging("info");
        let daemon = Daemon::start(config)?;
        let endpoints = daemon.endpoints.clone();
        // A full pipe must not hold up a stop.
        std::thread::spawn(move || print(self.json, &endpoints, describe));
        if daemon.wait().is_err() {
            // The cause has been logged. Printing it again could block on a stuck pipe, and prevent a restart.
            std::process::exit(1);
        }
        Ok(())
    }
}

fn describe(Endpoints { inputs, predictions, http }: &Endpoints) -> String {
    table([
        ("inputs", inputs.clone()),
        ("predictions", predictions.clone()),
        ("http", format!("http://{http}/")),
    ])
}

/// Logs to standard error from a thread of its own, dropping lines rather than waiting.
pub fn start_logging(default_level: &str) -> Logging {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(1024).finish(std::io::stderr());
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_level));
    let colour = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(writer)
        .with_target(false)
        .with_ansi(colour)
        .init();
    // The default hook writes to standard error itself, and would wait for it.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Logging(Some(guard))
}

/// Flushes the log when dropped, unless its pipe is stuck.
pub struct Logging(Option<WorkerGuard>);

impl Drop for Logging {
    fn drop(&mut self) {
        // A guard that cannot flush complains on standard output, which may be stuck too.
        let (guard, (flushing, flushed)) = (self.0.take(), crossbeam_channel::bounded::<()>(0));
        std::thread::spawn(move || drop((guard, flushing)));
        let _ = flushed.recv_timeout(Duration::from_secs(1));
    }
}
