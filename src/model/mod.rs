//! The network in Burn, its configuration and its file.

use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum ModelError {}

pub struct Model;

impl Model {
    /// The model in a file, or the bundled one.
    pub fn open(_path: Option<&Path>) -> Result<Self, ModelError> {
        todo!()
    }

    pub fn checksum(&self) -> &str {
        todo!()
    }

    /// Refuses a bin width that the model was not trained for.
    pub fn check_bin(&self, _bin_us: u32) -> Result<(), ModelError> {
        todo!()
    }
}
