use std::path::PathBuf;

use anyhow::{Context, Result};

use super::remote::{Remote, list, table};
use crate::daemon::{ActivationRequest, CalibrationReply, CalibrationRequest, CalibrationSummary};

/// Calibrate the running daemon on the trials that it has collected
#[derive(clap::Args)]
#[command(after_help = "Examples:
  spikeline calibrate --last-trials 32
  spikeline calibrate --exclude 3,17 --preview
  spikeline calibrate --file morning.nwb
  spikeline calibrate --roll-back")]
pub struct Args {
    /// Use the newest N usable trials [default: all in the history]
    #[arg(long, value_name = "N", conflicts_with = "stored")]
    last_trials: Option<usize>,
    /// Use only the trials with these ids
    #[arg(long, value_name = "IDS", value_delimiter = ',', conflicts_with = "stored")]
    trials: Option<Vec<u64>>,
    /// Leave out the trials with these ids
    #[arg(long, value_name = "IDS", value_delimiter = ',', conflicts_with = "stored")]
    exclude: Vec<u64>,
    /// The speed of a reach, for trials that have only a direction
    #[arg(long, value_name = "SPEED", conflicts_with = "stored")]
    peak_speed: Option<f32>,
    /// Take the trials from a recording of the same units
    #[arg(long, value_name = "FILE", conflicts_with = "stored")]
    file: Option<PathBuf>,
    /// The file's behaviour series [default: the velocity]
    #[arg(long, value_name = "NAME", requires = "file")]
    behavior: Option<String>,
    /// The layout of the frames that the file's calibration will serve [default: the current one]
    #[arg(long, value_name = "NAME", requires = "file")]
    layout: Option<String>,
    /// Store and report the calibration, but keep the live one
    #[arg(long, conflicts_with = "stored")]
    preview: bool,
    /// Accept one that is worse than the live one, or of another subject or layout
    #[arg(long)]
    force: bool,
    /// List the stored calibrations
    #[arg(long, group = "stored")]
    list: bool,
    /// Activate a stored calibration
    #[arg(long, value_name = "ID", group = "stored")]
    activate: Option<u64>,
    /// Go back to the calibration that was active before
    #[arg(long, group = "stored")]
    roll_back: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (control, force) = (self.remote.control()?, self.force);
        if self.list {
            let stored: Vec<CalibrationSummary> = control.get("/v1/calibrations")?;
            let lines = |stored: &Vec<_>| stored.iter().map(|one| summarise(one) + "\n").collect();
            return self
                .remote
                .print(&stored, |stored| if stored.is_empty() { "none".into() } else { lines(stored) });
        }
        if self.roll_back || self.activate.is_some() {
            let id = self.activate.or(control.status()?.previous_calibration_id);
            let request =
                ActivationRequest { id: Some(id.context("no calibration was active before")?), force };
            return self.remote.print(&control.send("PUT", "/v1/calibrations/active", &request)?, summarise);
        }
        let Self { last_trials, trials, exclude, peak_speed, .. } = self;
        let request =
            CalibrationRequest { last_trials, trials, exclude, activate: !self.preview, force, peak_speed };
        let reply = match &self.file {
            None => control.send("POST", "/v1/calibrations", &request)?,
            Some(file) => {
                let ids = |ids: &Vec<u64>| ids.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
                let exclude = Some(ids(&request.exclude)).filter(|ids| !ids.is_empty());
                let query = serde_urlencoded::to_string([
                    ("last_trials", last_trials.map(|trials| trials.to_string())),
                    ("trials", request.trials.as_ref().map(ids)),
                    ("exclude", exclude),
                    ("peak_speed", peak_speed.map(|speed| speed.to_string())),
                    ("activate", Some(request.activate.to_string())),
                    ("force", Some(force.to_string())),
                    ("behavior", self.behavior),
                    ("layout", self.layout),
                ])?;
                control.upload(file, &query)?
            }
        };
        self.remote.print(&reply, describe)
    }
}

pub fn summarise(summary: &CalibrationSummary) -> String {
    let CalibrationSummary { id, created, subject, layout, units, trials, r2, .. } = summary;
    let named =
        [subject, layout].map(|name| if name.is_empty() { String::new() } else { format!(", {name:?}") });
    let (created, live) = (created.strftime("%F %R UTC"), if summary.active { " (live)" } else { "" });
    format!("{id}{live}: R² {r2:.2} on {trials} trials of {units} units, {created}{}", named.concat())
}

fn describe(CalibrationReply { summary, report }: &CalibrationReply) -> String {
    let figure = |r2: Option<f32>| r2.map_or("none".into(), |r2| format!("{r2:.2}"));
    let (network, live) = (figure(report.network_r2), figure(report.live_r2));
    let directions =
        report.directions.iter().map(|direction| format!("{}°: {}", direction.degrees, direction.trials));
    let masked = report
        .masked_units
        .iter()
        .map(|masked| format!("{} ({:?})", masked.unit, masked.reason).to_lowercase());
    let rows = [
        ("calibration", summarise(summary)),
        (
            "other R²",
            format!("network {network}, linear {:.2}, the one that was live {live}", report.linear_r2),
        ),
        ("linear share", format!("{:.0} %", 100.0 * report.linear_weight)),
        ("trials", list(&report.trials_used)),
        ("directions", list(directions)),
        ("masked units", list(masked)),
    ];
    let dropped = report
        .trials_dropped
        .iter()
        .map(|trial| ("dropped", format!("trial {}: {}", trial.id, trial.reason)));
    table(
        rows.into_iter()
            .chain(dropped)
            .chain(report.warnings.iter().map(|warning| ("warning", warning.clone()))),
    )
}
