//! The sizes and choices that define a network, and the two presets.

use serde::{Deserialize, Serialize};

use super::{Profile, Rich, Tuning};

/// Bins of counts that the convolution sees.
pub const TAPS: usize = 5;
/// Channels of the convolution.
pub const CHANNELS: usize = 16;
pub const SLOTS: usize = 8;

/// Widths are multiples of this, the most floats in one SIMD vector.
pub const LANES: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub profile: Profile,
    pub ablation: Option<Ablation>,
    pub signature_points: usize,
    pub signature_features: usize,
    pub identity_width: usize,
    pub token_width: usize,
    pub slots: Slots,
    pub width: usize,
    pub heads: usize,
    pub ffn: usize,
    /// For each layer, the bins that it attends to, the current one included.
    pub windows: Vec<usize>,
    pub head_width: usize,
    pub activation: Activation,
    /// Two more outputs give a von Mises vector of the trial's direction.
    pub heading: bool,
    /// The share of the previous output that is kept, at inference only.
    pub smoothing: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Slots {
    /// Each slot is one softmax over a linear score, and pools whole tokens.
    Pooling,
    Attention {
        heads: usize,
        ffn: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Gelu,
    Relu,
}

/// The paper's controls, which take the profile away from one of its two sites, or from its unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ablation {
    ActivityOnly,
    ShuffledProfiles,
    IdentityOnly,
    TokenOnly,
}

impl Slots {
    pub fn heads(self) -> usize {
        match self {
            Self::Pooling => 1,
            Self::Attention { heads, .. } => heads,
        }
    }
}

impl Config {
    /// APST as published.
    pub fn paper() -> Self {
        Self {
            profile: Profile { tuning: Tuning::Directional, rich: None },
            ablation: None,
            signature_points: 100,
            signature_features: 64,
            identity_width: 50,
            token_width: 256,
            slots: Slots::Attention { heads: 8, ffn: 1024 },
            width: 256,
            heads: 8,
            ffn: 512,
            windows: vec![13, 12, 12, 12],
            head_width: 128,
            activation: Activation::Gelu,
            heading: false,
            smoothing: 1.0 / 3.0,
        }
    }

    pub fn small() -> Self {
        Self {
            profile: Profile {
                tuning: Tuning::Directional,
                rich: Some(Rich {
                    leads_s: vec![-0.1, 0.0, 0.1, 0.2, 0.35],
                    shortcut_ages_s: vec![0.0, 0.05, 0.11, 0.2, 0.35, 0.6, 0.9],
                }),
            },
            ablation: None,
            signature_points: 32,
            signature_features: 32,
            identity_width: 32,
            token_width: 32,
            slots: Slots::Pooling,
            width: 64,
            heads: 4,
            ffn: 128,
            windows: vec![7; 4],
            head_width: 64,
            activation: Activation::Relu,
            heading: true,
            smoothing: 0.0,
        }
    }

    /// The same sizes for another behaviour.
    pub fn with_tuning(mut self, tuning: Tuning) -> Self {
        self.profile.tuning = tuning;
        if tuning != Tuning::Directional {
            self.heading = false;
            // Each output is a state at each lead, so two leads are plenty.
            self.profile.rich.iter_mut().for_each(|rich| rich.leads_s = vec![0.0, 0.1]);
        }
        self
    }

    pub fn network_outputs(&self) -> usize {
        self.profile.outputs() + if self.heading { 2 } else { 0 }
    }

    /// Bins before the current one that the convolution and the shortcut read.
    pub fn history(&self, bin_s: f32) -> usize {
        self.profile.shortcut_averages(bin_s).first().map_or(0, Vec::len).max(TAPS) - 1
    }

    /// Bins that one output of the network depends on, before smoothing.
    pub fn receptive_field(&self, bin_s: f32) -> usize {
        1 + self.history(bin_s) + self.windows.iter().map(|window| window - 1).sum::<usize>()
    }

    /// Refuses sizes that the engine cannot run, or that need more than so many weights.
    pub fn check(&self, most_weights: usize) -> Result<(), &'static str> {
        let slot_ffn = match self.slots {
            Slots::Pooling => LANES,
            Slots::Attention { ffn, .. } => ffn,
        };
        let vectors = [self.token_width, self.width, self.ffn, self.head_width, slot_ffn];
        let others = [self.signature_points, self.signature_features, self.identity_width];
        let heads = [(self.width, self.heads), (self.token_width, self.slots.heads())];
        if !vectors.iter().chain(&others).all(|size| (1..=2048).contains(size)) {
            return Err("a size is outside 1 to 2048");
        }
        if !vectors.iter().all(|size| size % LANES == 0)
            || !heads
                .iter()
                .all(|&(width, heads)| (1..=width).contains(&heads) && width % (heads * LANES) == 0)
        {
            return Err("a width is not a multiple of 16 for each head");
        }
        if !(1..=16).contains(&self.windows.len())
            || !self.windows.iter().all(|bins| (1..=256).contains(bins))
        {
            return Err("there must be 1 to 16 layers with windows of 1 to 256 bins");
        }
        self.profile.check()?;
        let shortcut = self.profile.shortcut_averages(1.0).len() * self.profile.shortcut_channels();
        let population = self.token_width
            * (self.token_width + 2 * slot_ffn.saturating_sub(LANES) + SLOTS * self.width)
            + shortcut * self.width;
        if population + self.windows.len() * self.width * (4 * self.width + 2 * self.ffn) > most_weights {
            return Err("its configuration needs more weights than it has");
        }
        if (0.0..1.0).contains(&self.smoothing) { Ok(()) } else { Err("smoothing is outside 0 to 1") }
    }
}
