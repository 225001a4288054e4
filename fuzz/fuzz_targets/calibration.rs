//! An input is tried as a stored file, and as the content that a file's checksum would protect.
#![no_main]

use sha2::{Digest, Sha256};
use spikeline::daemon::StoredCalibration;
use spikeline_fuzz::{CALIBRATION, PLAN, decode_with, file_of, seed};

libfuzzer_sys::fuzz_target!(
    init: {
        let (subject, layout, created) = Default::default();
        let stored = StoredCalibration { id: 1, created, subject, layout, calibration: CALIBRATION.clone() };
        let content = serde_json::to_string(&stored).unwrap();
        let sha256: String = Sha256::digest(&content).iter().map(|byte| format!("{byte:02x}")).collect();
        let file = format!(r#"{{"spikeline":"calibration","version":1,"sha256":"{sha256}","content":{content}}}"#);
        assert_eq!(StoredCalibration::read(file_of(file.as_bytes()).path()).unwrap().id, 1);
        seed("calibration", "file", file);
        seed("calibration", "content", content);
    },
    |bytes: &[u8]| {
        let read = StoredCalibration::read(file_of(bytes).path());
        if let Ok(stored) = read.or_else(|_| serde_json::from_slice(bytes)) {
            assert_eq!(stored.summary(false).units, stored.layout().units);
            decode_with(&PLAN, &stored.calibration);
        }
    }
);
