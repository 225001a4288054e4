//! The decoder beside the Wiener filter in closed loop, with no sockets and no clock.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{BIN, Score, subject};
use crate::{
    calibration::{Calibration, Request, calibrate},
    decoder::{Decoder, Live, Settings},
    engine::Plan,
};

const CLOSED_LOOP_S: f32 = 180.0;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Comparison {
    pub seed: u64,
    pub decoder: Score,
    pub wiener: Score,
    /// The subject's own hand, which no decoder is expected to beat.
    pub hand: Score,
}

/// Each way of steering takes over the same subject, after the same calibration trials.
pub fn compare(plan: &Plan, seed: u64, trials: usize) -> Result<Comparison> {
    let calibration = calibrate(plan, &subject(seed).record(trials), &Request::default())
        .with_context(|| format!("the calibration of subject {seed} was refused"))?;
    let steer = |calibration: Option<&Calibration>| {
        let (mut subject, mut score) = (subject(seed), Score::default());
        subject.record(trials);
        let bin_us = BIN.as_micros() as u32;
        let mut decoder = Decoder::new(Settings { bin_us, directions: 8, history: Duration::from_secs(10) });
        decoder.install(calibration.map(|calibration| Live::new(plan, 1, "", calibration, &[])));
        for seq in 0..(CLOSED_LOOP_S / BIN.as_secs_f32()).round() as u64 {
            let (counts, hand) = subject.think();
            let decoded = &decoder.feed(seq, counts).values;
            let velocity = if calibration.is_some() { [decoded[0], decoded[1]] } else { hand };
            score.add(subject.move_cursor(velocity).as_ref());
        }
        score
    };
    let (decoder, wiener) = (steer(Some(&calibration)), steer(Some(&calibration.linear_only())));
    Ok(Comparison { seed, decoder, wiener, hand: steer(None) })
}
