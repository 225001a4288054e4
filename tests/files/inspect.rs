//! `spikeline inspect`, run as a user would.

use serde_json::{Value, json};

use super::*;

fn inspect(path: &Path, flags: &[&str]) -> Output {
    spikeline().arg("inspect").arg(path).args(flags).output().unwrap()
}

fn facts(path: &Path, flags: &[&str], names: &[&str]) -> Value {
    let output = inspect(path, &[flags, &["--json"]].concat());
    assert!(output.status.success(), "{output:?}");
    let all: Value = serde_json::from_slice(&output.stdout).unwrap();
    names.iter().map(|&name| all[name].clone()).collect()
}

#[test]
fn units_spikes_and_trials_are_counted() {
    let counts = |name, flags| facts(&fixture(name), flags, &["units", "spikes", "trials"]);
    assert_eq!(counts("dandi_000688.nwb", &[]), json!([2, 150, 4]));
    assert_eq!(counts("dandi_000688.nwb", &["--area", "PMd", "--bin-ms", "30"]), json!([1, 50, 4]));
    assert_eq!(counts("binned.nwb", &[]), json!([2, 150, 4]));
    assert_eq!(counts("edges.nwb", &[]), json!([5, 354, 0]));
}

#[test]
fn an_ambiguous_file_is_described_with_its_choices() {
    let output = inspect(&fixture("unusual_names.nwb"), &["--counts", "tx"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.contains("--behavior") && text.contains("hand_vel"), "{text}");
}

#[test]
fn a_bad_file_fails_with_its_name() {
    let output = inspect(&fixture("bad_index.nwb"), &["--json"]);
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert!(String::from_utf8(output.stderr).unwrap().contains("bad_index.nwb"));
}

#[test]
fn a_model_is_described() {
    let (file, model) =
        (tempfile::NamedTempFile::new().unwrap(), spikeline::model::Model::open(None).unwrap());
    model.save(file.path()).unwrap();
    assert_eq!(facts(file.path(), &[], &["format", "checksum"]), json!(["model", model.checksum()]));
}

#[test]
fn a_recording_of_the_daemon_is_described() {
    let file = tempfile::NamedTempFile::new().unwrap();
    export::record(file.path(), 0, 100);
    assert_eq!(
        facts(file.path(), &[], &["format", "subject", "units", "outputs"]),
        json!(["mcap", "a", 3, 2])
    );
}
