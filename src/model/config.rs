//! The sizes and choices that define a network, and the two presets.

use serde::{Deserialize, Serialize};

/// Bins of counts that the convolution sees.
pub const TAPS: usize = 5;
/// Channels of the convolution.
pub const CHANNELS: usize = 16;
pub const SLOTS: usize = 8;
/// Velocity in the plane.
pub const OUTPUTS: usize = 2;
/// Widths are multiples of this, the most floats in one SIMD vector.
pub const LANES: usize = 16;
/// Numbers that describe a calibration's task and recording as a whole.
pub const TASK_TRAITS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub profile: Profile,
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

/// What calibration tells the network about each unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Profile {
    /// Cosine tuning alone, as published. Behaviour is standardised with the source's statistics.
    Directional,
    /// Also covariances and ridge weights for states of the movement, which feed the shortcut.
    /// Behaviour is scaled by the calibration's RMS.
    Rich {
        /// Seconds by which activity leads the velocity and speed that it is related to.
        leads_s: Vec<f32>,
        /// The shortcut's view of the past: triangular averages that peak at each age but the last.
        shortcut_ages_s: Vec<f32>,
    },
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

impl Profile {
    /// Vectors that units are related to, each with its length: velocity at each lead, displacement,
    /// and the trial's direction.
    pub fn states(&self) -> usize {
        match self {
            Self::Directional => 0,
            Self::Rich { leads_s, .. } => leads_s.len() + 2,
        }
    }

    /// Weightings of the units: tuning and ridge for each state's three columns, and the plain mean.
    pub fn readouts(&self) -> usize {
        if self.states() == 0 { 0 } else { 2 * 3 * self.states() + 1 }
    }

    /// Columns that are the same for all units: the readouts' reliabilities, and the task's traits.
    pub fn context(&self) -> usize {
        if self.states() == 0 { 0 } else { 2 * 2 * self.states() + TASK_TRAITS }
    }

    /// Cosine tuning, then the readouts' columns, then the context.
    pub fn columns(&self) -> usize {
        4 + self.readouts() + self.context()
    }

    /// The readouts, then one channel that is 1 in every bin since the reset, padded to whole vectors.
    pub fn shortcut_channels(&self) -> usize {
        (self.readouts() + 1).next_multiple_of(LANES)
    }

    /// `[average, age in bins]`: the weights of the shortcut's averages. Empty without a shortcut.
    pub fn shortcut_averages(&self, bin_s: f32) -> Vec<Vec<f32>> {
        let Self::Rich { shortcut_ages_s: ages, .. } = self else { return Vec::new() };
        let span = (ages[ages.len() - 1] / bin_s).ceil() as usize;
        let triangle = |peak: usize| {
            let rise = if peak == 0 { bin_s } else { ages[peak] - ages[peak - 1] };
            let fall = ages[peak + 1] - ages[peak];
            let height = |bin: usize| {
                let past_peak = bin as f32 * bin_s - ages[peak];
                (1.0 - (past_peak / fall.max(bin_s)).max(-past_peak / rise.max(bin_s))).max(0.0)
            };
            let total = (0..span).map(height).sum::<f32>().max(f32::EPSILON);
            (0..span).map(|bin| height(bin) / total).collect()
        };
        (0..ages.len() - 1).map(triangle).collect()
    }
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
            profile: Profile::Directional,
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
            profile: Profile::Rich {
                leads_s: vec![-0.1, 0.0, 0.1, 0.2, 0.35],
                shortcut_ages_s: vec![0.0, 0.05, 0.11, 0.2, 0.35, 0.6, 0.9],
            },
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

    pub fn network_outputs(&self) -> usize {
        OUTPUTS + if self.heading { 2 } else { 0 }
    }

    /// Bins before the current one that the convolution and the shortcut read.
    pub fn history(&self, bin_s: f32) -> usize {
        self.profile.shortcut_averages(bin_s).first().map_or(0, Vec::len).max(TAPS) - 1
    }

    /// Bins that one output of the network depends on, before smoothing.
    pub fn receptive_field(&self, bin_s: f32) -> usize {
        1 + self.history(bin_s) + self.windows.iter().map(|window| window - 1).sum::<usize>()
    }

    /// Refuses sizes that the engine cannot run or that would exhaust memory.
    pub fn check(&self) -> Result<(), &'static str> {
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
        if let Profile::Rich { leads_s, shortcut_ages_s: ages } = &self.profile {
            let sound =
                |seconds: &[f32]| (2..=16).contains(&seconds.len()) && seconds.iter().all(|s| s.abs() <= 4.0);
            if !sound(leads_s) || !sound(ages) || ages[0] != 0.0 || !ages.is_sorted_by(|a, b| a < b) {
                return Err("leads and ages must be 2 to 16 times within 4 s, and ages must rise from 0");
            }
        }
        if (0.0..1.0).contains(&self.smoothing) { Ok(()) } else { Err("smoothing is outside 0 to 1") }
    }
}
