//! From any number of units to one token a bin: unit tokens, slots and the linear shortcut.

use std::collections::HashMap;

use burn::{
    module::{Module, Param},
    nn::Linear,
    tensor::{Device, Int, Tensor, TensorData, activation::silu},
};

use super::{
    CHANNELS, Conditioning, Config, Constants, Description, SLOTS, Slots, TAPS, Windows, count_value,
    identity::Identity,
    layers::{Init, Mlp, Norm, floats, tensor},
};

#[derive(Module, Debug)]
pub struct Population {
    pub identity: Identity,
    /// Rows run from the oldest tap to the newest.
    pub convolution: Linear,
    /// The token MLP's first layer, split by input so that the profile's half runs only once.
    pub token_activity: Linear,
    pub token_profile: Linear,
    pub token_output: Linear,
    pub token_norm: Norm,
    pub scores: Option<Linear>,
    pub attention: Option<SlotAttention>,
    pub projection: Linear,
    pub shortcut: Option<Shortcut>,
}

#[derive(Module, Debug)]
pub struct SlotAttention {
    pub slots: Param<Tensor<2>>,
    pub slot_norm: Norm,
    pub query: Linear,
    /// No bias: the softmax would cancel it.
    pub key: Linear,
    pub value: Linear,
    pub output: Linear,
    pub ffn_norm: Norm,
    pub ffn: Mlp,
}

#[derive(Module, Debug)]
pub struct Shortcut {
    /// How far to trust each of a unit's readout weights, from its identity.
    pub gate: Linear,
    pub context: Linear,
    pub projection: Linear,
}

/// `Constants` while they still carry gradients.
pub struct Folded {
    means: Vec<f32>,
    unit_bias: Tensor<2>,
    readouts_and_bias: Option<(Tensor<2>, Tensor<2>)>,
}

impl Folded {
    pub fn into_constants(self) -> Constants {
        let (readouts, population_bias) = self
            .readouts_and_bias
            .map(|(readouts, bias)| (floats(readouts), floats(bias)))
            .unwrap_or_default();
        Constants { means: self.means, unit_bias: floats(self.unit_bias), readouts, population_bias }
    }
}

impl SlotAttention {
    /// `[token width, heads × slots]`: the keys' weights with the constant queries folded in.
    pub fn score_weights(&self, heads: usize) -> Tensor<2> {
        let [width, _] = self.key.weight.dims();
        let size = width / heads;
        let queries = self.query.forward(self.residual()).reshape([SLOTS, heads, size]).permute([1, 2, 0]);
        let keys = self.key.weight.val().reshape([width, heads, size]).swap_dims(0, 1);
        keys.matmul(queries).swap_dims(0, 1).reshape([width, heads * SLOTS]) / (size as f32).sqrt()
    }

    pub fn residual(&self) -> Tensor<2> {
        self.slot_norm.forward(self.slots.val())
    }
}

impl Population {
    pub fn new(config: &Config, init: &mut Init) -> Self {
        let (token, profile) = (config.token_width, &config.profile);
        let averages = profile.shortcut_averages(1.0).len();
        let attention = match config.slots {
            Slots::Pooling => None,
            Slots::Attention { ffn, .. } => Some(SlotAttention {
                slots: init.uniform([SLOTS, token], 1.0),
                slot_norm: init.norm(token),
                query: init.linear(token, token),
                key: init.unbiased(token, token),
                value: init.linear(token, token),
                output: init.linear(token, token),
                ffn_norm: init.norm(token),
                ffn: init.mlp(token, ffn, token),
            }),
        };
        Self {
            identity: Identity::new(config, init),
            convolution: init.linear(TAPS, CHANNELS),
            token_activity: init.linear(CHANNELS, token),
            token_profile: init.unbiased(profile.columns(), token),
            token_output: init.linear(token, token),
            token_norm: init.norm(token),
            scores: attention.is_none().then(|| init.unbiased(token, SLOTS)),
            attention,
            projection: init.linear(SLOTS * token, config.width),
            shortcut: (averages > 0).then(|| Shortcut {
                gate: init.scaled_linear(config.identity_width, profile.readouts(), 0.0),
                context: init.unbiased(profile.context(), config.width),
                projection: init.unbiased(averages * profile.shortcut_channels(), config.width),
            }),
        }
    }

