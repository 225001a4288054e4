//! An input is tried as a model file, and as the description of the bundled weights under a true checksum.
#![no_main]

use std::{collections::BTreeMap, sync::LazyLock};

use safetensors::{SafeTensors, tensor::TensorView};
use sha2::{Digest, Sha256};
use spikeline::{engine::Plan, model::Model};
use spikeline_fuzz::{CALIBRATION, PLAN, decode_with, seed};

static BUNDLED: LazyLock<Vec<u8>> = LazyLock::new(|| PLAN.model().to_bytes());

fn file(description: &str, tensors: usize) -> Vec<u8> {
    let bundled = SafeTensors::deserialize(&BUNDLED).unwrap();
    let tensors: BTreeMap<&str, TensorView> = bundled.iter().take(tensors).collect();
    let hash = tensors.iter().fold(Sha256::new_with_prefix(description), |hash, (name, tensor)| {
        hash.chain_update(name).chain_update(tensor.data())
    });
    let sha256: String = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    let fields = [("spikeline_format", "1"), ("description", description), ("sha256", &sha256)];
    let fields = fields.map(|(name, value)| (name.into(), value.into()));
    safetensors::serialize(tensors, Some(fields.into())).unwrap()
}

libfuzzer_sys::fuzz_target!(
    init: {
        let description = serde_json::json!({"apst": PLAN.model().apst().unwrap().description}).to_string();
        Model::from_bytes(&file(&description, usize::MAX)).unwrap();
        seed("model", "weightless", file(&description, 0));
        seed("model", "description", description);
    },
    |bytes: &[u8]| {
        let opened = match (str::from_utf8(bytes), serde_json::from_slice::<serde_json::Value>(bytes)) {
            (Ok(description), Ok(_)) => Model::from_bytes(&file(description, usize::MAX)),
            _ => Model::from_bytes(bytes),
        };
        if let Ok(model) = opened {
            let mut calibration = CALIBRATION.clone();
            calibration.model_checksum = model.checksum().into();
            decode_with(&Plan::new(model), &calibration);
        }
    }
);
