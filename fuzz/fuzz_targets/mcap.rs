#![no_main]

use prost::Message;
use spikeline::{
    recording::journal::{self, Header, Topic, Writer},
    wire::{Input, Prediction, Status, input::Kind},
};
use spikeline_fuzz::{BIN_US, assert_consistent, file_of, seed, traffic};

/// Cut before its checksum, as by a crash, so that a mutated one is still read.
fn unfinished_recording() -> Vec<u8> {
    let (subject, model_checksum, started) = Default::default();
    let (header, file) =
        (Header { subject, bin_us: BIN_US, directions: 8, model_checksum, started }, file_of(&[]));
    let mut writer = Writer::new(file.reopen().unwrap(), &header).unwrap();
    writer.write(Topic::Changes, 0, br#"{"pause": {"paused": false}}"#).unwrap();
    for kind in traffic() {
        let answered = matches!(kind, Kind::Frame(_));
        writer.write(Topic::Inputs, 1, &Input { kind: Some(kind) }.encode_to_vec()).unwrap();
        if answered {
            let answer = Prediction { status: Status::Ok.into(), ..Prediction::default() };
            writer.write(Topic::Predictions, 1, &answer.encode_to_vec()).unwrap();
        }
    }
    writer.flush().unwrap();
    assert_eq!(journal::read(file.path()).unwrap().trials.len(), 1);
    std::fs::read(&file).unwrap()
}

libfuzzer_sys::fuzz_target!(init: seed("mcap", "unfinished", unfinished_recording()), |bytes: &[u8]| {
    if let Ok(recording) = journal::read(file_of(bytes).path()) {
        assert_consistent(&recording);
    }
});
