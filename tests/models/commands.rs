use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
};

use npyz::{WriterBuilder, npz::NpzWriter};
use serde_json::Value;
use spikeline::{
    model::Model,
    recording::{Recording, Trial},
};

use crate::{BUNDLED, session};

fn write_npz(folder: &Path, recording: &Recording) -> PathBuf {
    let path = folder.join("day.npz");
    let mut archive = NpzWriter::create(&path).unwrap();
    let mut put = |name: &str, columns: usize, values: Vec<f64>| {
        let shape = [values.len() / columns, columns].map(|size| size as u64);
        let shape = &shape[..columns.min(2)];
        let mut array =
            archive.array(name, Default::default()).unwrap().default_dtype().shape(shape).begin_nd().unwrap();
        array.extend(values).unwrap();
        array.finish().unwrap();
    };
    put("counts", recording.units, recording.counts.iter().map(|&count| count.into()).collect());
    put("behavior", recording.outputs, recording.behavior.iter().map(|&value| value.into()).collect());
    put("bin_ms", 1, vec![20.0]);
    let times =
        |bin: fn(&Trial) -> usize| recording.trials.iter().map(|trial| bin(trial) as f64 * 0.02).collect();
    put("trial_start_time", 1, times(|trial| trial.first));
    put("trial_go_cue_time", 1, times(|trial| trial.go));
    put("trial_stop_time", 1, times(|trial| trial.end));
    put(
        "trial_target_dir",
        1,
        recording.trials.iter().map(|trial| trial.direction.unwrap().into()).collect(),
    );
    path
}

fn spikeline(folder: &Path, words: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_spikeline")).current_dir(folder).args(words.split(' ')).output().unwrap()
}

fn json(folder: &Path, words: &str) -> Value {
    let output = spikeline(folder, words);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn error(folder: &Path, words: &str) -> String {
    let output = spikeline(folder, words);
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn training_from_scratch_learns_and_evaluate_scores_it() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_npz(folder, &session(70));
    let kept_back = json(folder, "train day.npz --from-scratch --steps 60 --out new.safetensors --json");
    assert_eq!(kept_back["scores"].as_array().unwrap().len(), 2);
    let scores = json(folder, "evaluate day.npz --model new.safetensors --budgets 8 --json");
    let r2 = |decoder: &str| scores["means"][0][decoder]["r2"].as_f64().unwrap();
    assert!(r2("decoder") > r2("wiener") && r2("wiener") > 0.2, "{scores}");
    assert!(
        error(folder, "evaluate --simulated 1 --bin-ms 30 --model new.safetensors")
            .contains("bins of 20 ms, not 30")
    );
    assert!(error(folder, "evaluate day.npz --budgets 60").contains("would reach trial 51"));
}

#[test]
fn a_seed_fixes_the_model_and_training_starts_from_the_bundled_one() {
    let folder = tempfile::tempdir().unwrap();
    write_npz(folder.path(), &session(20));
    let train = |flags: &str| {
        json(folder.path(), &format!("train day.npz --steps 2 --out new.safetensors --json {flags}"));
        Model::open(Some(&folder.path().join("new.safetensors"))).unwrap()
    };
    let model = train("--seed 1");
    assert_eq!(model.description().steps, BUNDLED.model().description().steps + 2);
    assert_eq!(model.checksum(), train("--seed 1").checksum());
    assert_ne!(model.checksum(), train("--seed 2").checksum());
    assert_eq!(train("--preset paper").config().width, 256);
}

#[test]
fn training_refuses_early_and_overwrites_only_models() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let recording = write_npz(folder, &session(6));
    let before = std::fs::read(&recording).unwrap();
    assert!(error(folder, "train day.npz --out day.npz").contains("is not a model"));
    assert_eq!(std::fs::read(&recording).unwrap(), before);
    assert!(error(folder, "train day.npz --out missing/new.safetensors").contains("cannot write"));
    assert!(error(folder, "train day.npz --out new.safetensors").contains("has 6 rewarded trials"));
    assert!(error(folder, "evaluate day.npz --model day.npz").contains("not a spikeline model"));
}
