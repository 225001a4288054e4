//! The networks in Burn, their configuration and their file.

mod apst;
pub mod classifier;
mod config;
mod file;
mod identity;
mod inputs;
pub mod layers;
mod network;
pub mod population;
mod profile;
pub mod transformer;

pub use apst::{Apst, Description, OutputName};
pub use classifier::Classifier;
pub use config::*;
pub use file::{FORMAT_VERSION, ModelError, map_named, write_atomically};
pub use inputs::*;
pub use network::Network;
pub use profile::*;
use serde::{Deserialize, Serialize};

/// What a network has learnt from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Training {
    /// The narrowest and the widest bins.
    pub bin_us: [u32; 2],
    /// The recordings' names, those of its ancestors included.
    pub sources: Vec<String>,
    pub steps: usize,
}

impl Training {
    pub fn new(bin_us: [u32; 2]) -> Self {
        Self { bin_us, sources: Vec::new(), steps: 0 }
    }

    pub fn extend<'a>(&mut self, steps: usize, sources: impl Iterator<Item = &'a str>) {
        self.steps += steps;
        self.sources.extend(sources.map(String::from));
        self.sources.sort();
        self.sources.dedup();
    }
}

#[derive(Clone, Debug)]
pub enum Architecture {
    Apst(Box<Apst>),
    Classifier(Box<Classifier>),
}

/// A trained network, on the CPU and frozen.
#[derive(Clone, Debug)]
pub struct Model {
    architecture: Architecture,
    /// The text that the checksum covers. Serialising the description anew need not give the same.
    description: String,
    checksum: String,
}

impl From<Apst> for Model {
    fn from(apst: Apst) -> Self {
        Self::new(Architecture::Apst(apst.into()))
    }
}

impl From<Classifier> for Model {
    fn from(classifier: Classifier) -> Self {
        Self::new(Architecture::Classifier(classifier.into()))
    }
}

impl Model {
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    pub fn apst(&self) -> Option<&Apst> {
        if let Architecture::Apst(apst) = &self.architecture { Some(apst) } else { None }
    }

    pub fn classifier(&self) -> Option<&Classifier> {
        if let Architecture::Classifier(classifier) = &self.architecture { Some(classifier) } else { None }
    }

    pub fn training(&self) -> &Training {
        match &self.architecture {
            Architecture::Apst(apst) => &apst.description.training,
            Architecture::Classifier(classifier) => &classifier.description.training,
        }
    }

    /// SHA-256 of the description and the weights, in hexadecimal.
    pub fn checksum(&self) -> &str {
        &self.checksum
    }

    /// Refuses a bin width that the model was not trained for.
    pub fn check_bin(&self, bin_us: u32) -> Result<(), ModelError> {
        let [least, most] = self.training().bin_us;
        if (least..=most).contains(&bin_us) {
            return Ok(());
        }
        let ms = |us: u32| f64::from(us) / 1e3;
        let served =
            if least == most { ms(least).to_string() } else { format!("{} to {}", ms(least), ms(most)) };
        Err(ModelError::BinWidth { served, asked_ms: ms(bin_us) })
    }

    /// A classifier tells apart a fixed number of directions, and APST any number.
    pub fn check_directions(&self, asked: usize) -> Result<(), ModelError> {
        match self.classifier().map(|classifier| classifier.config().directions) {
            Some(served) if served != asked => Err(ModelError::Directions { served, asked }),
            _ => Ok(()),
        }
    }
}
