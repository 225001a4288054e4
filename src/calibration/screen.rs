//! What stands between raw counts and the decoders: masked units, array-wide bursts, absurd counts.

use serde::{Deserialize, Serialize};

use super::{MaskReason, MaskedUnit};
use crate::{
    model::BLANK,
    recording::{Recording, Trial},
};

/// No electrode records spikes this fast.
const NOISY_HZ: f32 = 600.0;
/// Bin-to-bin variance as a multiple of a Poisson unit's.
const NOISY_DISPERSION: f32 = 10.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Screen {
    /// The units that are decoded.
    pub kept: Vec<usize>,
    /// For each kept unit, the count that it is clipped to.
    ceilings: Vec<u8>,
    /// The units that count towards a burst. Silent ones do: an artefact shows on them too.
    watched: Vec<usize>,
    /// The population count from which a bin is an artefact.
    burst_total: Option<u32>,
}

/// A screen, with the statistics of all units that it rests on.
pub struct Survey {
    pub screen: Screen,
    pub means: Vec<f32>,
    pub spreads: Vec<f32>,
    pub masked: Vec<MaskedUnit>,
    pub artefact_bins: usize,
}

impl Survey {
    pub fn new(recording: &Recording, trials: &[Trial], masked: &[usize], keep_bursts: bool) -> Self {
        let mut reasons = vec![None; recording.units];
        masked
            .iter()
            .filter(|&&unit| unit < recording.units)
            .for_each(|&unit| reasons[unit] = Some(MaskReason::Operator));
        let bins = || trials.iter().flat_map(Trial::bins).map(|bin| recording.counts_at(bin));
        let watch = |watched: Vec<usize>| {
            let mut totals: Vec<u32> =
                bins().map(|counts| watched.iter().map(|&unit| u32::from(counts[unit])).sum()).collect();
            totals.sort_unstable();
            let [median, quartile] = [2, 3].map(|quarters| totals[totals.len() * quarters / 4]);
            // The ordinary peaks of a small population, or of one that surges with each movement, must not count.
            let ordinary = (2 * median + 30).max(median + 9 * (quartile - median));
            let burst_total = (!keep_bursts).then_some(ordinary.max(5 * median));
            Screen { kept: Vec::new(), ceilings: Vec::new(), watched, burst_total }
        };
        let units = || 0..recording.units;
        let screen = watch(units().filter(|&unit| reasons[unit].is_none()).collect());

        let clean: Vec<&[u8]> = bins().filter(|counts| !screen.is_burst(counts)).collect();
        let mut sums = vec![[0u64; 3]; recording.units];
        for (before, counts) in clean.iter().take(1).chain(&clean).zip(&clean) {
            for ((sum, &count), &before) in sums.iter_mut().zip(*counts).zip(*before) {
                let (count, step) = (u64::from(count), u64::from(count.abs_diff(before)));
                *sum = [sum[0] + count, sum[1] + count * count, sum[2] + step * step];
            }
        }
        let (mut means, mut spreads) = (Vec::new(), Vec::new());
        for (reason, sums) in reasons.iter_mut().zip(sums) {
            let [mean, square, step] = sums.map(|sum| (sum as f64 / clean.len().max(1) as f64) as f32);
            means.push(mean);
            spreads.push((square - mean * mean).max(0.0).sqrt());
            // A unit stuck at one count is as broken as a wild one.
            let noisy =
                mean > NOISY_HZ * recording.bin_s() || step / 2.0 > NOISY_DISPERSION * mean || step == 0.0;
            *reason = reason.or(if mean == 0.0 {
                Some(MaskReason::Silent)
            } else {
                noisy.then_some(MaskReason::Noisy)
            });
        }

        let mut screen =
            watch(units().filter(|&unit| matches!(reasons[unit], None | Some(MaskReason::Silent))).collect());
        screen.kept = units().filter(|&unit| reasons[unit].is_none()).collect();
        let ceiling = |&unit: &usize| ((means[unit] + 8.0 * spreads[unit] + 3.0) as u8).min(BLANK - 1);
        screen.ceilings = screen.kept.iter().map(ceiling).collect();
        let masked = units().filter_map(|unit| Some(MaskedUnit { unit, reason: reasons[unit]? })).collect();
        Self {
            artefact_bins: bins().filter(|counts| screen.is_burst(counts)).count(),
            screen,
            means,
            spreads,
            masked,
        }
    }
}

impl Screen {
    fn is_burst(&self, counts: &[u8]) -> bool {
        // The cap means that one wild unit cannot make a burst by itself.
        let capped =
            |limit: u32| self.watched.iter().map(move |&unit| u32::from(counts[unit]).min(limit / 4));
        self.burst_total.is_some_and(|limit| capped(limit).sum::<u32>() >= limit)
    }

    /// Writes the kept units' counts, or blanks them all and returns true for a burst.
    pub fn apply(&self, counts: &[u8], screened: &mut [u8]) -> bool {
        if self.is_burst(counts) {
            screened.fill(BLANK);
            return true;
        }
        for ((screened, &unit), &ceiling) in screened.iter_mut().zip(&self.kept).zip(&self.ceilings) {
            *screened = counts[unit].min(ceiling);
        }
        false
    }

    /// The same screen, blind to bursts on some units.
    pub fn ignoring(&self, masked: &[usize]) -> Self {
        Self {
            watched: self.watched.iter().copied().filter(|unit| !masked.contains(unit)).collect(),
            ..self.clone()
        }
    }

    pub fn fits(&self, units: usize) -> bool {
        !self.kept.is_empty()
            && self.ceilings.len() == self.kept.len()
            && self.kept.iter().chain(&self.watched).all(|&unit| unit < units)
    }
}
