//! CNN-Trans-DA's network: it classifies a window of a fixed set of channels by direction.

use burn::{
    module::Module,
    nn::Linear,
    tensor::{Device, Tensor, activation::relu},
};
use serde::{Deserialize, Serialize};

use super::{
    Activation, LANES, Training,
    layers::{Init, Mlp, Norm, tensor},
    transformer::Layer,
};
use crate::recording::MAX_UNITS;

/// The convolution sees the bin before, the bin itself and the bin after, within the window.
pub const KERNEL: usize = 3;
/// The window starts this long after the go cue, and lasts this long.
pub const WINDOW_DELAY_S: f32 = 0.1;
pub const WINDOW_S: f32 = 0.8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassifierConfig {
    pub channels: usize,
    pub window: usize,
    pub directions: usize,
    pub convolution: bool,
    pub layers: usize,
    pub width: usize,
    pub heads: usize,
    pub ffn: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassifierDescription {
    pub config: ClassifierConfig,
    pub training: Training,
    /// For each channel, those that correlate best with it, which stand in when it is missing.
    pub similar: Vec<Vec<usize>>,
}

#[derive(Clone, Debug)]
pub struct Classifier {
    pub description: ClassifierDescription,
    pub network: ClassifierNetwork,
}

#[derive(Module, Debug)]
pub struct ClassifierNetwork {
    /// The residual path around the convolution.
    pub input: Linear,
    pub convolution: Option<Convolution>,
    pub layers: Vec<Layer>,
    pub final_norm: Norm,
    pub head: Mlp,
}

#[derive(Module, Debug)]
pub struct Convolution {
    /// `[channels, kernel × width]`, the earliest bin's weights first. The norm supplies the bias.
    pub taps: Linear,
    pub norm: Norm,
}

impl ClassifierConfig {
    pub fn new(channels: usize, bin_s: f32, directions: usize) -> Self {
        let window = ((WINDOW_S / bin_s).round() as usize).max(2);
        Self { channels, window, directions, convolution: true, layers: 2, width: 64, heads: 4, ffn: 128 }
    }

    /// `[window, width]`: sines and cosines of each bin's place.
    pub fn positions(&self) -> Vec<f32> {
        let value = |at: usize| {
            let (bin, column) = (at / self.width, at % self.width);
            let angle = bin as f32 / 1e4f32.powf((column / 2 * 2) as f32 / self.width as f32);
            if column.is_multiple_of(2) { angle.sin() } else { angle.cos() }
        };
        (0..self.window * self.width).map(value).collect()
    }
}

impl ClassifierDescription {
    pub(super) fn check(&self, most_weights: usize) -> Result<(), &'static str> {
        let ClassifierConfig { channels, window, directions, layers, width, heads, ffn, .. } = self.config;
        let limits = [
            (channels, MAX_UNITS),
            (window, 800),
            (directions, 360),
            (width, 2048),
            (heads, 128),
            (ffn, 2048),
        ];
        let sound = limits.iter().all(|&(size, most)| (1..=most).contains(&size))
            && layers <= 16
            && window >= 2
            && width.is_multiple_of(heads * LANES)
            && ffn.is_multiple_of(LANES)
            && width * (channels + layers * (4 * width + 2 * ffn)) <= most_weights
            && self.similar.len() == channels
            && self.similar.iter().flatten().all(|&channel| channel < channels);
        if sound { Ok(()) } else { Err("its sizes are out of range or do not fit together") }
    }
}

impl Classifier {
    pub fn untrained(description: ClassifierDescription, seed: u64) -> Self {
        let ClassifierConfig { channels, directions, width, ffn, .. } = description.config;
        let (config, device) = (&description.config, Device::flex());
        let init = &mut Init::new(seed, &device);
        let network = ClassifierNetwork {
            input: init.linear(channels, width),
            convolution: config.convolution.then(|| Convolution {
                taps: init.unbiased(channels, KERNEL * width),
                norm: init.norm(width),
            }),
            layers: (0..config.layers).map(|_| Layer::new(width, ffn, None, init)).collect(),
            final_norm: init.norm(width),
            head: init.mlp(width, width, directions),
        };
        Self { description, network }
    }

    pub fn config(&self) -> &ClassifierConfig {
        &self.description.config
    }
}

impl ClassifierNetwork {
    /// From standardised `[windows, bins, channels]` to `[windows, width]`, averaged over time.
    pub fn features(&self, config: &ClassifierConfig, windows: Vec<f32>) -> Tensor<2> {
        let (device, ClassifierConfig { channels, window: bins, width, .. }) =
            (&self.final_norm.gain.device(), config.clone());
        let count = windows.len() / (bins * channels);
        let inputs = tensor(windows, [count * bins, channels], device);
        let mut rows = self.input.forward(inputs.clone());
        if let Some(convolution) = &self.convolution {
            let taps = convolution.taps.forward(inputs).reshape([count, bins, KERNEL * width]);
            let edge = Tensor::zeros([count, 1, KERNEL * width], device);
            let padded = Tensor::cat(vec![edge.clone(), taps, edge], 1);
            let tap = |at: usize| padded.clone().narrow(1, at, bins).narrow(2, at * width, width);
            rows = rows
                + relu(convolution.norm.forward((tap(0) + tap(1) + tap(2)).reshape([count * bins, width])));
        }
        let positions = tensor(config.positions(), [1, bins * width], device);
        rows = (rows.reshape([count, bins * width]) + positions).reshape([count * bins, width]);
        for layer in &self.layers {
            rows = layer.forward(rows, [config.heads, bins, bins], Activation::Gelu);
        }
        self.final_norm.forward(rows).reshape([count, bins, width]).mean_dim(1).reshape([count, width])
    }

    pub fn logits(&self, features: Tensor<2>) -> Tensor<2> {
        self.head.forward(features, Activation::Gelu)
    }
}
