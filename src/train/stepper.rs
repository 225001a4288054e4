//! One optimiser step over a batch, with its shards on separate threads.

use burn::{
    module::{Module, ModuleMapper, ModuleVisitor, Param, ParamGroup},
    optim::{
        AdamWConfig, AdjustLrFn, GradientsAccumulator, GradientsParams, ModuleOptimizer, MuonConfig,
        decay::WeightDecayConfig,
    },
    tensor::Tensor,
};
use rayon::prelude::*;

use super::{Draw, Recipe, loss::loss};
use crate::model::{Description, Network, layers::floats};

/// The gradient's norm over all weights is clipped to this.
const CLIP: f32 = 1.0;

pub struct Stepper {
    network: Network,
    optimiser: ModuleOptimizer,
    average: Option<(f32, Vec<Tensor<1>>)>,
    steps: usize,
}

impl Stepper {
    pub fn new(network: &Network, recipe: &Recipe) -> Self {
        let mut optimiser =
            AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(recipe.weight_decay).init();
        if recipe.muon {
            let muon = MuonConfig::new()
                .with_adjust_lr_fn(AdjustLrFn::MatchRmsAdamW)
                .with_weight_decay(Some(WeightDecayConfig::new(recipe.weight_decay)));
            let hidden = ParamGroup::from_regex(
                r"^(layers\..*|head\.up|population\.(shortcut\.)?projection)\.weight$",
            );
            optimiser = optimiser.with_group(hidden.expect("the pattern is valid"), muon.build(), None);
        }
        let average = recipe.average.map(|decay| (decay, flattened(network)));
        Self { network: network.valid().map(&mut Leaves), optimiser, average, steps: 0 }
    }

    /// Makes each shard's draws on its own thread, and returns the loss.
    pub fn step<D: AsRef<[Draw]>, E: Send>(
        &mut self,
        description: &Description,
        learning_rate: f64,
        shards: usize,
        draws: impl Fn(usize) -> Result<D, E> + Sync,
    ) -> Result<f32, E> {
        let frozen = self.network.valid();
        let shard = |at: usize| {
            // Each thread needs leaves of its own, or their graphs would join and share a lock.
            let network = frozen.clone().map(&mut Leaves);
            let draws = draws(at)?;
            let sessions = draws.as_ref().iter().map(|draw| (&draw.conditioning, &draw.windows));
            let targets: Vec<_> =
                draws.as_ref().iter().flat_map(|draw| draw.targets.iter().copied()).collect();
            let loss = loss(network.forward(&description.config, &description.profiles, sessions), &targets)
                / shards as f32;
            Ok((GradientsParams::from_grads(loss.backward(), &network), floats(loss)[0]))
        };
        let (mut sum, mut total) = (GradientsAccumulator::new(), 0.0);
        for (gradients, loss) in (0..shards).into_par_iter().map(shard).collect::<Result<Vec<_>, E>>()? {
            sum.accumulate(&self.network, gradients);
            total += loss;
        }

        let mut clip = Clip { gradients: sum.grads(), squares: 0.0, scale: None };
        self.network.visit(&mut clip);
        if !clip.squares.is_finite() {
            return Ok(f32::NAN);
        }
        if clip.squares > CLIP * CLIP {
            clip.scale = Some(CLIP / clip.squares.sqrt());
            self.network.visit(&mut clip);
        }
        self.network = self.optimiser.step(learning_rate, self.network.clone(), clip.gradients);

        self.steps += 1;
        if let Some((decay, average)) = &mut self.average {
            // A short run must not be dominated by the random start.
            let share = 1.0 - decay.min(self.steps as f32 / (self.steps as f32 + 9.0));
            for (average, weights) in average.iter_mut().zip(flattened(&self.network)) {
                *average = average.clone() + (weights - average.clone()) * share;
            }
        }
        Ok(total)
    }

    /// The weights to save.
    pub fn finish(self) -> Network {
        let mut average = self.average.into_iter().flat_map(|(_, average)| average);
        map_params(self.network.valid(), |weights| average.next().unwrap_or(weights))
    }
}

/// Makes each parameter the start of a new gradient graph.
struct Leaves;

impl ModuleMapper for Leaves {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        Param::initialized(param.id, param.val().autodiff().require_grad())
    }
}

/// Maps each parameter as a flat tensor.
fn map_params(network: Network, map: impl FnMut(Tensor<1>) -> Tensor<1>) -> Network {
    struct Flat<F>(F);

    impl<F: FnMut(Tensor<1>) -> Tensor<1>> ModuleMapper for Flat<F> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(|weights| {
                let shape = weights.dims();
                self.0(weights.reshape([-1])).reshape(shape)
            })
        }
    }

    network.map(&mut Flat(map))
}

fn flattened(network: &Network) -> Vec<Tensor<1>> {
    let mut all = Vec::new();
    map_params(network.valid(), |weights| {
        all.push(weights.clone());
        weights
    });
    all
}

/// Sums the gradients' squares or, given a scale, applies it.
struct Clip {
    gradients: GradientsParams,
    squares: f32,
    scale: Option<f32>,
}

impl ModuleVisitor for Clip {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        match (self.gradients.get::<D>(param.id), self.scale) {
            (Some(gradient), Some(scale)) => self.gradients.register(param.id, gradient * scale),
            (Some(gradient), None) => self.squares += floats((gradient.clone() * gradient).sum())[0],
            (None, _) => {}
        }
    }
}
