//! The linear path from counts to the population token.

use fearless_simd::prelude::*;

use super::{
    dense::Dense,
    simd::{Buffer, touch, weighted_sum},
};
use crate::model::{Config, Constants, count_value};

pub struct Shortcut {
    channels: usize,
    /// Each unit's place in a frame, and its mean count.
    units: Vec<(usize, f32)>,
    /// `[units + 1, channels]`: a row for each unit's count, then one that centres them all.
    readouts: Buffer,
    /// This bin's nonzero counts, with the offsets of their rows.
    spiking: Vec<(f32, usize)>,
    /// For each average, the first age with any weight and the weights from there on.
    averages: Vec<(usize, Vec<f32>)>,
    /// `[2 × span, channels]`. Each bin is written twice, so that ages are in order from `newest`.
    past: Buffer,
    newest: usize,
    averaged: Buffer,
}

impl Shortcut {
    pub fn new(config: &Config, constants: &Constants, active: &[usize], bin_s: f32) -> Self {
        let (columns, channels) = (config.profile.readouts(), config.profile.shortcut_channels());
        let row = |unit: usize| &constants.readouts[unit * columns..][..columns];
        let mut rows: Vec<f32> = active.iter().flat_map(|&unit| row(unit)).copied().collect();
        let centre = |column: usize| {
            -active.iter().map(|&unit| constants.means[unit] * row(unit)[column]).sum::<f32>()
        };
        rows.extend((0..columns).map(centre));
        let mut readouts = Buffer::padded(&rows, columns, channels);
        readouts[active.len() * channels + columns] = 1.0;

        let averages = config.profile.shortcut_averages(bin_s);
        let trimmed = |weights: &Vec<f32>| {
            let first = weights.iter().take_while(|&&weight| weight == 0.0).count();
            (first, weights[first..].iter().copied().take_while(|&weight| weight > 0.0).collect())
        };
        Self {
            channels,
            units: active.iter().map(|&unit| (unit, constants.means[unit])).collect(),
            readouts,
            spiking: vec![(0.0, 0); active.len() + 1],
            past: Buffer::zeros(2 * averages[0].len() * channels),
            newest: 0,
            averaged: Buffer::zeros(averages.len() * channels),
            averages: averages.iter().map(trimmed).collect(),
        }
    }

    pub fn reset(&mut self) {
        self.past.fill(0.0);
    }

    pub fn warm(&self) {
        touch(&self.readouts);
        touch(&self.past);
    }

    /// Adds the shortcut's part to the population token.
    #[inline(always)]
    pub fn step<S: Simd>(&mut self, simd: S, projection: &Dense, counts: &[u8], token: &mut [f32]) {
        let channels = self.channels;
        let mut terms = 0;
        for (row, &(column, mean)) in self.units.iter().enumerate() {
            // Written always and kept only if nonzero: a branch here would be mispredicted often.
            let count = counts[column];
            self.spiking[terms] = (count_value(count, mean), row * channels);
            terms += usize::from(count > 0);
        }
        self.spiking[terms] = (1.0, self.units.len() * channels);

        let span = self.past.len() / 2;
        self.newest = self.newest.checked_sub(channels).unwrap_or(span - channels);
        let now = self.newest..self.newest + channels;
        weighted_sum(
            simd,
            &mut self.past[now.clone()],
            &self.readouts,
            self.spiking[..=terms].iter().copied(),
        );
        self.past.copy_within(now, self.newest + span);

        for ((first, weights), target) in self.averages.iter().zip(self.averaged.chunks_exact_mut(channels)) {
            let rows = weights
                .iter()
                .enumerate()
                .map(|(age, &weight)| (weight, self.newest + (first + age) * channels));
            weighted_sum(simd, target, &self.past, rows);
        }
        projection.apply::<S, true>(simd, &self.averaged, token);
    }
}
