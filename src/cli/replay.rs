use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::{
    reading::Reading,
    remote::{Remote, list, table},
};
use crate::{
    client::{
        Rig,
        replay::{Outcome, Replay},
    },
    recording::{self, journal},
};

/// Play a recording into a running daemon, as a rig would
#[derive(clap::Args)]
#[command(
    after_help = "One of the daemon's own recordings is replayed in a new session, with its calibrations,
settings and pauses, and each prediction is compared with the recorded one.

Examples:
  spikeline replay day1.nwb --calibrate-after 32
  spikeline replay 20270102T093000.000Z.mcap --lockstep"
)]
pub struct Args {
    /// An NWB, .npz or MCAP file
    file: PathBuf,
    /// Send each frame as soon as the last is answered, not in real time
    #[arg(long)]
    lockstep: bool,
    /// Calibrate once N successful trials have been sent; implies --inputs-only
    #[arg(long, value_name = "N")]
    calibrate_after: Option<usize>,
    /// From an MCAP file, send only the frames, labels and trials
    #[arg(long)]
    inputs_only: bool,
    /// Where to push inputs [default: asked of the daemon]
    #[arg(long, value_name = "ENDPOINT", requires = "predictions")]
    inputs: Option<String>,
    /// Where to subscribe [default: asked of the daemon]
    #[arg(long, value_name = "ENDPOINT", requires = "inputs")]
    predictions: Option<String>,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (control, mut options) = (self.remote.control()?, self.reading.options());
        let [inputs, predictions] = match self.inputs.zip(self.predictions) {
            Some(endpoints) => endpoints.into(),
            None => {
                let status = control.status()?;
                options.bin_us.get_or_insert(status.bin_us);
                control.locate(&status.endpoints)
            }
        };
        let connect = || Rig::connect(&inputs, &predictions, self.remote.keys()?.as_ref());
        let (rig, bar) = (connect()?, ProgressBar::no_length());
        let Self { lockstep, calibrate_after, .. } = self;
        let replay =
            Replay { rig: &rig, control: &control, lockstep, calibrate_after, progress: &|| bar.inc(1) };
        // Any other file, and a damaged one, is for `open` to read or to refuse.
        let outcome = match journal::Reader::open(&self.file) {
            Ok(reader) if !self.inputs_only && calibrate_after.is_none() => replay.journal(reader),
            _ => {
                let recording = recording::open(&self.file, &options)?;
                bar.set_length(recording.bins() as u64);
                replay.bins(&recording)
            }
        };
        bar.finish_and_clear();
        let outcome = outcome.with_context(|| format!("replaying {}", self.file.display()))?;
        self.remote.print(&outcome, describe)?;
        let rejected = outcome.statuses.get("rejected") == Some(&outcome.frames);
        ensure!(!rejected, "every frame was rejected: {}", outcome.last_rejection.unwrap_or_default());
        ensure!(outcome.identical == outcome.compared, "the predictions differ from the recorded ones");
        Ok(())
    }
}

fn describe(outcome: &Outcome) -> String {
    let answers = list(outcome.statuses.iter().map(|(status, count)| format!("{count} {status}")));
    let compared = format!("{} of {} predictions", outcome.identical, outcome.compared);
    let rows = [("frames", outcome.frames.to_string()), ("answers", answers)];
    table(rows.into_iter().chain((outcome.compared > 0).then_some(("identical", compared))))
}
