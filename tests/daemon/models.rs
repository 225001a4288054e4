//! Serving models other than the bundled one.

use std::fs::File;

use serde_json::json;
use spikeline::recording::write_npz;

use crate::harness::*;

fn serving(training: &[&str], recording: &spikeline::recording::Recording, config: &str) -> Server {
    let home = home(&format!("model = 'mine.safetensors'\n{config}"));
    let (file, model) = (home.path().join("day.npz"), home.path().join("mine.safetensors"));
    write_npz(recording, File::create(&file).unwrap()).unwrap();
    printed(spikeline(&["train", text(&file), "--out", text(&model)]).args(training).output().unwrap());
    Server::start_in(home, |_| {})
}

#[test]
fn a_classifier_names_the_direction_and_guards_its_channels() {
    let server = serving(
        &["--arch", "cnn-transformer", "--directions", "4", "--steps", "30"],
        &SESSION,
        "directions = 4",
    );
    let mut player = server.player();
    player.play_trials(16);
    assert!(server.calibrate(json!({}))["direction_accuracy"].as_f64().unwrap() > 0.7);
    let prediction = player.step();
    assert!(prediction.moves() && prediction.direction_probabilities.len() == 4);
    assert!((prediction.direction_probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-4);
    server.send("PUT", "/v1/mask", json!({"units": [0, 1, 2, 3]}));
    assert_eq!(server.refusal("PUT", "/v1/mask", json!({"units": [0, 1, 2, 3, 4]})), "422 missing_channels");
}

#[test]
fn status_names_the_outputs_while_the_model_decodes_them() {
    let mut three = SESSION.clone();
    (three.behavior, three.outputs) =
        (SESSION.behavior.chunks(2).flat_map(|v| [v[0], v[1], v[0] - v[1]]).collect(), 3);
    let server = serving(&["--steps", "1"], &three, "");
    assert_eq!(server.get("/v1/status")["outputs"][2], json!({"name": "behavior[2]", "unit": null}));
    // This rig labels two outputs, which the model does not serve.
    server.player().play_trials(12);
    assert!(server.calibrate(json!({}))["warnings"].to_string().contains("linear decoder"));
    assert_eq!(server.get("/v1/status")["outputs"], json!([]));
}
