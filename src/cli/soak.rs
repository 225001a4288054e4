use std::process::Command;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;

use super::remote::{list, print, table};
use crate::client::soak::{self, FRAMES_AN_HOUR, Outcome};

/// Push hours of simulated frames and faults through a daemon of its own, faster than real time
#[derive(clap::Args)]
#[command(
    after_help = "It fails if a frame goes unanswered or unrecorded, or if memory grows. The daemon records to
the temporary directory, about 80 MB for each hour at 192 units.

Example:
  spikeline soak --hours 24"
)]
pub struct Args {
    /// Hours of 20 ms frames
    #[arg(long, default_value_t = 24.0)]
    hours: f64,
    #[arg(long, default_value_t = 192, value_parser = clap::value_parser!(u16).range(8..=4096))]
    units: u16,
    /// Draws the subject and the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let frames = (self.hours * FRAMES_AN_HOUR) as u64;
        ensure!(frames > 0, "--hours must be positive");
        let (mut serve, bar) = (Command::new(std::env::current_exe()?), ProgressBar::new(frames));
        serve.arg("serve");
        let outcome = soak::run(serve, frames, self.units.into(), self.seed, |done| bar.set_position(done))?;
        bar.finish_and_clear();
        print(self.json, &outcome, describe)?;
        ensure!(outcome.passed(), "the soak failed");
        Ok(())
    }
}

fn describe(outcome: &Outcome) -> String {
    let Outcome { sent, seconds, faults, calibrations, unanswered, not_finite, unrecorded, .. } = outcome;
    let growth =
        outcome.growth_mb.map(|growth| format!("{growth:.1} MB from the second quarter to the last"));
    table([
        ("frames", format!("{sent} in {seconds:.0} s, with {faults} faults and {calibrations} calibrations")),
        ("answers", list(outcome.statuses.iter().map(|(status, count)| format!("{count} {status}")))),
        ("failures", format!("{unanswered} unanswered, {not_finite} not finite, {unrecorded} unrecorded")),
        ("resident MB", list(outcome.resident_mb.iter().map(|megabytes| format!("{megabytes:.0}")))),
        ("growth", growth.unwrap_or("judged from an hour up".into())),
    ])
}
