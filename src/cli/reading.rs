//! The flags of every command that reads recordings.

use crate::recording::{AngleUnit, ReadOptions};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Reading files")]
pub struct Reading {
    /// Bin width in milliseconds [default: the file's own, or 20 for spike times]
    #[arg(long = "bin-ms", value_name = "MS", value_parser = microseconds)]
    bin_us: Option<u32>,
    /// The behaviour series to decode, several with commas between, or "none" [default: the velocity]
    #[arg(long, value_name = "NAME")]
    behavior: Option<String>,
    /// The series of binned counts, where it is not found by its name
    #[arg(long, value_name = "NAME")]
    counts: Option<String>,
    /// Keep only the units of these brain areas, such as M1 or M1,PMd
    #[arg(long, value_name = "AREAS")]
    area: Option<String>,
    /// The trials' column of go cue times, or "none" to use their starts
    #[arg(long, value_name = "NAME")]
    go_column: Option<String>,
    /// The trials' column of target angles or positions, or "none"
    #[arg(long, value_name = "NAME")]
    direction_column: Option<String>,
    /// The unit of the target angles [default: told from their range]
    #[arg(long, value_name = "UNIT")]
    direction_unit: Option<AngleUnit>,
    /// The trials' column of outcomes, or "none" to use every trial
    #[arg(long, value_name = "NAME")]
    result_column: Option<String>,
    /// The outcome of a rewarded trial [default: R, success, correct, true, 1 and the like]
    #[arg(long, value_name = "VALUE")]
    rewarded: Option<String>,
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        let flags = self.clone();
        ReadOptions {
            bin_us: flags.bin_us,
            behavior: flags.behavior,
            counts: flags.counts,
            area: flags.area,
            go_column: flags.go_column,
            direction_column: flags.direction_column,
            direction_unit: flags.direction_unit,
            result_column: flags.result_column,
            rewarded: flags.rewarded,
            max_array_bytes: None,
        }
    }
}

fn microseconds(milliseconds: &str) -> Result<u32, &'static str> {
    match milliseconds.parse::<f64>() {
        Ok(ms) if (1.0..=1000.0).contains(&ms) => Ok((ms * 1000.0).round() as u32),
        _ => Err("expected milliseconds from 1 to 1000"),
    }
}
