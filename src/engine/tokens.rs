//! Each unit's slot logits and values: from the cache where its pattern is common, else computed.

use fearless_simd::prelude::*;

use super::{
    dense::Dense,
    patterns::{Pattern, allot},
    simd::{Buffer, Norm, activate, add_scaled, silu, touch},
};
use crate::model::{
    Activation, CHANNELS, Config, Constants, LANES, SLOTS, TAPS, count_value, layers::floats,
    population::Population,
};

/// Tokens computed together, few enough to stay in the first-level cache.
const BATCH: usize = 16;
/// A wider token costs more to compute, so it gets as many entries as it has columns, and at least these.
const CACHED_PER_UNIT: usize = 96;
const MOST_CACHE_BYTES: usize = 128 << 20;

/// The token MLP, with the slots' keys and values behind it.
pub struct TokenWeights {
    /// The bias, then a row for each age.
    convolution: Buffer,
    activity: Dense,
    output: Dense,
    norm: Norm,
    /// Logits and values where slots attend; logits alone where they pool the token itself.
    slots: Dense,
    activation: Activation,
    /// Floats in an entry before its values: the logits, `[heads, slots]`, padded to whole vectors.
    pub logits: usize,
    pub entry: usize,
}

impl TokenWeights {
    pub fn new(config: &Config, population: &Population) -> Self {
        let heads = config.slots.heads();
        let slots = match (&population.attention, &population.scores) {
            (Some(attention), _) => Dense::joined(&[
                (attention.score_weights(heads), None),
                (attention.value.weight.val(), attention.value.bias.as_ref().map(|bias| bias.val())),
            ]),
            (None, scores) => Dense::new(scores.as_ref().expect("slots pool or attend")),
        };
        let mut convolution = floats(population.convolution.bias.as_ref().expect("it has a bias").val());
        convolution.extend(floats(population.convolution.weight.val().flip([0])));
        let logits = (heads * SLOTS).next_multiple_of(LANES);
        Self {
            convolution: Buffer::from(&convolution),
            activity: Dense::joined(&[(population.token_activity.weight.val(), None)]),
            output: Dense::new(&population.token_output),
            norm: Norm::new(&population.token_norm),
            slots,
            activation: config.activation,
            logits,
            entry: logits + config.token_width,
        }
    }
}

struct Unit {
    /// Its place in a frame.
    column: usize,
    mean: f32,
    first_entry: usize,
    cached: usize,
    pattern: Pattern,
}

/// The cache is filled once and then only read, with the same arithmetic as a miss, so that no
/// output depends on it.
pub struct Tokens {
    units: Vec<Unit>,
    unit_bias: Buffer,
    /// The cached entries, then room for one miss a unit.
    entries: Buffer,
    cached: usize,
    /// Where each unit's entry for this bin starts.
    current: Vec<usize>,
    misses: Vec<(usize, Pattern)>,
    scratch: [Buffer; 2],
}

impl Tokens {
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        weights: &TokenWeights,
        constants: &Constants,
        active: &[usize],
        horizon: usize,
    ) -> Self {
        let width = weights.output.outputs();
        let means: Vec<f32> = active.iter().map(|&column| constants.means[column]).collect();
        let budget = (CACHED_PER_UNIT.max(width) * active.len()).min(MOST_CACHE_BYTES / (4 * weights.entry));
        let (mut units, mut misses, mut unit_bias) = (Vec::new(), Vec::new(), Vec::new());
        for (unit, cached) in allot(&means, budget, horizon).into_iter().enumerate() {
            let (column, first_entry) = (active[unit], misses.len());
            units.push(Unit { column, mean: means[unit], first_entry, cached, pattern: Pattern::default() });
            misses.extend((0..cached).map(|rank| (unit, Pattern::ranked(rank))));
            unit_bias.extend(&constants.unit_bias[column * width..][..width]);
        }
        let mut tokens = Self {
            unit_bias: Buffer::from(&unit_bias),
            entries: Buffer::zeros((misses.len() + units.len()) * weights.entry),
            cached: misses.len(),
            current: vec![0; units.len()],
            scratch: std::array::from_fn(|_| Buffer::zeros(BATCH * width)),
            misses,
            units,
        };
        tokens.compute_misses(simd, weights, 0);
        tokens.misses = Vec::with_capacity(active.len());
        tokens
    }

    pub fn reset(&mut self) {
        self.units.iter_mut().for_each(|unit| unit.pattern = Pattern::default());
    }

    /// Touches the entries that the next bin most likely needs.
    pub fn warm(&self, weights: &TokenWeights) {
        touch(&self.unit_bias);
        for unit in &self.units {
            for rank in (0..3).map(|count| unit.pattern.then(count).rank()).filter(|&rank| rank < unit.cached)
            {
                touch(&self.entries[(unit.first_entry + rank) * weights.entry..][..weights.entry]);
            }
        }
    }

    /// All entries, and where each unit's starts.
    #[inline(always)]
    pub fn step<S: Simd>(&mut self, simd: S, weights: &TokenWeights, counts: &[u8]) -> (&[f32], &[usize]) {
        self.misses.clear();
        for (index, (unit, current)) in self.units.iter_mut().zip(&mut self.current).enumerate() {
            unit.pattern = unit.pattern.then(counts[unit.column]);
            let rank = unit.pattern.rank();
            if rank < unit.cached {
                *current = (unit.first_entry + rank) * weights.entry;
            } else {
                *current = (self.cached + self.misses.len()) * weights.entry;
                self.misses.push((index, unit.pattern));
            }
        }
        self.compute_misses(simd, weights, self.cached);
        (&self.entries, &self.current)
    }

    #[inline(always)]
    fn compute_misses<S: Simd>(&mut self, simd: S, weights: &TokenWeights, first_entry: usize) {
        let width = weights.output.outputs();
        let [first, second] = &mut self.scratch;
        let entries = self.entries[first_entry * weights.entry..].chunks_mut(BATCH * weights.entry);
        for (batch, entries) in self.misses.chunks(BATCH).zip(entries) {
            let (first, second) = (&mut first[..batch.len() * width], &mut second[..batch.len() * width]);
            let convolved = &mut first[..batch.len() * CHANNELS];
            for (row, &(unit, pattern)) in batch.iter().enumerate() {
                let channels = &mut convolved[row * CHANNELS..][..CHANNELS];
                channels.copy_from_slice(&weights.convolution[..CHANNELS]);
                for age in 0..TAPS {
                    let count = count_value(pattern.count(age), self.units[unit].mean);
                    add_scaled(simd, channels, count, &weights.convolution[(age + 1) * CHANNELS..]);
                }
                second[row * width..][..width].copy_from_slice(&self.unit_bias[unit * width..][..width]);
            }
            silu(simd, convolved);
            weights.activity.apply_rows::<S, true>(simd, convolved, second);
            activate(simd, weights.activation, second);
            weights.output.apply_rows::<S, false>(simd, second, first);
            weights.norm.apply(simd, first, second);
            if weights.slots.outputs() == weights.entry {
                weights.slots.apply_rows::<S, false>(simd, second, entries);
                continue;
            }
            weights.slots.apply_rows::<S, false>(simd, second, first);
            let parts = first.chunks_exact(weights.logits).zip(second.chunks_exact(width));
            for (entry, (logits, token)) in entries.chunks_exact_mut(weights.entry).zip(parts) {
                entry[..weights.logits].copy_from_slice(logits);
                entry[weights.logits..].copy_from_slice(token);
            }
        }
    }
}
