use anyhow::Result;

use super::{
    calibrate::summarise,
    remote::{Remote, list, table},
};
use crate::daemon::{Percentiles, Status};

/// Show what the running daemon is doing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  spikeline status
  spikeline status --http rig-1:5572 --keys client.toml --json")]
pub struct Args {
    #[command(flatten)]
    remote: Remote,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.remote.print(&self.remote.control()?.status()?, describe)
    }
}

fn describe(status: &Status) -> String {
    let Status { counters, output, recording, .. } = status;
    let or_none = |text: Option<String>| text.unwrap_or("none".into());
    let times = |times: Percentiles| {
        format!("p50 {:.0} µs, p99 {:.0} µs, max {:.0} µs", times.p50_us, times.p99_us, times.max_us)
    };
    let cause = if status.cause.is_empty() { String::new() } else { format!(" ({})", status.cause) };
    let stream = status
        .stream
        .as_ref()
        .map(|it| format!("{} units, layout {:?}, at seq {}", it.units, it.layout, it.seq));
    let drift = status.drift.as_ref().map(|drift| {
        let (dead, runaway) = (list(&drift.dead_units), list(&drift.runaway_units));
        format!(
            "{:.2} (recalibrate above {}); dead: {dead}; runaway: {runaway}",
            drift.score, drift.threshold
        )
    });
    let limit = or_none(status.speed_limit.map(|limit| format!("{limit:.3}")));
    let faults = [
        (counters.gaps, "gaps"),
        (counters.artefact_bins, "artefact bins"),
        (counters.rejected, "rejected frames"),
        (status.missed_deadlines, "missed deadlines"),
        (status.malformed_messages, "malformed messages"),
        (counters.ignored, "ignored labels or trials"),
    ];
    let rows = [
        ("state", format!("{}{cause}{}", status.state, if status.paused { "; PAUSED" } else { "" })),
        ("subject", or_none(Some(status.subject.clone()).filter(|subject| !subject.is_empty()))),
        ("stream", or_none(stream)),
        ("frames", format!("{} of {} ms", counters.frames, f64::from(status.bin_us) / 1e3)),
        ("history", format!("{} bins, {} trials", status.history_bins, status.history_trials)),
        ("calibration", or_none(status.calibration.as_ref().map(summarise))),
        ("masked units", list(&status.masked_units)),
        ("drift", or_none(drift)),
        (
            "output",
            format!("gain {}, smoothing {} ms, speed limit {limit}", output.gain, output.smoothing_ms),
        ),
        ("latency", times(status.timings.recent_latency)),
        ("jitter", times(status.timings.jitter)),
        (
            "faults",
            list(
                faults.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")),
            ),
        ),
        ("recording", or_none(recording.path.clone())),
    ];
    let ignored = status.last_ignored.iter().map(|cause| ("last ignored", cause.clone()));
    table(
        rows.into_iter()
            .chain(ignored)
            .chain(status.warnings.iter().map(|warning| ("WARNING", warning.clone()))),
    )
}