    pub fn fold(&self, conditioning: &Conditioning, description: &Description, device: &Device) -> Folded {
        let (identities, profiles) = self.identity.forward(conditioning, description, device);
        let [units, columns] = profiles.dims();
        let readouts_and_bias = self.shortcut.as_ref().map(|shortcut| {
            let gate = shortcut.gate.forward(identities.clone()) + 1.0;
            let [context, _] = shortcut.context.weight.dims();
            (
                tensor(conditioning.readouts.clone(), [units, gate.dims()[1]], device) * gate,
                shortcut.context.forward(profiles.clone().narrow(0, 0, 1).narrow(
                    1,
                    columns - context,
                    context,
                )),
            )
        });
        let from_identity = self.token_activity.forward(self.identity.projection.forward(identities));
        let unit_bias = from_identity + self.token_profile.forward(profiles);
        Folded { means: conditioning.means.clone(), unit_bias, readouts_and_bias }
    }

    /// `[windows × bins, width]`
    pub fn forward(&self, config: &Config, folded: &Folded, windows: &Windows) -> Tensor<2> {
        let through_slots = self.projection.forward(self.slots(config, folded, windows));
        match (&self.shortcut, &folded.readouts_and_bias) {
            (Some(shortcut), Some((readouts, bias))) => {
                let averages = averaged_readouts(config, readouts.clone(), &folded.means, windows);
                through_slots + shortcut.projection.forward(averages) + bias.clone()
            }
            _ => through_slots,
        }
    }

    /// `[windows × bins, slots × token width]`
    fn slots(&self, config: &Config, folded: &Folded, windows: &Windows) -> Tensor<2> {
        let device = &folded.unit_bias.device();
        let indices = |values: Vec<i64>| {
            let shape = [values.len()];
            Tensor::<1, Int>::from_data(TensorData::new(values, shape), device)
        };
        let patterns = Patterns::of(windows, &folded.means);
        let counts = tensor(patterns.counts, [patterns.units.len(), TAPS], device);
        let hidden = silu(self.convolution.forward(counts)).matmul(self.token_activity.weight.val())
            + folded.unit_bias.clone().select(0, indices(patterns.units));
        let tokens = self.token_norm.forward(self.token_output.forward(config.activation.forward(hidden)));

        let (heads, width) = (config.slots.heads(), config.token_width);
        let (logits, values) = match (&self.attention, &self.scores) {
            (Some(attention), _) => {
                (tokens.clone().matmul(attention.score_weights(heads)), attention.value.forward(tokens))
            }
            (None, scores) => {
                (scores.as_ref().expect("slots pool or attend").forward(tokens.clone()), tokens)
            }
        };
        // The softmax's exponential is taken once a pattern. Tokens are normed, so one shift serves every bin.
        let weights = (logits.clone() - logits.detach().max_dim(0)).clamp_min(-80.0).exp();
        let (rows, units) = (windows.counts.len() * windows.bins, windows.pooled.len());
        let uses = indices(patterns.uses);
        let weights =
            weights.select(0, uses.clone()).reshape([rows, units, heads, SLOTS]).permute([0, 2, 3, 1]);
        let values = values.select(0, uses).reshape([rows, units, heads, width / heads]).swap_dims(1, 2);
        let pooled = (weights.clone().matmul(values) / weights.sum_dim(3)).swap_dims(1, 2);

        let Some(attention) = &self.attention else { return pooled.reshape([rows, SLOTS * width]) };
        let attended =
            attention.output.forward(pooled.reshape([rows * SLOTS, width])).reshape([rows, SLOTS * width]);
        let slots =
            (attended + attention.residual().reshape([1, SLOTS * width])).reshape([rows * SLOTS, width]);
        let refined = attention.ffn.forward(attention.ffn_norm.forward(slots.clone()), config.activation);
        (slots + refined).reshape([rows, SLOTS * width])
    }
}

