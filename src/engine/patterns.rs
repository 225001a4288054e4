//! A unit's last five counts, numbered so that the likely patterns come first.
//!
//! Patterns are ordered by their total, so "all with at most n spikes" is a prefix, and the token
//! cache needs neither hashing nor eviction.

use crate::model::TAPS;

/// Patterns with more spikes than this are never cached.
const MOST_SPIKES: usize = 12;

/// One count a byte, the newest lowest.
#[derive(Clone, Copy, Default)]
pub struct Pattern(u64);

/// `BELOW[k][total]`: how many patterns of `k + 1` counts have a smaller total.
const BELOW: [[u16; MOST_SPIKES + 2]; TAPS] = {
    let mut table = [[0; MOST_SPIKES + 2]; TAPS];
    let mut cell = 0;
    while cell < TAPS * (MOST_SPIKES + 1) {
        let (k, total) = (cell / (MOST_SPIKES + 1), cell % (MOST_SPIKES + 1) + 1);
        table[k][total] = table[k][total - 1] + if k == 0 { 1 } else { table[k - 1][total] };
        cell += 1;
    }
    table
};

impl Pattern {
    #[inline(always)]
    pub fn then(self, count: u8) -> Self {
        Self(self.0 << 8 | u64::from(count))
    }

    #[inline(always)]
    pub fn count(self, age: usize) -> u8 {
        (self.0 >> (8 * age)) as u8
    }

    /// Its place in the order, or at least `up_to(MOST_SPIKES)` if it has more spikes than that.
    #[inline(always)]
    pub fn rank(self) -> usize {
        let (mut total, mut rank) = (0, 0);
        for (age, below) in BELOW.iter().enumerate() {
            total = (total + usize::from(self.count(age))).min(MOST_SPIKES + 1);
            rank += usize::from(below[total]);
        }
        rank
    }

    /// The inverse of `rank`.
    pub fn ranked(mut rank: usize) -> Self {
        let mut totals = [0; TAPS + 1];
        for (age, below) in BELOW.iter().enumerate().rev() {
            totals[age + 1] = below.partition_point(|&patterns| usize::from(patterns) <= rank) - 1;
            rank -= usize::from(below[totals[age + 1]]);
        }
        (0..TAPS).rev().fold(Self(0), |pattern, age| pattern.then((totals[age + 1] - totals[age]) as u8))
    }
}

/// How many patterns have at most so many spikes.
fn up_to(spikes: usize) -> usize {
    BELOW[TAPS - 1][spikes + 1].into()
}

/// How many patterns to cache for each unit: the likeliest, `budget` in all, and none that is
/// expected less than once in `horizon` bins.
pub fn allot(means: &[f32], budget: usize, horizon: usize) -> Vec<usize> {
    // Tuning makes totals overdispersed: a negative binomial of this shape.
    const SHAPE: f32 = 3.0;
    let added_by = |spikes: usize| up_to(spikes) - spikes.checked_sub(1).map_or(0, up_to);
    let mut offers = Vec::new();
    for (unit, mean) in means.iter().enumerate() {
        let odds = TAPS as f32 * mean / (TAPS as f32 * mean + SHAPE);
        let mut chance = (1.0 - odds).powf(SHAPE);
        for spikes in 0..=MOST_SPIKES {
            // This falls as the total grows, so each unit's offers are taken in order.
            let each = chance / added_by(spikes) as f32;
            if each * horizon as f32 >= 1.0 {
                offers.push((each, unit, spikes));
            }
            chance *= odds * (spikes as f32 + SHAPE) / (spikes as f32 + 1.0);
        }
    }
    offers.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut sizes, mut left) = (vec![0; means.len()], budget);
    for (_, unit, spikes) in offers {
        let Some(rest) = left.checked_sub(added_by(spikes)) else { break };
        (sizes[unit], left) = (up_to(spikes), rest);
    }
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_number_the_patterns_by_total() {
        for rank in 0..up_to(MOST_SPIKES) {
            let pattern = Pattern::ranked(rank);
            let total: usize = (0..TAPS).map(|age| usize::from(pattern.count(age))).sum();
            assert_eq!(pattern.rank(), rank);
            assert!(rank < up_to(total) && (total == 0 || rank >= up_to(total - 1)));
        }
        assert!(Pattern::default().then(13).then(0).rank() >= up_to(MOST_SPIKES));
    }

    #[test]
    fn busy_units_get_more_of_the_budget() {
        let sizes = allot(&[0.0, 0.05, 0.5], 300, 100_000);
        assert!(sizes[0] == 1 && sizes[1] < sizes[2] && sizes.iter().sum::<usize>() <= 300, "{sizes:?}");
    }
}
