//! What the decoder shows of itself.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Drift;
use crate::{recording::history::Ignored, wire::Status};

/// A copy that is quick to take, for another thread to read at leisure.
pub struct Glance {
    /// Of the last prediction.
    pub status: Status,
    pub cause: String,
    pub paused: bool,
    pub suspended: bool,
    pub calibration_id: Option<u64>,
    pub drift: Option<Drift>,
    pub counters: Counters,
    pub last_ignored: Option<Ignored>,
}

/// Totals since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counters {
    pub frames: u64,
    pub ok: u64,
    pub degraded: u64,
    pub uncalibrated: u64,
    pub rejected: u64,
    pub paused: u64,
    pub stale: u64,
    /// Jumps in `seq`, short or long.
    pub gaps: u64,
    pub filled_bins: u64,
    pub artefact_bins: u64,
    /// Bins whose output met the speed limit.
    pub limited_bins: u64,
    pub labels: u64,
    pub trials: u64,
    /// Labels and trials that could not be used.
    pub ignored: u64,
}
