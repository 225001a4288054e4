//! Reading the files that labs have. `make_fixtures.py` writes the fixtures and says what is in them.

mod damage;
mod export;
mod faults;
mod inspect;
mod layouts;

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
};

use spikeline::recording::{self, ReadOptions, Recording};

fn spikeline() -> Command {
    Command::new(env!("CARGO_BIN_EXE_spikeline"))
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures").join(name)
}

fn options(set: impl FnOnce(&mut ReadOptions)) -> ReadOptions {
    let mut options = ReadOptions::default();
    set(&mut options);
    options
}

fn open(name: &str) -> Recording {
    open_with(name, |_| {})
}

fn open_with(name: &str, set: impl FnOnce(&mut ReadOptions)) -> Recording {
    recording::open(&fixture(name), &options(set)).unwrap()
}

#[track_caller]
fn assert_refused(name: &str, set: impl FnOnce(&mut ReadOptions), expected: &[&str]) {
    let message = recording::open(&fixture(name), &options(set)).unwrap_err().to_string();
    assert!(message.contains(name) && expected.iter().all(|part| message.contains(part)), "{message}");
}

fn some(text: &str) -> Option<String> {
    Some(text.into())
}

fn counts_of(recording: &Recording, unit: usize) -> Vec<u8> {
    (0..recording.bins()).map(|bin| recording.counts_at(bin)[unit]).collect()
}

fn bins_with_spikes(recording: &Recording, unit: usize) -> Vec<usize> {
    (0..recording.bins()).filter(|&bin| recording.counts_at(bin)[unit] > 0).collect()
}

fn unlabelled(recording: &Recording) -> Vec<usize> {
    (0..recording.bins()).filter(|&bin| recording.label_at(bin).is_none()).collect()
}

/// Most fixtures' behaviour is `(t, -2 t)`.
#[track_caller]
fn assert_label_time(recording: &Recording, bin: usize, seconds: f32) {
    let label = recording.label_at(bin).unwrap();
    assert!((label[0] - seconds).abs() < 1e-5 && (label[1] + 2.0 * seconds).abs() < 1e-5, "{label:?}");
}

fn spans(recording: &Recording) -> Vec<[usize; 3]> {
    recording.trials.iter().map(|trial| [trial.first, trial.go, trial.end]).collect()
}

fn failed(recording: &Recording) -> Vec<bool> {
    recording.trials.iter().map(|trial| trial.failed).collect()
}

fn degrees(recording: &Recording) -> Vec<Option<i32>> {
    let directions = recording.trials.iter().map(|trial| trial.direction);
    directions.map(|direction| direction.map(|angle| angle.to_degrees().round() as i32)).collect()
}
