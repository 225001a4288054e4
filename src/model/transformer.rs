//! The pre-norm transformer layer that both networks use.

use burn::{
    module::{Module, Param},
    nn::Linear,
    tensor::{Tensor, activation::softmax},
};

use super::{
    Activation,
    layers::{Init, Mlp, Norm, tensor},
};

#[derive(Module, Debug)]
pub struct Layer {
    pub attention_norm: Norm,
    pub query: Linear,
    /// No bias: the softmax would cancel it.
    pub key: Linear,
    pub value: Linear,
    /// In a causal layer, each head's logits lose `exp(log_slope) × age`. Without slopes, every bin
    /// attends to every other.
    pub log_slopes: Option<Param<Tensor<1>>>,
    pub output: Linear,
    pub ffn_norm: Norm,
    pub ffn: Mlp,
}

impl Layer {
    pub fn new(width: usize, ffn: usize, causal_heads: Option<usize>, init: &mut Init) -> Self {
        let log_slopes = |heads: usize| (0..heads).map(|head| -4.0 * head as f32 / heads as f32).collect();
        Self {
            attention_norm: init.norm(width),
            query: init.linear(width, width),
            key: init.unbiased(width, width),
            value: init.linear(width, width),
            log_slopes: causal_heads.map(|heads| init.param(log_slopes(heads), [heads])),
            output: init.linear(width, width),
            ffn_norm: init.norm(width),
            ffn: init.mlp(width, ffn, width),
        }
    }

    /// The rows are sequences of `bins`, and a causal layer looks back over `window` of them.
    pub fn forward(
        &self,
        rows: Tensor<2>,
        [heads, bins, window]: [usize; 3],
        activation: Activation,
    ) -> Tensor<2> {
        let [count, width] = rows.dims();
        let (size, normed) = (width / heads, self.attention_norm.forward(rows.clone()));
        let split = |rows: Tensor<2>| rows.reshape([count / bins, bins, heads, size]).swap_dims(1, 2);
        let queries = split(self.query.forward(normed.clone()) / (size as f32).sqrt());
        let (keys, values) = (split(self.key.forward(normed.clone())), split(self.value.forward(normed)));
        let logits = queries.matmul(keys.swap_dims(2, 3));
        let shares = match &self.log_slopes {
            Some(log_slopes) => sliding_softmax(logits, log_slopes.val(), window),
            None => softmax(logits, 3),
        };
        let rows = rows + self.output.forward(shares.matmul(values).swap_dims(1, 2).reshape([count, width]));
        rows.clone() + self.ffn.forward(self.ffn_norm.forward(rows), activation)
    }
}

fn sliding_softmax(logits: Tensor<4>, log_slopes: Tensor<1>, window: usize) -> Tensor<4> {
    let (device, [windows, heads, bins, _]) = (&logits.device(), logits.dims());
    // Read as rows one longer, a square of logits has its window in the first columns, oldest first.
    // The softmax then runs over that band alone.
    let (window, squares) = (window.min(bins), windows * heads);
    let zeros = |columns: usize| Tensor::zeros([squares, columns], device);
    let logits = logits.reshape([squares, bins * bins]);
    let padded = Tensor::cat(vec![zeros(window), logits, zeros(bins)], 1).narrow(1, 1, bins * (bins + 1));
    let band = padded.reshape([windows, heads, bins, bins + 1]).narrow(3, 0, window);
    let ages = (0..bins)
        .flat_map(|bin| (0..window).rev().map(move |age| (age as f32, if age > bin { -1e9 } else { 0.0 })));
    let (ages, before_start) = ages.unzip();
    let bias = tensor(before_start, [1, bins * window], device)
        - log_slopes.exp().reshape([heads, 1]) * tensor(ages, [1, bins * window], device);
    let shares = softmax(band + bias.reshape([1, heads, bins, window]), 3).reshape([squares * bins, window]);
    let shares = Tensor::cat(vec![shares, Tensor::zeros([squares * bins, bins + 1 - window], device)], 1);
    let shares = shares.reshape([squares, bins * (bins + 1)]).narrow(1, window - 1, bins * bins);
    shares.reshape([windows, heads, bins, bins])
}
