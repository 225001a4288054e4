//! Recordings on disk. Each format is read into a `Session`, which is then binned in one way.

mod arrays;
mod grid;
mod hdf5;
mod npz;
mod nwb;
mod series;
mod session;
mod trials;

use std::{
    fs::File,
    io::Read,
    panic,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use super::{Recording, journal};

/// The most memory that one array of a file, or the binned counts, may take.
pub const MAX_ARRAY_BYTES: usize = 1 << 30;

/// What to take from a file where it leaves a choice.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Spike times are binned at 20 ms unless this says otherwise; binned counts must agree with it.
    pub bin_us: Option<u32>,
    /// Names of behaviour series, separated by commas.
    pub behavior: Option<String>,
    /// The name of a series of binned counts.
    pub counts: Option<String>,
    /// Brain areas whose units to keep, separated by commas.
    pub area: Option<String>,
    pub go_column: Option<String>,
    pub direction_column: Option<String>,
    pub direction_unit: Option<AngleUnit>,
    pub result_column: Option<String>,
    /// The value of the result column that marks a rewarded trial.
    pub rewarded: Option<String>,
    /// Replaces [`MAX_ARRAY_BYTES`].
    pub max_array_bytes: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum AngleUnit {
    Radians,
    Degrees,
}

/// What a file holds beyond its `Recording`, and the choices made in reading it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Contents {
    pub format: &'static str,
    /// Of the chosen units, whether or not they fall in a bin.
    pub spikes: u64,
    pub areas: std::collections::BTreeMap<String, usize>,
    pub behavior: Option<String>,
    pub behavior_unit: Option<String>,
    /// A name for each column of the behaviour.
    pub outputs: Vec<String>,
    pub behavior_series: Vec<String>,
    pub trial_columns: Vec<String>,
    pub go_column: Option<String>,
    pub direction_column: Option<String>,
    pub result_column: Option<String>,
    /// Choices that the options must settle before `open` accepts the file.
    pub undecided: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct ReadError {
    pub path: PathBuf,
    pub cause: String,
}

/// Reads NWB, `.npz` or one of the daemon's recordings, whatever its name ends in.
pub fn open(path: &Path, options: &ReadOptions) -> Result<Recording, ReadError> {
    open_with_contents(path, options).map(|(recording, _)| recording)
}

pub fn open_with_contents(path: &Path, options: &ReadOptions) -> Result<(Recording, Contents), ReadError> {
    let (recording, contents) = survey(path, options)?;
    match contents.undecided.is_empty() {
        true => Ok((recording, contents)),
        false => Err(ReadError { path: path.into(), cause: contents.undecided.join("; ") }),
    }
}

/// Like [`open`], but leaves out what is ambiguous instead of refusing the file.
pub fn survey(path: &Path, options: &ReadOptions) -> Result<(Recording, Contents), ReadError> {
    // The parsers are other people's, and a damaged file must not take the daemon down.
    panic::catch_unwind(|| read(path, options))
        .unwrap_or_else(|_| Err(anyhow!("the file is damaged")))
        .map_err(|cause| ReadError { path: path.into(), cause: format!("{cause:#}") })
}

fn read(path: &Path, options: &ReadOptions) -> Result<(Recording, Contents)> {
    ensure!(path.metadata()?.is_file(), "not a file");
    let mut magic = Vec::new();
    File::open(path)?.take(8).read_to_end(&mut magic)?;
    let mut contents = Contents::default();
    let session = match magic.as_slice() {
        journal::MAGIC => return read_journal(path, options),
        [b'P', b'K', ..] => npz::read(path, options, &mut contents)?,
        _ => nwb::read(path, options, &mut contents)?,
    };
    contents.outputs = session.behavior.iter().flat_map(series::Series::column_names).collect();
    let mut recording = session.bin(options, &mut contents)?;
    recording.name = path.file_stem().unwrap_or_default().to_string_lossy().into();
    Ok((recording, contents))
}

fn read_journal(path: &Path, options: &ReadOptions) -> Result<(Recording, Contents)> {
    ensure!(options.area.is_none(), "the daemon's recordings do not know the units' areas");
    let recording = journal::read(path)?;
    options.check_bin(recording.bin_us, 0)?;
    let contents = Contents {
        format: "mcap",
        spikes: recording.counts.iter().map(|&count| u64::from(count)).sum(),
        behavior: (recording.outputs > 0).then(|| "labels".into()),
        ..Contents::default()
    };
    Ok((recording, contents))
}

impl ReadOptions {
    /// The width of bins that a file has already made, if it is within `slack_us` of any that was asked for.
    fn check_bin(&self, bin_us: u32, slack_us: u32) -> Result<u32> {
        let asked = self.bin_us.unwrap_or(bin_us);
        let [found_ms, asked_ms] = [bin_us, asked].map(|us| f64::from(us) / 1000.0);
        ensure!(
            asked.abs_diff(bin_us) <= slack_us,
            "the counts are in {found_ms} ms bins, and cannot be read in {asked_ms} ms bins"
        );
        Ok(asked)
    }

    /// Refuses an array before it is allocated.
    fn admit(&self, what: &str, shape: &[usize], item_bytes: usize) -> Result<()> {
        let limit = self.max_array_bytes.unwrap_or(MAX_ARRAY_BYTES);
        let bytes = shape.iter().fold(item_bytes, |bytes, &length| bytes.saturating_mul(length.max(1)));
        ensure!(bytes <= limit, "{what} of shape {shape:?} would pass the limit of {} MiB", limit >> 20);
        Ok(())
    }
}

/// The lower-case words of a name such as `hand_vel` or `OpenLoopKinematicsVelocity`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        if before.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.as_ref().escape_debug().to_string()).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
