//! An input is a series of length-delimited messages, which arrive a bin apart.
#![no_main]

use std::{cell::Cell, time::Duration};

use prost::Message;
use spikeline::{
    decoder::{Arrival, Live},
    wire::{Input, input::Kind},
};
use spikeline_fuzz::{BIN_US, CALIBRATION, PLAN, assert_consistent, assert_safe, decoder, seed, traffic};

thread_local!(static LIVE: Cell<Option<Box<Live>>> = Some(Live::new(&PLAN, 1, "", &CALIBRATION, &[])).into());

/// Building one for each input would take most of the time. A restart of `seq` clears what the last left.
fn reused_live() -> Option<Box<Live>> {
    let mut scratch = decoder();
    scratch.install(LIVE.take());
    for seq in [9, 0] {
        scratch.feed(seq, &vec![0; CALIBRATION.units]);
    }
    scratch.install(None)
}

fn play(mut bytes: &[u8]) {
    let (mut decoder, mut time) = (decoder(), Duration::ZERO);
    decoder.install(reused_live());
    let limit = decoder.output.limit(CALIBRATION.peak_speed);
    while let Ok(Input { kind }) = Input::decode_length_delimited(&mut bytes) {
        time += Duration::from_micros(BIN_US.into());
        match kind {
            Some(Kind::Frame(frame)) => {
                let answer = decoder.answer(&frame, Arrival { time, stale: frame.time_ns % 2 == 1 });
                assert_eq!((answer.seq, answer.time_ns), (frame.seq, frame.time_ns));
                assert_safe(answer, limit);
            }
            Some(Kind::Behavior(label)) => decoder.label(&label),
            Some(Kind::Trial(trial)) => decoder.trial(&trial),
            None => assert_safe(decoder.idle(), 0.0),
        }
    }
    let bins = decoder.history().bins();
    if let Some(layout) = bins.main_layout() {
        assert_consistent(&bins.excerpt(layout, BIN_US).recording);
    }
    LIVE.set(decoder.install(None));
}

libfuzzer_sys::fuzz_target!(
    init: {
        let encode = |kind| Input { kind: Some(kind) }.encode_length_delimited_to_vec();
        seed("wire", "trial", traffic().into_iter().flat_map(encode).collect::<Vec<_>>());
    },
    |bytes: &[u8]| play(bytes)
);
