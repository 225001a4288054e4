//! How far the population has moved since calibration, judged without labels.
//!
//! The score compares the pattern of rates across units, not their level, which rest and effort change.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::calibration::Calibration;

const TIME_CONSTANT_S: f32 = 30.0;
const RECALIBRATE_SCORE: f32 = 0.14;
/// The share of dead and runaway units that calls for a recalibration whatever the score.
const RECALIBRATE_SHARE: f32 = 0.2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DriftReport {
    /// 0 when units fire in the proportions that they had in calibration, near 1 when unrelated.
    pub score: f32,
    pub threshold: f32,
    pub dead_units: Vec<usize>,
    pub runaway_units: Vec<usize>,
    pub recalibrate: bool,
    /// What to do and why; absent when all is well.
    pub advice: Option<String>,
}

#[derive(Clone)]
pub struct Drift {
    bin_s: f32,
    /// Mean counts a bin in calibration; NaN for a masked unit.
    expected: Vec<f32>,
    /// Running mean counts a bin, starting from the expected.
    recent: Vec<f32>,
    silent_bins: Vec<u32>,
}

impl Drift {
    pub(super) fn new(calibration: &Calibration, masked: &[usize]) -> Self {
        let mut expected = calibration.means.clone();
        let left_out = calibration.report.masked_units.iter().map(|masked| &masked.unit);
        left_out
            .chain(masked)
            .filter(|&&unit| unit < calibration.units)
            .for_each(|&unit| expected[unit] = f32::NAN);
        let (recent, silent_bins) = (calibration.means.clone(), vec![0; calibration.units]);
        Self { bin_s: calibration.bin_us as f32 * 1e-6, expected, recent, silent_bins }
    }

    /// Keeps what was observed under the same calibration with another mask.
    pub(super) fn continue_from(&mut self, other: &Self) {
        self.recent.clone_from(&other.recent);
        self.silent_bins.clone_from(&other.silent_bins);
    }

    pub(super) fn observe(&mut self, counts: &[u8]) {
        let share = self.bin_s / TIME_CONSTANT_S;
        for ((recent, silent), &count) in self.recent.iter_mut().zip(&mut self.silent_bins).zip(counts) {
            // The offset keeps a silent unit's mean out of the slow subnormal range.
            *recent += share * (f32::from(count) + 1e-9 - *recent);
            *silent = if count == 0 { silent.saturating_add(1) } else { 0 };
        }
    }

    pub fn report(&self) -> DriftReport {
        let hz = |counts: &[f32], unit: usize| counts[unit] / self.bin_s;
        let units = || (0..self.expected.len()).filter(|&unit| hz(&self.expected, unit) > 0.5);
        let is_dead = |&unit: &usize| {
            let (then, silent_s) = (hz(&self.expected, unit), self.silent_bins[unit] as f32 * self.bin_s);
            (then > 3.0 && hz(&self.recent, unit) < 0.05 * then)
                || (silent_s > 10.0 && silent_s * then > 200.0)
        };
        let has_run_away = |&unit: &usize| hz(&self.recent, unit) > 4.0 * hz(&self.expected, unit) + 20.0;
        let dead_units: Vec<_> = units().filter(is_dead).collect();
        let runaway_units: Vec<_> = (0..self.expected.len()).filter(has_run_away).collect();
        let roots = |counts: &[f32]| units().map(|unit| counts[unit].sqrt()).collect::<Vec<_>>();
        let score = dissimilarity(&roots(&self.expected), &roots(&self.recent));
        let lost = dead_units.len() + runaway_units.len();
        let advice = if lost as f32 > RECALIBRATE_SHARE * units().count() as f32 {
            Some(format!("recalibrate: {lost} units have died or run away"))
        } else {
            (score > RECALIBRATE_SCORE)
                .then(|| "recalibrate: the units no longer fire as they did".to_owned())
        };
        let recalibrate = advice.is_some();
        DriftReport { score, threshold: RECALIBRATE_SCORE, dead_units, runaway_units, recalibrate, advice }
    }
}

/// One minus the correlation, damped where units are so alike that a correlation would be noise.
fn dissimilarity(then: &[f32], now: &[f32]) -> f32 {
    let mean = |values: &[f32]| values.iter().sum::<f32>() / values.len() as f32;
    let covariance = |a: &[f32], b: &[f32]| {
        let (mean_a, mean_b) = (mean(a), mean(b));
        a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f32>() / a.len() as f32
    };
    let spreads = (covariance(then, then) * covariance(now, now)).sqrt();
    // `max` also turns the NaN of an empty population into 0.
    ((spreads - covariance(then, now)) / (spreads + 0.02 * mean(then) * mean(now))).max(0.0)
}
