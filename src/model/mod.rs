//! The network in Burn, its configuration and its file.

mod config;
mod file;
mod identity;
mod inputs;
pub mod layers;
pub mod network;
pub mod population;

use burn::tensor::Device;
pub use config::*;
pub use file::{FORMAT_VERSION, ModelError, map_named};
pub use inputs::*;
pub use network::Network;
use serde::{Deserialize, Serialize};

/// All that a model file says besides the weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub config: Config,
    /// The narrowest and the widest bins that it was trained on.
    pub bin_us: [u32; 2],
    pub profiles: Standard,
    pub behavior: Standard,
    /// The names of the recordings that it learnt from, its ancestors' included.
    pub sources: Vec<String>,
    pub steps: usize,
}

/// A trained network, on the CPU and frozen.
#[derive(Clone, Debug)]
pub struct Model {
    description: Description,
    network: Network,
    checksum: String,
}

impl Model {
    pub fn description(&self) -> &Description {
        &self.description
    }

    pub fn config(&self) -> &Config {
        &self.description.config
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// SHA-256 of the description and the weights, in hexadecimal.
    pub fn checksum(&self) -> &str {
        &self.checksum
    }

    /// Refuses a bin width that the model was not trained for.
    pub fn check_bin(&self, bin_us: u32) -> Result<(), ModelError> {
        let [least, most] = self.description.bin_us;
        if (least..=most).contains(&bin_us) {
            return Ok(());
        }
        let ms = |us: u32| f64::from(us) / 1e3;
        let served =
            if least == most { ms(least).to_string() } else { format!("{} to {}", ms(least), ms(most)) };
        Err(ModelError::BinWidth { served, asked_ms: ms(bin_us) })
    }

    /// Calibration's one forward pass.
    pub fn fold(&self, conditioning: &Conditioning) -> Constants {
        self.network
            .population
            .fold(conditioning, &self.description.profiles, &Device::flex())
            .into_constants()
    }
}
