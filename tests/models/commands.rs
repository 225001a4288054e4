use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use spikeline::{
    model::Model,
    recording::{self, Recording},
};

use crate::{BUNDLED, session};

pub fn write_npz(folder: &Path, name: &str, recording: &Recording) -> PathBuf {
    recording::write_npz(recording, File::create(folder.join(name)).unwrap()).unwrap();
    folder.join(name)
}

fn command(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spikeline"));
    command.current_dir(folder).args(words.split(' '));
    command
}

fn spikeline(folder: &Path, words: &str) -> Output {
    command(folder, words).output().unwrap()
}

pub fn json(folder: &Path, words: &str) -> Value {
    let output = spikeline(folder, words);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn error(folder: &Path, words: &str) -> String {
    let output = spikeline(folder, words);
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn training_from_scratch_learns_and_evaluate_scores_it() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_npz(folder, "day.npz", &session(70));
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
    write_npz(folder.path(), "day.npz", &session(20));
    let train = |flags: &str| {
        json(folder.path(), &format!("train day.npz --steps 2 --out new.safetensors --json {flags}"));
        Model::open(Some(&folder.path().join("new.safetensors"))).unwrap()
    };
    let model = train("--seed 1");
    assert_eq!(model.training().steps, BUNDLED.model().training().steps + 2);
    assert_eq!(model.checksum(), train("--seed 1").checksum());
    assert_ne!(model.checksum(), train("--seed 2").checksum());
    assert_eq!(train("--preset paper").apst().unwrap().config().width, 256);
}

#[test]
fn training_refuses_early_and_overwrites_only_models() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let recording = write_npz(folder, "day.npz", &session(6));
    let before = std::fs::read(&recording).unwrap();
    assert!(error(folder, "train day.npz --out day.npz").contains("is not a model"));
    assert_eq!(std::fs::read(&recording).unwrap(), before);
    assert!(error(folder, "train day.npz --out missing/new.safetensors").contains("cannot write"));
    assert!(error(folder, "train day.npz --out new.safetensors").contains("has 6 usable trials"));
    assert!(error(folder, "evaluate day.npz --model day.npz").contains("not a spikeline model"));
}

#[test]
fn an_interrupted_training_resumes_to_the_same_model() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_npz(folder, "day.npz", &session(20));
    let words = "train day.npz --steps 40 --checkpoint-every 0 --out new.safetensors";
    let (model, checkpoint) = (folder.join("new.safetensors"), folder.join("new.safetensors.checkpoint"));
    assert!(spikeline(folder, words).status.success() && !checkpoint.exists());
    let whole = Model::open(Some(&model)).unwrap();

    let (mut training, start) =
        (command(folder, words).stdout(Stdio::null()).spawn().unwrap(), Instant::now());
    while !checkpoint.exists() && start.elapsed() < Duration::from_secs(120) {
        std::thread::sleep(Duration::from_millis(2));
    }
    training.kill().unwrap();
    training.wait().unwrap();
    assert!(error(folder, &format!("{words} --seed 1")).contains("of another training"));
    std::fs::remove_file(&model).unwrap();
    assert!(String::from_utf8(spikeline(folder, words).stderr).unwrap().contains("Resumed"));
    assert_eq!(Model::open(Some(&model)).unwrap().checksum(), whole.checksum());
}

#[test]
fn seven_signed_outputs_and_non_negative_ones_are_learnt() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert!(
        spikeline(folder, "simulate arm.npz --seed 4 --dimensions 7 --bin-ms 50 --trials 110")
            .status
            .success()
    );
    let mut muscles = session(80);
    let pulls =
        muscles.behavior.chunks(2).flat_map(|v| [v[0], -v[0], v[1] + 0.5 * v[0]].map(|pull| pull.max(0.0)));
    (muscles.behavior, muscles.outputs) = (pulls.collect(), 3);
    write_npz(folder, "muscles.npz", &muscles);
    for (name, outputs, signed) in [("arm", 7, true), ("muscles", 3, false)] {
        json(folder, &format!("train {name}.npz --steps 80 --out new.safetensors --json"));
        let facts = json(folder, "inspect new.safetensors --json");
        assert_eq!(
            facts["config"]["profile"]["tuning"],
            serde_json::json!({"svd": {"outputs": outputs, "signed": signed}})
        );
        assert_eq!(facts["outputs"][2], "behavior[2]");
        let scores = json(folder, &format!("evaluate {name}.npz --model new.safetensors --budgets 8 --json"));
        let r2 = |decoder: &str| scores["means"][0][decoder]["r2"].as_f64().unwrap();
        assert!(r2("decoder") > r2("wiener") + 0.05, "{name}: {}", scores["means"]);
    }
    assert!(
        error(folder, "train arm.npz --from new.safetensors --out other.safetensors")
            .contains("the model needs 3")
    );
    assert!(error(folder, "simulate arm.npz").contains("cannot write"));
}

#[test]
fn the_ablations_fill_their_tables() {
    let folder = tempfile::tempdir().unwrap();
    let mut subject = crate::subject();
    write_npz(folder.path(), "old.npz", &subject.record(40));
    write_npz(folder.path(), "new.npz", &subject.record(56));
    let tables =
        json(folder.path(), "ablate --source old.npz --test new.npz --only apst --seeds 1 --effort 1 --json");
    let mut at_32: Vec<f64> =
        tables[0]["rows"].as_array().unwrap().iter().map(|row| row[1][0][3].as_f64().unwrap()).collect();
    at_32.sort_by(f64::total_cmp);
    at_32.dedup();
    assert_eq!(at_32.len(), 5, "each variant is a different network: {tables}");
}

#[cfg(not(feature = "wgpu"))]
#[test]
fn a_build_without_the_gpu_says_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        error(folder.path(), "train day.npz --device wgpu --out new.safetensors").contains("--features wgpu")
    );
}
