//! What the targets share: seeds, a calibrated decoder, and what must hold of any result.

use std::{
    fs, panic,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use spikeline::{
    calibration::{Calibration, Request, calibrate},
    decoder::{Decoder, Live, Settings},
    engine::Plan,
    model::Model,
    recording::{self, ReadOptions, Recording},
    simulate::{Setup, Simulation, TaskKind},
    wire::{Behavior, Frame, Prediction, Trial, input::Kind},
};
use tempfile::NamedTempFile;

pub const BIN_US: u32 = 20_000;

pub static PLAN: LazyLock<Plan> = LazyLock::new(|| Plan::new(Model::open(None).unwrap()));

static SESSION: LazyLock<Recording> = LazyLock::new(|| {
    let setup = Setup { seed: 4, bin_us: Some(BIN_US), units: Some(16), task: Some(TaskKind::CentreOut) };
    Simulation::new(setup).record(24)
});

pub static CALIBRATION: LazyLock<Calibration> =
    LazyLock::new(|| calibrate(&PLAN, &SESSION, &Request::default()).unwrap());

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Adds to a target's corpus. libFuzzer runs `init` before it reads that.
pub fn seed(target: &str, name: &str, bytes: impl AsRef<[u8]>) {
    let corpus = in_repository("fuzz/corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    fs::write(corpus.join(name), bytes).unwrap();
}

/// The names and contents of the test suite's files.
pub fn fixtures(extension: &str) -> impl Iterator<Item = (String, Vec<u8>)> {
    let paths =
        fs::read_dir(in_repository("tests/files/fixtures")).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(move |path| path.extension().is_some_and(|found| found == extension))
        .map(|path| (path.file_name().unwrap().to_string_lossy().into(), fs::read(path).unwrap()))
}

/// A few labelled frames and a trial, which `CALIBRATION` serves.
pub fn traffic() -> Vec<Kind> {
    let bin = |bin: usize| {
        let (seq, counts) = (bin as u64, SESSION.counts_at(bin).iter().map(|&count| count.into()).collect());
        [
            Kind::Frame(Frame { seq, counts, bin_us: BIN_US, ..Frame::default() }),
            Kind::Behavior(Behavior { seq, values: vec![1.0, -1.0], stream_id: 0 }),
        ]
    };
    let trial = Trial { first_seq: 1, go_seq: 2, end_seq: 6, direction_rad: Some(1.0), ..Trial::default() };
    (0..8).flat_map(bin).chain([Kind::Trial(trial)]).collect()
}

pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

/// `recording::open` turns a library's panic into an error. One of our own still ends the run.
pub fn tolerate_library_panics() {
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|at| at.file().contains("/registry/src/")) {
            abort(panic);
        }
    }));
}

pub fn opens(bytes: &[u8]) -> bool {
    let options = ReadOptions { max_array_bytes: Some(4 << 20), ..ReadOptions::default() };
    let surveyed = recording::survey(file_of(bytes).path(), &options);
    surveyed.inspect(|(recording, _)| assert_consistent(recording)).is_ok()
}

pub fn assert_consistent(recording: &Recording) {
    let bins = recording.bins();
    assert_eq!(recording.counts.len(), bins * recording.units);
    assert_eq!(recording.behavior.len(), bins * recording.outputs);
    assert!([0, bins].contains(&recording.scored.len()));
    assert_eq!(recording.runs().map(|run| run.len()).sum::<usize>(), bins);
    for trial in &recording.trials {
        assert!([trial.first, trial.go, trial.end, bins].is_sorted(), "{trial:?}");
        assert!(trial.direction.is_none_or(f32::is_finite), "{trial:?}");
    }
}

/// Its history is short, so that a small input overflows it.
pub fn decoder() -> Decoder {
    Decoder::new(Settings { bin_us: BIN_US, directions: 8, history: Duration::from_millis(400) })
}

/// Whatever passes a calibration's check must decode.
pub fn decode_with(plan: &Plan, calibration: &Calibration) {
    if calibration.check(plan).is_ok() {
        let mut decoder = decoder();
        decoder.install(Some(Live::new(plan, 1, "", calibration, &[])));
        let limit = decoder.output.limit(calibration.peak_speed);
        for (seq, count) in (0..).zip([0, 1, 0, 255, 2]) {
            assert_safe(decoder.feed(seq, &vec![count; calibration.units]), limit);
        }
    }
}

pub fn assert_safe(prediction: &Prediction, speed_limit: f32) {
    let Prediction { values, direction_probabilities, .. } = prediction;
    assert!(values.iter().chain(direction_probabilities).all(|value| value.is_finite()), "{prediction:?}");
    let speed = values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    assert!(speed <= if prediction.moves() { speed_limit.into() } else { 0.0 }, "{prediction:?}");
}
