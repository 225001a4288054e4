//! APST over whole sequences. `engine` is the same network, one bin at a time.

use burn::{
    module::{Module, Param},
    nn::Linear,
    tensor::{Device, Tensor, activation::softmax},
};
use rand::{SeedableRng, rngs::StdRng};

use super::{
    Conditioning, Config, Standard, Windows,
    layers::{Init, Mlp, Norm, tensor},
    population::Population,
};

#[derive(Module, Debug)]
pub struct Network {
    pub population: Population,
    pub layers: Vec<Layer>,
    pub final_norm: Norm,
    pub head: Mlp,
}

/// A pre-norm causal transformer layer with a sliding window.
#[derive(Module, Debug)]
pub struct Layer {
    pub attention_norm: Norm,
    pub query: Linear,
    /// No bias: the softmax would cancel it.
    pub key: Linear,
    pub value: Linear,
    /// Each head's logits lose `exp(log_slope) × age`.
    pub log_slopes: Param<Tensor<1>>,
    pub output: Linear,
    pub ffn_norm: Norm,
    pub ffn: Mlp,
}

impl Layer {
    fn new(config: &Config, init: &mut Init) -> Self {
        let (width, heads) = (config.width, config.heads);
        Self {
            attention_norm: init.norm(width),
            query: init.linear(width, width),
            key: init.unbiased(width, width),
            value: init.linear(width, width),
            log_slopes: init
                .param((0..heads).map(|head| -4.0 * head as f32 / heads as f32).collect(), [heads]),
            output: init.linear(width, width),
            ffn_norm: init.norm(width),
            ffn: init.mlp(width, config.ffn, width),
        }
    }

    fn forward(&self, config: &Config, rows: Tensor<2>, bins: usize, window: usize) -> Tensor<2> {
        let device = &rows.device();
        let [count, width] = rows.dims();
        let (heads, size) = (config.heads, width / config.heads);
        let normed = self.attention_norm.forward(rows.clone());
        let split = |rows: Tensor<2>| rows.reshape([count / bins, bins, heads, size]).swap_dims(1, 2);
        let queries = split(self.query.forward(normed.clone()) / (size as f32).sqrt());
        let (keys, values) = (split(self.key.forward(normed.clone())), split(self.value.forward(normed)));

        // Read as rows one longer, a square of logits has its window in the first columns, oldest first.
        // The softmax then runs over that band alone.
        let (window, squares) = (window.min(bins), count / bins * heads);
        let zeros = |columns: usize| Tensor::zeros([squares, columns], device);
        let logits = queries.matmul(keys.swap_dims(2, 3)).reshape([squares, bins * bins]);
        let padded = Tensor::cat(vec![zeros(window), logits, zeros(bins)], 1).narrow(1, 1, bins * (bins + 1));
        let band = padded.reshape([count / bins, heads, bins, bins + 1]).narrow(3, 0, window);
        let ages = (0..bins).flat_map(|bin| {
            (0..window).rev().map(move |age| (age as f32, if age > bin { -1e9 } else { 0.0 }))
        });
        let (ages, before_start) = ages.unzip();
        let bias = tensor(before_start, [1, bins * window], device)
            - self.log_slopes.val().exp().reshape([heads, 1]) * tensor(ages, [1, bins * window], device);
        let shares =
            softmax(band + bias.reshape([1, heads, bins, window]), 3).reshape([squares * bins, window]);
        let shares = Tensor::cat(vec![shares, Tensor::zeros([squares * bins, bins + 1 - window], device)], 1);
        let shares = shares.reshape([squares, bins * (bins + 1)]).narrow(1, window - 1, bins * bins);
        let attended = shares
            .reshape([count / bins, heads, bins, bins])
            .matmul(values)
            .swap_dims(1, 2)
            .reshape([count, width]);

        let rows = rows + self.output.forward(attended);
        rows.clone() + self.ffn.forward(self.ffn_norm.forward(rows), config.activation)
    }
}

impl Network {
    pub fn new(config: &Config, seed: u64, device: &Device) -> Self {
        let init = &mut Init { rng: StdRng::seed_from_u64(seed), device };
        Self {
            population: Population::new(config, init),
            layers: config.windows.iter().map(|_| Layer::new(config, init)).collect(),
            final_norm: init.norm(config.width),
            head: init.mlp(config.width, config.head_width, config.network_outputs()),
        }
    }

    /// `[windows × bins, outputs]` for the windows of several sessions, all equally long.
    pub fn forward<'a>(
        &self,
        config: &Config,
        standard: &Standard,
        sessions: impl IntoIterator<Item = (&'a Conditioning, &'a Windows)>,
    ) -> Tensor<2> {
        let device = &self.final_norm.gain.device();
        let mut bins = 0;
        let tokens = sessions.into_iter().map(|(conditioning, windows)| {
            bins = windows.bins;
            self.population.forward(config, &self.population.fold(conditioning, standard, device), windows)
        });
        let mut rows = Tensor::cat(tokens.collect(), 0);
        for (layer, &window) in self.layers.iter().zip(&config.windows) {
            rows = layer.forward(config, rows, bins, window);
        }
        self.head.forward(self.final_norm.forward(rows), config.activation)
    }
}
