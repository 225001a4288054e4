//! Squared error on the behaviour, and cross-entropy on direction.

use std::f32::consts::TAU;

use burn::tensor::{Tensor, activation::log_softmax};

use super::draw::{Draw, Target};
use crate::model::{Description, Network, layers::tensor};

const DIRECTION_WEIGHT: f32 = 0.15;
/// The true direction competes with these many, evenly spaced from it.
const RIVALS: usize = 12;

pub fn loss(network: &Network, description: &Description, draws: &[Draw]) -> Tensor<1> {
    let outputs = network.forward(description, draws.iter().map(|draw| (&draw.conditioning, &draw.windows)));
    let targets: Vec<Target> = draws.iter().flat_map(|draw| &draw.targets).copied().collect();
    let (device, rows, width) = (&outputs.device(), targets.len(), description.config.profile.outputs());
    let table = |width: usize, values: Vec<f32>| tensor(values, [rows, width], device);
    let error = outputs.clone().narrow(1, 0, width)
        - table(width, draws.iter().flat_map(|draw| &draw.values).copied().collect());
    let squared =
        (error.clone() * error * table(1, targets.iter().map(|target| target.weight).collect())).mean();
    if !description.config.heading {
        return squared;
    }

    let angles = targets.iter().flat_map(|target| {
        (0..RIVALS).map(|rival| target.direction.unwrap_or(0.0) + TAU * rival as f32 / RIVALS as f32)
    });
    let (sines, cosines) = angles.map(f32::sin_cos).unzip();
    let logits = outputs.clone().narrow(1, width, 1) * table(RIVALS, cosines)
        + outputs.narrow(1, width + 1, 1) * table(RIVALS, sines);
    let wanted = targets.iter().flat_map(|target| {
        let share = |rival: usize| target.direction.map_or(1.0 / RIVALS as f32, |_| f32::from(rival == 0));
        (0..RIVALS).map(move |rival| target.direction_weight * share(rival))
    });
    squared
        - (log_softmax(logits, 1) * table(RIVALS, wanted.collect())).sum() * (DIRECTION_WEIGHT / rows as f32)
}
