//! A trained APST: the network, and what calibration must know of its source sessions.

use burn::tensor::Device;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Conditioning, Config, Constants, Network, Standard, TUNING_COLUMNS, Training};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub config: Config,
    pub training: Training,
    pub outputs: Vec<OutputName>,
    pub profiles: Standard,
    pub behavior: Standard,
    /// `[states, 4]`: the source sessions' top right singular vectors, for an SVD profile.
    pub svd_basis: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputName {
    pub name: String,
    /// As the training files state it.
    pub unit: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Apst {
    pub description: Description,
    pub network: Network,
}

impl Description {
    /// With statistics that change nothing.
    pub fn new(config: Config, bin_us: [u32; 2]) -> Self {
        let profile = &config.profile;
        let name = |at: usize| OutputName { name: format!("output {at}"), unit: None };
        Self {
            training: Training::new(bin_us),
            outputs: (0..profile.outputs()).map(name).collect(),
            profiles: Standard::of(&[], profile.columns()),
            behavior: Standard::of(&[], profile.outputs()),
            svd_basis: vec![0.0; profile.tuning.svd_states() * TUNING_COLUMNS],
            config,
        }
    }

    pub(super) fn check(&self, most_weights: usize) -> Result<(), &'static str> {
        self.config.check(most_weights)?;
        let profile = &self.config.profile;
        let fits = self.profiles.fits(profile.columns())
            && self.behavior.fits(profile.outputs())
            && self.outputs.len() == profile.outputs()
            && self.svd_basis.len() == profile.tuning.svd_states() * TUNING_COLUMNS;
        if fits { Ok(()) } else { Err("its source statistics do not fit its configuration") }
    }
}

impl Apst {
    pub fn untrained(description: Description, seed: u64) -> Self {
        Self { network: Network::new(&description.config, seed, &Device::flex()), description }
    }

    pub fn config(&self) -> &Config {
        &self.description.config
    }

    /// Calibration's one forward pass.
    pub fn fold(&self, conditioning: &Conditioning) -> Constants {
        self.network.population.fold(conditioning, &self.description, &Device::flex()).into_constants()
    }
}
