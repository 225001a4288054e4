//! Optimiser steps for any network, with a batch's shards on separate threads.

use burn::{
    module::{Module, ModuleMapper, ModuleVisitor, Param, ParamGroup},
    optim::{
        AdamWConfig, AdjustLrFn, GradientsAccumulator, GradientsParams, ModuleOptimizer, MuonConfig,
        decay::WeightDecayConfig,
    },
    tensor::{Device, Tensor},
};
use rayon::prelude::*;

use super::{Checkpoint, Schedule, TrainError, checkpoint::Saved};
use crate::model::{
    layers::{floats, tensor},
    map_named,
};

/// The gradient's norm over all weights is clipped to this.
const CLIP: f32 = 1.0;
const HIDDEN_MATRICES: &str = r"^(layers\..*|head\.up|population\.(shortcut\.)?projection)\.weight$";

pub struct Stepper<M> {
    network: M,
    schedule: Schedule,
    optimiser: ModuleOptimizer,
    /// Which parameters change, by their path.
    trained: fn(&str) -> bool,
    /// The running average of all the weights, end to end; empty if the schedule keeps none.
    average: Vec<f32>,
    done: usize,
}

impl<M: Module + Sync> Stepper<M> {
    pub fn new(network: &M, schedule: &Schedule, trained: fn(&str) -> bool, device: &Device) -> Self {
        let mut optimiser =
            AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(schedule.weight_decay).init();
        if schedule.muon {
            let muon = MuonConfig::new()
                .with_adjust_lr_fn(AdjustLrFn::MatchRmsAdamW)
                .with_weight_decay(Some(WeightDecayConfig::new(schedule.weight_decay)));
            let hidden = ParamGroup::from_regex(HIDDEN_MATRICES).expect("the pattern is valid");
            optimiser = optimiser.with_group(hidden, muon.build(), None);
        }
        let average = schedule.average.map(|_| flattened(network)).unwrap_or_default();
        Self {
            network: with_weights(network, &flattened(network), device),
            schedule: schedule.clone(),
            optimiser,
            trained,
            average,
            done: 0,
        }
    }

    /// Steps taken, those before an interruption included.
    pub fn done(&self) -> usize {
        self.done
    }

    /// Takes up where the same training left off, if it did.
    pub fn resume(mut self, checkpoint: Option<&Checkpoint>) -> Result<Self, TrainError> {
        if let Some(saved) = checkpoint.map(Checkpoint::read).transpose()?.flatten() {
            self.network = with_weights(&self.network, &saved.weights, &self.network.devices()[0]);
            let bytes = burn::tensor::Bytes::from_bytes_vec(saved.optimiser);
            self.optimiser = self
                .optimiser
                .from_bytes(bytes)
                .map_err(|cause| TrainError::Checkpoint(cause.to_string()))?;
            (self.average, self.done) = (saved.average, saved.done as usize);
        }
        Ok(self)
    }

    pub fn save_if_due(&self, checkpoint: Option<&Checkpoint>) -> Result<(), TrainError> {
        let Some(checkpoint) = checkpoint.filter(|checkpoint| checkpoint.is_due()) else { return Ok(()) };
        let optimiser =
            self.optimiser.into_bytes().map_err(|cause| TrainError::Checkpoint(cause.to_string()))?.to_vec();
        checkpoint.write(&Saved {
            done: self.done as u64,
            weights: flattened(&self.network),
            average: self.average.clone(),
            optimiser,
        })
    }

    /// Takes one step down the mean of the shards' losses, which it returns.
    pub fn step(
        &mut self,
        shards: usize,
        loss: impl Fn(usize, &M) -> Result<Tensor<1>, TrainError> + Sync,
    ) -> Result<f32, TrainError> {
        let (frozen, trained) = (self.network.valid(), self.trained);
        let leaves = || frozen.clone().map(&mut Leaves { path: Vec::new(), trained });
        let shard = |at: usize| {
            // Each thread needs leaves of its own, or their graphs would join and share a lock.
            let network = leaves();
            let loss = loss(at, &network)? / shards as f32;
            Ok((GradientsParams::from_grads(loss.backward(), &network), floats(loss)[0]))
        };
        let (mut sum, mut total) = (GradientsAccumulator::new(), 0.0);
        for (gradients, loss) in
            (0..shards).into_par_iter().map(shard).collect::<Result<Vec<_>, TrainError>>()?
        {
            sum.accumulate(&frozen, gradients);
            total += loss;
        }

        let mut clip = Clip { gradients: sum.grads(), squares: Vec::new(), scale: None };
        frozen.visit(&mut clip);
        let norm = floats(Tensor::cat(std::mem::take(&mut clip.squares), 0)).iter().sum::<f32>().sqrt();
        if !norm.is_finite() {
            return Err(TrainError::Diverged(self.done));
        }
        if norm > CLIP {
            clip.scale = Some(CLIP / norm);
            frozen.visit(&mut clip);
        }
        self.network =
            self.optimiser.step(self.schedule.learning_rate_at(self.done), leaves(), clip.gradients);

        self.done += 1;
        if let Some(decay) = self.schedule.average {
            // A short run must not be dominated by the random start.
            let share = 1.0 - decay.min(self.done as f32 / (self.done as f32 + 9.0));
            self.average
                .iter_mut()
                .zip(flattened(&self.network))
                .for_each(|(average, weight)| *average += share * (weight - *average));
        }
        Ok(total)
    }

    /// The weights to save, on the CPU.
    pub fn finish(self) -> M {
        let weights = if self.average.is_empty() { flattened(&self.network) } else { self.average };
        with_weights(&self.network, &weights, &Device::flex())
    }
}

fn flattened<M: Module>(network: &M) -> Vec<f32> {
    let mut all = Vec::new();
    map_named(network.valid(), |_, _, weights| {
        all.extend(&weights);
        weights
    });
    all
}

fn with_weights<M: Module>(network: &M, weights: &[f32], device: &Device) -> M {
    struct Fill<'a>(&'a [f32], &'a Device);

    impl ModuleMapper for Fill<'_> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let shape = param.dims();
            let own = self.0.split_off(..shape.iter().product()).expect("the weights are this network's");
            Param::initialized(param.id, tensor(own.to_vec(), shape, self.1))
        }
    }

    network.clone().map(&mut Fill(weights, device))
}

/// Makes each trained parameter the start of a new gradient graph.
struct Leaves {
    path: Vec<String>,
    trained: fn(&str) -> bool,
}

impl ModuleMapper for Leaves {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        Param::initialized(
            param.id,
            param.val().autodiff().set_require_grad((self.trained)(&self.path.join("."))),
        )
    }
}

/// Collects the sums of the gradients' squares or, given a scale, applies it.
struct Clip {
    gradients: GradientsParams,
    squares: Vec<Tensor<1>>,
    scale: Option<f32>,
}

impl ModuleVisitor for Clip {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        match (self.gradients.get::<D>(param.id), self.scale) {
            (Some(gradient), Some(scale)) => self.gradients.register(param.id, gradient * scale),
            (Some(gradient), None) => self.squares.push((gradient.clone() * gradient).sum()),
            (None, _) => {}
        }
    }
}
