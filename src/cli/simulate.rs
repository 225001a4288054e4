use std::{fs::File, io::BufWriter, path::PathBuf};

use anyhow::{Context, Result};
use clap::builder::RangedU64ValueParser as Within;

use crate::{
    recording::{MAX_UNITS, write_npz},
    simulate::{Setup, TaskKind, record_dimensions},
};

/// Write a simulated session, to try the other commands on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  spikeline simulate day1.npz --seed 1
  spikeline simulate arm.npz --dimensions 7 --units 192 --task random-target")]
pub struct Args {
    /// A new .npz file
    file: PathBuf,
    #[arg(long, default_value_t = 0)]
    seed: u32,
    #[arg(long, default_value = "centre-out")]
    task: TaskKind,
    #[arg(long, value_name = "N", default_value_t = 150, value_parser = Within::<usize>::from(1..=2000))]
    trials: usize,
    #[arg(long, value_name = "N", default_value_t = 96, value_parser = Within::<usize>::from(1..=MAX_UNITS as u64))]
    units: usize,
    #[arg(long, value_name = "MS", default_value_t = 20, value_parser = Within::<u32>::from(5..=100))]
    bin_ms: u32,
    /// Dimensions of the velocity
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = Within::<usize>::from(1..=16))]
    dimensions: usize,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let unwritable = || format!("cannot write {}", self.file.display());
        let file = File::create_new(&self.file).with_context(unwritable)?;
        let setup = Setup {
            seed: self.seed.into(),
            bin_us: Some(1000 * self.bin_ms),
            units: Some(self.units),
            task: Some(self.task),
        };
        write_npz(&record_dimensions(setup, self.trials, self.dimensions), BufWriter::new(file))
            .with_context(unwritable)
    }
}
