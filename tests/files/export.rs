//! The daemon's recordings, read directly and through `spikeline export`. pytest checks the NWB with pynwb.

use std::{fs, os::unix::fs::PermissionsExt};

use prost::Message;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use spikeline::{
    recording::journal::{Header, Topic, Writer},
    wire::{self, input::Kind},
};

use super::*;

/// A session with lost bins, gaps, restarts, stray frames, missing labels, and trials of every kind.
pub fn record(path: &Path, seed: u64, frames: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let (bin_us, started) = ([20_000, 33_333][seed as usize % 2], jiff::Timestamp::UNIX_EPOCH);
    let header =
        Header { subject: "a".into(), bin_us, directions: 8, model_checksum: String::new(), started };
    let mut writer = Writer::new(fs::File::create(path).unwrap(), &header).unwrap();
    writer.write(Topic::Changes, 0, b"{\"paused\": false}").unwrap();
    let input = |kind| wire::Input { kind: Some(kind) }.encode_to_vec();
    let mut seq = 1;
    for frame in 0..frames {
        let mut write = |topic, message: Vec<u8>| writer.write(topic, frame * 25_000_000, &message).unwrap();
        seq = [seq + 3, seq + 50, 1].get(random.random_range(0..100)).copied().unwrap_or(seq + 1);
        let units = if random.random_bool(0.02) { 2 } else { 3 };
        let counts = (0..units).map(|_| random.random_range(0..260)).collect();
        write(Topic::Inputs, input(Kind::Frame(wire::Frame { seq, counts, ..Default::default() })));
        let answer = wire::Prediction { seq, status: 1, values: vec![1.0, 2.0], ..Default::default() };
        write(Topic::Predictions, answer.encode_to_vec());
        if random.random_bool(0.9) {
            let values = vec![random.random(), random.random()];
            write(Topic::Inputs, input(Kind::Behavior(wire::Behavior { seq, values, stream_id: 0 })));
        }
        if frame % 10 == 9 {
            let trial = wire::Trial {
                first_seq: seq.saturating_sub(12),
                go_seq: (seq + 1).saturating_sub(random.random_range(0..12)),
                end_seq: seq + 1,
                direction_rad: random.random_bool(0.8).then(|| random.random_range(0..20) as f32),
                failed: random.random_bool(0.2),
                stream_id: 0,
            };
            write(Topic::Inputs, input(Kind::Trial(trial)));
        }
    }
    writer.finish().unwrap();
}

fn export(recording: &Path, out: &Path, flags: &[&str]) -> Output {
    spikeline().arg("export").arg(recording).arg("--out").arg(out).args(flags).output().unwrap()
}

#[test]
fn an_export_reads_back_as_the_same_recording() {
    for (seed, frames) in [1, 2, 9, 20, 300, 300, 300, 3000].into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["day.mcap", "day.nwb"].map(|name| folder.path().join(name));
        record(&paths[0], seed as u64, frames);
        let output = export(&paths[0], &paths[1], &[]);
        assert!(output.status.success(), "{output:?}");
        // As text, where NaN equals NaN.
        let read = |path: PathBuf| format!("{:?}", recording::open(&path, &ReadOptions::default()).unwrap());
        let [direct, exported] = paths.map(read);
        assert!(direct == exported, "seed {seed}:\n{direct}\n{exported}");
    }
}

#[test]
fn an_export_is_private_and_replaces_nothing_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let [recording, out] = ["day.mcap", "day.nwb"].map(|name| folder.path().join(name));
    record(&recording, 0, 50);
    fs::write(&out, "precious").unwrap();
    assert!(String::from_utf8(export(&recording, &out, &[]).stderr).unwrap().contains("--force"));
    assert!(!export(&fixture("edges.nwb"), &out, &["--force"]).status.success());
    assert_eq!(fs::read(&out).unwrap(), b"precious");
    assert!(!export(&recording, &recording, &["--force"]).status.success());
    assert!(export(&recording, &out, &["--force"]).status.success());
    assert_eq!(fs::metadata(&out).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    let error = recording::open(&recording, &options(|o| o.bin_us = Some(30_000))).unwrap_err();
    assert!(error.to_string().contains("20 ms bins"), "{error}");
}
