//! The daemon's settings, and the TOML file that holds them.

use std::{
    env, fs,
    net::SocketAddr,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use super::{open_ephys::OpenEphys, zmq};
use crate::decoder::{Output, Settings};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The bundled model if absent.
    pub model: Option<PathBuf>,
    pub bin_ms: f64,
    pub directions: usize,
    pub inputs: String,
    pub predictions: String,
    pub http: SocketAddr,
    /// A publisher of inputs to connect to, besides listening on `inputs`.
    pub subscribe: Option<String>,
    pub state_dir: Option<PathBuf>,
    pub history_minutes: f64,
    pub calibration: Calibrating,
    pub output: Output,
    pub recording: Recording,
    pub security: Security,
    pub realtime: Realtime,
    pub open_ephys: Option<OpenEphys>,
    #[serde(skip)]
    pub drill: Option<Drill>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Calibrating {
    pub peak_speed: Option<f32>,
    pub keep_bursts: bool,
    pub max_age_hours: f64,
    pub max_upload_mb: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recording {
    pub enabled: bool,
    pub directory: Option<PathBuf>,
    pub min_free_mb: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Security {
    pub keys: Option<PathBuf>,
    pub private_network: bool,
    pub allowed_hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Realtime {
    /// The most of a core spent awake around the time that a frame is due.
    pub spin_percent: f64,
    pub busy_poll: bool,
    pub cpu: Option<usize>,
    pub fifo_priority: Option<i32>,
    pub lock_memory: bool,
}

/// A failure of the decoding thread at its first frame, to rehearse what supervises the daemon.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Drill {
    Hang,
    Panic,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model: None,
            bin_ms: 20.0,
            directions: 8,
            inputs: "tcp://127.0.0.1:5570".into(),
            predictions: "tcp://127.0.0.1:5571".into(),
            http: ([127, 0, 0, 1], 5572).into(),
            subscribe: None,
            state_dir: None,
            history_minutes: 15.0,
            calibration: Calibrating::default(),
            output: Output::default(),
            recording: Recording::default(),
            security: Security::default(),
            realtime: Realtime::default(),
            open_ephys: None,
            drill: None,
        }
    }
}

impl Default for Calibrating {
    fn default() -> Self {
        Self { peak_speed: None, keep_bursts: false, max_age_hours: 12.0, max_upload_mb: 4096 }
    }
}

impl Default for Recording {
    fn default() -> Self {
        Self { enabled: true, directory: None, min_free_mb: 256 }
    }
}

impl Default for Realtime {
    fn default() -> Self {
        Self { spin_percent: 6.0, busy_poll: false, cpu: None, fifo_priority: None, lock_memory: false }
    }
}

/// A text file, in the encoding that its byte order mark names, else UTF-8.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

impl Config {
    /// Paths in the file are relative to its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let mut config: Self =
            toml::from_str(&read_text(path)?).with_context(|| path.display().to_string())?;
        let garbled = format!("{config:?}").contains(char::REPLACEMENT_CHARACTER);
        ensure!(!garbled, "{}: a value is not valid text; save the file as UTF-8", path.display());
        let Self { model, state_dir, recording, security, .. } = &mut config;
        for file in [model, state_dir, &mut recording.directory, &mut security.keys].into_iter().flatten() {
            *file = path.parent().unwrap_or(path).join(&file);
        }
        Ok(config)
    }

    pub fn check(&self) -> Result<()> {
        let within = |name: &str, value: f64, range: RangeInclusive<f64>| {
            let (least, most) = (range.start(), range.end());
            ensure!(range.contains(&value), "{name} is {value}, and must be from {least} to {most}");
            Ok(())
        };
        within("bin_ms", self.bin_ms, 1.0..=500.0)?;
        within("directions", self.directions as f64, 2.0..=360.0)?;
        within("history_minutes", self.history_minutes, 0.01..=240.0)?;
        within("calibration.max_age_hours", self.calibration.max_age_hours, 1e-6..=1e6)?;
        within("calibration.peak_speed", self.calibration.peak_speed.map_or(1.0, f64::from), 1e-6..=1e9)?;
        within("realtime.spin_percent", self.realtime.spin_percent, 0.0..=50.0)?;
        within("realtime.cpu", self.realtime.cpu.unwrap_or(0) as f64, 0.0..=1023.0)?;
        within("realtime.fifo_priority", self.realtime.fifo_priority.map_or(1.0, f64::from), 1.0..=99.0)?;
        self.output.check().map_err(|cause| anyhow!("output.{cause}"))?;

        let Security { keys, private_network, .. } = &self.security;
        let mut endpoints = vec![("http", self.http.ip().is_loopback())];
        for (name, endpoint) in [("inputs", &self.inputs), ("predictions", &self.predictions)] {
            endpoints.push((name, zmq::is_local(endpoint).context(name)?));
        }
        if let Some(endpoint) = &self.subscribe {
            endpoints.push(("subscribe", zmq::is_local(endpoint).context("subscribe")?));
        }
        for (name, local) in endpoints {
            ensure!(
                local || keys.is_some() || *private_network,
                "{name} is off loopback: set security.keys (see `spikeline keygen`), \
                 or state security.private_network = true"
            );
        }
        if let Some(source) = &self.open_ephys {
            source.check().context("open_ephys")?;
            ensure!(
                zmq::is_local(&source.endpoint).context("open_ephys.endpoint")? || *private_network,
                "open_ephys.endpoint is off loopback and the plugin has no keys: \
                 state security.private_network = true"
            );
        }
        Ok(())
    }

    pub fn decoder(&self) -> Settings {
        let history = Duration::from_secs_f64(self.history_minutes * 60.0);
        Settings { bin_us: (self.bin_ms * 1000.0).round() as u32, directions: self.directions, history }
    }

    pub fn max_calibration_age(&self) -> Duration {
        Duration::from_secs_f64(self.calibration.max_age_hours * 3600.0)
    }

    /// The configured one, else systemd's, else the user's.
    pub fn state_directory(&self) -> Result<PathBuf> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let users = || variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
        let directory = self.state_dir.clone().or_else(|| variable("STATE_DIRECTORY"));
        directory.or_else(|| Some(users()?.join("spikeline"))).context("no home directory; pass --state-dir")
    }
}