/// The distinct pairs of unit and last five counts in some windows. A token depends on nothing
/// else, so computing each once spares most of the token MLP's work.
#[derive(Default)]
struct Patterns {
    units: Vec<i64>,
    /// `[patterns, taps]`
    counts: Vec<f32>,
    /// `[windows, bins, pooled units]`: which pattern each shows.
    uses: Vec<i64>,
}

impl Patterns {
    fn of(windows: &Windows, means: &[f32]) -> Self {
        let (units, pooled) = (means.len(), windows.pooled.len());
        let mut found =
            Self { uses: vec![0; windows.counts.len() * windows.bins * pooled], ..Self::default() };
        let mut seen = HashMap::new();
        for (column, &unit) in windows.pooled.iter().enumerate() {
            seen.clear();
            let mut uses = found.uses[column..].iter_mut().step_by(pooled);
            for counts in &windows.counts {
                let earlier = counts.len() / units - windows.bins;
                let mut pattern = 0u64;
                for bin in earlier.saturating_sub(TAPS)..earlier + windows.bins {
                    pattern =
                        (pattern << 8 | u64::from(counts[bin * units + unit])) & ((1 << (8 * TAPS)) - 1);
                    if bin >= earlier {
                        *uses.next().expect("one for each bin") = *seen.entry(pattern).or_insert_with(|| {
                            let taps = pattern.to_be_bytes().into_iter().skip(8 - TAPS);
                            found.counts.extend(taps.map(|count| count_value(count, means[unit])));
                            found.units.push(unit as i64);
                            found.units.len() as i64 - 1
                        });
                    }
                }
            }
        }
        found
    }
}

/// `[windows × bins, averages × channels]`: the shortcut's view of the recent past.
fn averaged_readouts(config: &Config, readouts: Tensor<2>, means: &[f32], windows: &Windows) -> Tensor<2> {
    let device = &readouts.device();
    let [units, columns] = readouts.dims();
    let (count, history) = (windows.counts.len(), config.history(windows.bin_s));
    let (span, channels) = (history + windows.bins, config.profile.shortcut_channels());
    let mut centred = Vec::with_capacity(count * span * units);
    let mut present = vec![0.0; count * span * (channels - columns)];
    for (window, counts) in windows.counts.iter().enumerate() {
        let absent = span - counts.len() / units;
        centred.resize(centred.len() + absent * units, 0.0);
        for bin in counts.chunks_exact(units) {
            centred.extend(bin.iter().zip(means).map(|(&count, &mean)| count_value(count, mean) - mean));
        }
        (absent..span).for_each(|bin| present[(window * span + bin) * (channels - columns)] = 1.0);
    }
    let signals = vec![
        tensor(centred, [count * span, units], device).matmul(readouts),
        tensor(present, [count * span, channels - columns], device),
    ];

    let averages = config.profile.shortcut_averages(windows.bin_s);
    let mut weights = vec![0.0; windows.bins * averages.len() * span];
    for (row, weights) in weights.chunks_exact_mut(span).enumerate() {
        let newest_first = weights[..=history + row / averages.len()].iter_mut().rev();
        newest_first.zip(&averages[row % averages.len()]).for_each(|(weight, &value)| *weight = value);
    }
    tensor(weights, [1, windows.bins * averages.len(), span], device)
        .matmul(Tensor::cat(signals, 1).reshape([count, span, channels]))
        .reshape([count * windows.bins, averages.len() * channels])
}
