//! The networks, one bin at a time. Weights are packed once and shared; a step never allocates.

mod apst;
mod classifier;
mod dense;
mod layer;
mod patterns;
mod shortcut;
mod simd;
mod slots;
mod tokens;
mod window_attention;

use std::{ops::Deref, sync::Arc};

pub use apst::{ApstWeights, Engine, LIVE_HORIZON};
pub use classifier::{ClassifierEngine, ClassifierWeights};
use fearless_simd::Level;

use crate::model::Model;

/// A model with its weights packed for streaming. Clones share them.
#[derive(Clone)]
pub struct Plan {
    model: Arc<Model>,
    apst: Option<Packed<ApstWeights>>,
    classifier: Option<Packed<ClassifierWeights>>,
}

/// Weights, and the SIMD instructions to run them with.
pub struct Packed<W> {
    level: Level,
    weights: Arc<W>,
}

impl Plan {
    /// Uses the widest SIMD instructions that the processor has.
    pub fn new(model: Model) -> Self {
        let level = Level::new();
        Self {
            apst: model.apst().map(|apst| Packed { level, weights: ApstWeights::new(apst).into() }),
            classifier: model
                .classifier()
                .map(|classifier| Packed { level, weights: ClassifierWeights::new(classifier).into() }),
            model: model.into(),
        }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn apst(&self) -> Option<&Packed<ApstWeights>> {
        self.apst.as_ref()
    }

    pub fn classifier(&self) -> Option<&Packed<ClassifierWeights>> {
        self.classifier.as_ref()
    }
}

impl<W> Packed<W> {
    /// The same weights for each instruction set that the processor has, by name, the widest first.
    pub fn variants(&self) -> Vec<(&'static str, Self)> {
        #[cfg(target_arch = "x86_64")]
        let levels = [
            ("avx512", self.level.as_avx512().map(Level::Avx512)),
            ("avx2", self.level.as_avx2().map(Level::Avx2)),
            ("baseline", Some(Level::baseline())),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let levels = [("baseline", Some(self.level))];
        levels
            .into_iter()
            .filter_map(|(name, level)| Some((name, Self { level: level?, ..self.clone() })))
            .collect()
    }
}

impl<W> Clone for Packed<W> {
    fn clone(&self) -> Self {
        Self { level: self.level, weights: self.weights.clone() }
    }
}

impl<W> Deref for Packed<W> {
    type Target = W;

    fn deref(&self) -> &W {
        &self.weights
    }
}
