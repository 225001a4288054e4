//! The streaming step.

use crate::model::Model;

/// A model with its weights packed for streaming. Clones share them.
#[derive(Clone)]
pub struct Plan;

impl Plan {
    pub fn new(_model: Model) -> Self {
        todo!()
    }

    pub fn model(&self) -> &Model {
        todo!()
    }
}
