//! How well a cursor was steered.

use serde::Serialize;

use super::BIN;
use crate::recording::Trial;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Score {
    pub trials: usize,
    pub hits: usize,
    /// Of the subject's time, with the rests and the ways back to the centre.
    pub seconds: f32,
    pub targets_a_minute: f32,
}

impl Score {
    /// Counts one bin, and the trial that ended with it.
    pub(super) fn add(&mut self, ended: Option<&Trial>) {
        self.trials += usize::from(ended.is_some());
        self.hits += usize::from(ended.is_some_and(|trial| !trial.failed));
        self.seconds += BIN.as_secs_f32();
        self.targets_a_minute = 60.0 * self.hits as f32 / self.seconds;
    }
}
