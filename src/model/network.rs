//! APST over whole sequences. `engine` is the same network, one bin at a time.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};

use super::{
    Conditioning, Config, Description, Windows,
    layers::{Init, Mlp, Norm},
    population::Population,
    transformer::Layer,
};

#[derive(Module, Debug)]
pub struct Network {
    pub population: Population,
    pub layers: Vec<Layer>,
    pub final_norm: Norm,
    pub head: Mlp,
}

impl Network {
    pub fn new(config: &Config, seed: u64, device: &Device) -> Self {
        let init = &mut Init::new(seed, device);
        Self {
            population: Population::new(config, init),
            layers: config
                .windows
                .iter()
                .map(|_| Layer::new(config.width, config.ffn, Some(config.heads), init))
                .collect(),
            final_norm: init.norm(config.width),
            head: init.mlp(config.width, config.head_width, config.network_outputs()),
        }
    }

    /// `[windows × bins, outputs]` for the windows of several sessions, all equally long.
    pub fn forward<'a>(
        &self,
        description: &Description,
        sessions: impl IntoIterator<Item = (&'a Conditioning, &'a Windows)>,
    ) -> Tensor<2> {
        let (config, device) = (&description.config, &self.final_norm.gain.device());
        let mut bins = 0;
        let tokens = sessions.into_iter().map(|(conditioning, windows)| {
            bins = windows.bins;
            self.population.forward(config, &self.population.fold(conditioning, description, device), windows)
        });
        let mut rows = Tensor::cat(tokens.collect(), 0);
        for (layer, &window) in self.layers.iter().zip(&config.windows) {
            rows = layer.forward(rows, [config.heads, bins, window], config.activation);
        }
        self.head.forward(self.final_norm.forward(rows), config.activation)
    }
}
