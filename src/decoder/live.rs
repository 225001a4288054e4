//! A calibration made ready to decode, on any thread.

use super::drift::Drift;
use crate::{
    calibration::{Calibration, Predictor},
    engine::Plan,
    recording::history::{Bins, Layout},
};

/// Slow to build and to drop, so the decoding thread does neither.
pub struct Live {
    pub(super) id: u64,
    pub(super) layout: Layout,
    pub(super) peak_speed: f32,
    pub(super) outputs: usize,
    pub(super) predictor: Predictor,
    pub(super) drift: Drift,
    /// The run and `seq` of the last bin that the predictor took.
    pub(super) position: Option<(u64, u64)>,
    primed_bins: usize,
}

impl Live {
    pub fn new(plan: &Plan, id: u64, layout: &str, calibration: &Calibration, masked: &[usize]) -> Box<Self> {
        Box::new(Self {
            id,
            layout: Layout { name: layout.to_owned(), units: calibration.units },
            peak_speed: calibration.peak_speed,
            outputs: calibration.outputs,
            predictor: Predictor::new(plan, calibration, masked),
            drift: Drift::new(calibration, masked),
            position: None,
            primed_bins: 0,
        })
    }

    /// Feeds the predictor the newest bins that it has not seen, so that it takes over with a warm state.
    /// It starts afresh rather than take more than `window` bins, by default its receptive field.
    pub fn catch_up(&mut self, bins: &Bins, window: Option<usize>) {
        let Some((run, seq)) = bins.newest(&self.layout) else { return };
        let window = window.unwrap_or(self.predictor.receptive_field());
        let wanted = match self.position.replace((run, seq)) {
            Some((same, seen)) if same == run && seq - seen <= window as u64 => (seq - seen) as usize,
            _ => {
                self.predictor.reset();
                self.primed_bins = 0;
                window
            }
        };
        let missed: Vec<_> = bins.rewind(run).take(wanted).collect();
        self.primed_bins += missed.len();
        for counts in missed.into_iter().rev() {
            self.predictor.step(counts);
        }
    }

    /// As a `window`, this rebuilds the state that the predictor took over with, to the bit.
    pub fn primed_bins(&self) -> usize {
        self.primed_bins
    }
}
