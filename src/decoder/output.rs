//! The last stage before a value moves something: gain, smoothing and the speed limit.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    /// Multiplies the decoded values, before any limit.
    pub gain: f32,
    /// Time constant of an exponential filter; 0 is none.
    pub smoothing_ms: f32,
    /// Speed is limited to this many times the calibration's peak speed.
    pub headroom: f32,
    /// An absolute limit besides, in the units of the behaviour.
    pub speed_limit: Option<f32>,
}

impl Default for Output {
    fn default() -> Self {
        Self { gain: 1.0, smoothing_ms: 0.0, headroom: 1.5, speed_limit: None }
    }
}

impl Output {
    pub fn check(&self) -> Result<(), String> {
        let within = |name, value: f32, most: f32| match (0.0..=most).contains(&value) {
            true => Ok(()),
            false => Err(format!("{name} is {value}, and must be from 0 to {most}")),
        };
        within("gain", self.gain, 100.0)?;
        within("smoothing_ms", self.smoothing_ms, 2000.0)?;
        within("headroom", self.headroom, 100.0)?;
        within("speed_limit", self.speed_limit.unwrap_or(0.0), 1e9)
    }

    /// The limit in force under a calibration.
    pub fn limit(&self, peak_speed: f32) -> f32 {
        (self.headroom * peak_speed).min(self.speed_limit.unwrap_or(f32::MAX))
    }

    /// Moves `shaped`, the last output, to the next. Returns whether the limit held it back.
    pub(super) fn shape(&self, decoded: &[f32], peak_speed: f32, bin_ms: f32, shaped: &mut [f32]) -> bool {
        let limit = f64::from(self.limit(peak_speed));
        let speed = norm(decoded);
        if !speed.is_finite() {
            shaped.fill(0.0);
            return true;
        }
        // Limiting before the filter keeps one wild bin from lingering in it.
        let gain = f64::from(self.gain).min(limit / speed);
        let kept = f64::from((-bin_ms / self.smoothing_ms.abs()).exp());
        for (shaped, &value) in shaped.iter_mut().zip(decoded) {
            *shaped = (kept * f64::from(*shaped) + (1.0 - kept) * gain * f64::from(value)) as f32;
        }
        let smoothed_speed = norm(shaped);
        if smoothed_speed > limit {
            // The margin keeps rounding from landing just over the limit.
            let scale = (limit / smoothed_speed * (1.0 - 1e-6)) as f32;
            shaped.iter_mut().for_each(|value| *value *= scale);
        }
        gain < f64::from(self.gain)
    }
}

fn norm(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

pub(super) fn softmax(logits: impl Iterator<Item = f32>, probabilities: &mut Vec<f32>) {
    probabilities.extend(logits.map(|logit| if logit.is_finite() { logit.clamp(-1e6, 1e6) } else { 0.0 }));
    let peak = probabilities.iter().copied().fold(f32::MIN, f32::max);
    probabilities.iter_mut().for_each(|logit| *logit = (*logit - peak).exp());
    let total: f32 = probabilities.iter().sum();
    probabilities.iter_mut().for_each(|probability| *probability /= total);
}
