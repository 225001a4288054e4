//! What the network takes from a calibration and from a stream, as plain numbers.

use serde::{Deserialize, Serialize};

/// The count that stands for a lost or blanked bin. The network reads it as the unit's mean.
pub const BLANK: u8 = u8::MAX;

/// A count as a number.
#[inline]
pub fn count_value(count: u8, mean: f32) -> f32 {
    if count == BLANK { mean } else { f32::from(count) }
}

/// What a calibration's trials say about each unit.
#[derive(Clone, Debug)]
pub struct Conditioning {
    /// Mean count a bin.
    pub means: Vec<f32>,
    /// `[units, profile columns]`, not yet standardised.
    pub profiles: Vec<f32>,
    /// `[trials, units, signature points]`
    pub signatures: Vec<f32>,
    /// `[units, readouts]`: the shortcut's weights on centred counts.
    pub readouts: Vec<f32>,
}

/// A conditioning folded through the weights: all that the streaming step needs of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constants {
    pub means: Vec<f32>,
    /// `[units, token width]`: identity and profile after the token MLP's first layer.
    pub unit_bias: Vec<f32>,
    /// `[units, readouts]`
    pub readouts: Vec<f32>,
    /// Added to the population token.
    pub population_bias: Vec<f32>,
}

/// Equally long stretches of one session. Attention starts afresh in each.
#[derive(Clone, Debug)]
pub struct Windows {
    pub bin_s: f32,
    pub bins: usize,
    /// For each window, `[earlier bins + bins, units]`. The earlier bins, at most `Config::history`
    /// of them, reach only the convolution and the shortcut; with none, the window follows a reset.
    pub counts: Vec<Vec<u8>>,
    /// The units that the slots attend to.
    pub pooled: Vec<usize>,
}

/// Means and spreads of columns, from the source sessions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standard {
    pub means: Vec<f32>,
    pub spreads: Vec<f32>,
}

impl Standard {
    /// A column that never varies gets a spread of 1.
    pub fn of(rows: &[f32], columns: usize) -> Self {
        let moments = |column: usize| {
            let values = || rows.iter().skip(column).step_by(columns).map(|&value| f64::from(value));
            let count = values().len().max(1) as f64;
            let mean = values().sum::<f64>() / count;
            let spread = (values().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
            (mean as f32, if spread > 1e-6 * mean.abs() { spread as f32 } else { 1.0 })
        };
        let (means, spreads) = (0..columns).map(moments).unzip();
        Self { means, spreads }
    }

    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        let columns = self.means.iter().zip(&self.spreads).cycle();
        rows.iter().zip(columns).map(|(value, (mean, spread))| (value - mean) / spread).collect()
    }

    /// Whether it can standardise rows of this width.
    pub fn fits(&self, columns: usize) -> bool {
        self.means.len() == columns
            && self.spreads.len() == columns
            && self.means.iter().all(|mean| mean.is_finite())
            && self.spreads.iter().all(|spread| spread.is_normal())
    }
}
