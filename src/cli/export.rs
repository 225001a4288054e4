use std::path::PathBuf;

use anyhow::ensure;

use crate::recording::export::{Subject, export};

/// Turn one of the daemon's recordings into an NWB file
#[derive(clap::Args)]
#[command(after_help = "Example:
  spikeline export session.mcap --out session.nwb --species 'Macaca mulatta' --sex M --age P8Y")]
pub struct Args {
    recording: PathBuf,
    /// The NWB file to write
    #[arg(long)]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    /// The subject's species, in Latin
    #[arg(long)]
    species: Option<String>,
    /// The subject's sex: male, female, other or unknown
    #[arg(long, default_value = "U", value_parser = ["M", "F", "O", "U"])]
    sex: String,
    /// The subject's age as an ISO 8601 duration or range; the default means any age
    #[arg(long, default_value = "P0D/")]
    age: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let Self { recording, out, force, species, sex, age, json } = self;
        if let Ok(existing) = out.canonicalize() {
            ensure!(recording.canonicalize().ok() != Some(existing), "--out is the recording itself");
            ensure!(force, "{} exists; --force replaces it", out.display());
        }
        let written = export(&recording, &out, &Subject { species, sex, age }, force)?;
        let (out, bins, units, trials) = (out.display(), written.bins(), written.units, written.trials.len());
        match json {
            true => println!(
                "{}",
                serde_json::json!({"out": out.to_string(), "bins": bins, "units": units, "trials": trials})
            ),
            false => println!("wrote {out}: {bins} bins of {units} units, {trials} trials"),
        }
        Ok(())
    }
}
