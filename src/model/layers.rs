//! Building blocks with seeded initial weights.

use burn::{
    module::{Module, Param},
    nn::Linear,
    tensor::{Device, Tensor, TensorData, activation, module::layer_norm},
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::Activation;

pub const NORM_EPSILON: f32 = 1e-5;

pub fn tensor<const D: usize>(values: Vec<f32>, shape: [usize; D], device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub fn floats<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec().expect("the network is f32")
}

/// Draws weights from its own generator: Burn's is global, so threads would disturb a seed.
pub struct Init<'a> {
    rng: StdRng,
    device: &'a Device,
    /// Parameters are numbered in order, so that a stored optimiser finds them again.
    made: u64,
}

impl<'a> Init<'a> {
    pub fn new(seed: u64, device: &'a Device) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), device, made: 0 }
    }

    pub fn param<const D: usize>(&mut self, values: Vec<f32>, shape: [usize; D]) -> Param<Tensor<D>> {
        self.made += 1;
        Param::initialized(self.made.into(), tensor(values, shape, self.device))
    }

    pub fn uniform<const D: usize>(&mut self, shape: [usize; D], bound: f32) -> Param<Tensor<D>> {
        let values = (0..shape.iter().product()).map(|_| bound * self.rng.random_range(-1.0..1.0)).collect();
        self.param(values, shape)
    }

    pub fn scaled_linear(&mut self, inputs: usize, outputs: usize, gain: f32) -> Linear {
        let bound = gain / (inputs as f32).sqrt();
        Linear { weight: self.uniform([inputs, outputs], bound), bias: Some(self.uniform([outputs], bound)) }
    }

    pub fn linear(&mut self, inputs: usize, outputs: usize) -> Linear {
        self.scaled_linear(inputs, outputs, 1.0)
    }

    pub fn unbiased(&mut self, inputs: usize, outputs: usize) -> Linear {
        Linear { bias: None, ..self.linear(inputs, outputs) }
    }

    pub fn mlp(&mut self, inputs: usize, hidden: usize, outputs: usize) -> Mlp {
        Mlp { up: self.linear(inputs, hidden), down: self.linear(hidden, outputs) }
    }

    pub fn norm(&mut self, width: usize) -> Norm {
        Norm { gain: self.param(vec![1.0; width], [width]), bias: self.param(vec![0.0; width], [width]) }
    }
}

#[derive(Module, Debug)]
pub struct Norm {
    pub gain: Param<Tensor<1>>,
    pub bias: Param<Tensor<1>>,
}

impl Norm {
    pub fn forward(&self, rows: Tensor<2>) -> Tensor<2> {
        layer_norm(rows, self.gain.val(), Some(self.bias.val()), NORM_EPSILON.into())
    }
}

#[derive(Module, Debug)]
pub struct Mlp {
    pub up: Linear,
    pub down: Linear,
}

impl Mlp {
    pub fn forward(&self, rows: Tensor<2>, activation: Activation) -> Tensor<2> {
        self.down.forward(activation.forward(self.up.forward(rows)))
    }
}

impl Activation {
    pub fn forward(self, rows: Tensor<2>) -> Tensor<2> {
        match self {
            Self::Gelu => activation::gelu(rows),
            Self::Relu => activation::relu(rows),
        }
    }
}
