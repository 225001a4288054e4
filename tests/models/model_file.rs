use std::path::Path;

use spikeline::{
    calibration::{Request, calibrate},
    engine::Plan,
    model::{Config, Model},
};

use crate::{BUNDLED, engine::random_model, session};

#[test]
fn a_saved_model_comes_back_whole() {
    let (folder, model) = (tempfile::tempdir().unwrap(), Model::from(random_model(Config::small(), 1)));
    let path = folder.path().join("model.safetensors");
    model.save(&path).unwrap();
    let loaded = Model::open(Some(&path)).unwrap();
    assert_eq!(loaded.apst().unwrap().description, model.apst().unwrap().description);
    assert_eq!(Model::from(loaded.apst().unwrap().clone()).checksum(), model.checksum());
    assert_ne!(Model::from(random_model(Config::small(), 2)).checksum(), model.checksum());
}

#[test]
fn any_damage_is_an_error() {
    let bytes = BUNDLED.model().to_bytes();
    for at in (0..bytes.len()).step_by(bytes.len() / 97).chain((0..9000).step_by(53)) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        assert!(Model::from_bytes(&flipped).is_err(), "byte {at}");
        assert!(Model::from_bytes(&bytes[..at]).is_err(), "cut at {at}");
    }
}

#[test]
fn a_later_format_is_named() {
    let mut bytes = BUNDLED.model().to_bytes();
    let key = br#""spikeline_format":"1"#;
    let at = bytes.windows(key.len()).position(|part| part == key).unwrap();
    bytes[at + key.len() - 1] = b'2';
    assert!(Model::from_bytes(&bytes).unwrap_err().contains("version \"2\""));
}

#[test]
fn the_sample_of_format_1_still_decodes() {
    let model =
        Model::open(Some(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/format-1.safetensors")))
            .unwrap();
    let report = calibrate(&Plan::new(model), &session(32), &Request::default()).unwrap().report;
    assert!(report.network_r2.unwrap() > 0.6, "{:?}", report.network_r2);
}

#[test]
fn the_presets_have_their_stated_sizes() {
    assert_eq!((Model::from(random_model(Config::paper(), 0)).parameters() as f32 / 1e5).round(), 35.0);
    assert_eq!(BUNDLED.model().apst().unwrap().config(), &Config::small());
    assert!(BUNDLED.model().to_bytes().len() <= 4_000_000);
}
