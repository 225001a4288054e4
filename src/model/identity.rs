//! The part of the network that runs once, at calibration.

use burn::{
    module::Module,
    nn::Linear,
    tensor::{Device, Tensor, activation::relu},
};

use super::{
    Ablation, Activation, CHANNELS, Conditioning, Config, Description,
    layers::{Init, Mlp, tensor},
};

const FILM_WIDTH: usize = 8;
const HIDDEN: usize = 64;

/// Turns a unit's activity signature and profile into its identity.
#[derive(Module, Debug)]
pub struct Identity {
    pub signature: Linear,
    pub film: Mlp,
    pub input: Linear,
    pub mlp: Mlp,
    /// Into the convolution's channels.
    pub projection: Linear,
}

impl Identity {
    pub fn new(config: &Config, init: &mut Init) -> Self {
        let (features, columns) = (config.signature_features, config.profile.columns());
        Self {
            signature: init.linear(config.signature_points, features),
            film: Mlp {
                up: init.linear(columns, FILM_WIDTH),
                down: init.scaled_linear(FILM_WIDTH, 2 * features, 0.0),
            },
            input: init.linear(features + columns, HIDDEN),
            mlp: init.mlp(HIDDEN, HIDDEN, config.identity_width),
            projection: init.unbiased(config.identity_width, CHANNELS),
        }
    }

    /// Each unit's identity, and the standardised profile that its token gets.
    pub fn forward(
        &self,
        conditioning: &Conditioning,
        description: &Description,
        device: &Device,
    ) -> (Tensor<2>, Tensor<2>) {
        let units = conditioning.means.len();
        let [points, features] = self.signature.weight.dims();
        let trials = conditioning.signatures.len() / (units * points);
        let standard = &description.profiles;
        let own = tensor(standard.apply(&conditioning.profiles), [units, standard.means.len()], device);
        let (profiles, for_tokens) = match description.config.ablation {
            None => (own.clone(), own),
            Some(Ablation::ActivityOnly) => (own.zeros_like(), own.zeros_like()),
            Some(Ablation::IdentityOnly) => (own.clone(), own.zeros_like()),
            Some(Ablation::TokenOnly) => (own.zeros_like(), own),
            // Half way round, so that no unit gets its own profile or that of its electrode.
            Some(Ablation::ShuffledProfiles) => {
                let others = own.roll_dim(units as i64 / 2, 0);
                (others.clone(), others)
            }
        };
        let signatures = tensor(conditioning.signatures.clone(), [trials * units, points], device);
        let activity = relu(self.signature.forward(signatures))
            .reshape([trials, units * features])
            .mean_dim(0)
            .reshape([units, features]);
        let film = self.film.forward(profiles.clone(), Activation::Relu);
        let modulated =
            activity * (film.clone().narrow(1, 0, features) + 1.0) + film.narrow(1, features, features);
        let hidden = relu(self.input.forward(Tensor::cat(vec![modulated, profiles], 1)));
        (self.mlp.forward(hidden, Activation::Relu), for_tokens)
    }
}
