//! Training CNN-Trans-DA on source sessions, and aligning it with a new one.

use burn::tensor::{Tensor, activation::log_softmax};
use rand::{SeedableRng, rngs::StdRng};

use super::{
    Run, Schedule, Stepper, TrainError,
    alignment::{coral, mmd},
    check_alike,
    examples::Examples,
};
use crate::{
    calibration::usable_trials,
    model::{
        Classifier, Training,
        classifier::{ClassifierConfig, ClassifierDescription, ClassifierNetwork},
        layers::tensor,
    },
    recording::{Recording, Trial},
};

pub const TRAINING_STEPS: usize = 600;
pub const ADAPTING_STEPS: usize = 250;
const SHARDS: usize = 2;
/// Examples in a shard, from the source and from the target.
const BATCH: usize = 32;
const LABEL_SMOOTHING: f32 = 0.05;
const FEWEST_TARGET_TRIALS: usize = 4;

/// Which weights adaptation changes.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Update {
    /// The attention and feed-forward layers, as published
    Encoder,
    /// Every weight, which also lets it relearn what each channel means
    All,
}

#[derive(Clone, Copy, Debug)]
pub struct Adaptation {
    /// The target's first so many rewarded trials.
    pub trials: usize,
    /// Use the target's directions, where it has any.
    pub labelled: bool,
    /// Without this, only the labels adapt the model.
    pub align: bool,
    pub update: Update,
    pub steps: usize,
}

fn source_examples(
    config: &ClassifierConfig,
    similar: &[Vec<usize>],
    recordings: &[Recording],
) -> Result<Examples, TrainError> {
    let mut examples = Examples::default();
    for recording in recordings {
        examples.add(config, similar, recording, &usable_trials(recording), true)?;
    }
    Ok(examples)
}

/// Class-weighted, and the mean over the rows.
fn cross_entropy(logits: Tensor<2>, targets: &[Option<usize>], weights: &[f32]) -> Tensor<1> {
    let classes = weights.len();
    let share = |target: usize, class: usize| {
        LABEL_SMOOTHING / classes as f32 + (1.0 - LABEL_SMOOTHING) * f32::from(class == target)
    };
    let wanted = targets.iter().flat_map(|target| {
        (0..classes).map(move |class| target.map_or(0.0, |at| weights[at] * share(at, class)))
    });
    let wanted = tensor(wanted.collect(), [targets.len(), classes], &logits.device());
    -(log_softmax(logits, 1) * wanted).sum() / targets.len() as f32
}

fn optimise(
    model: &Classifier,
    (schedule, trained): (Schedule, fn(&str) -> bool),
    run: &mut Run,
    loss: impl Fn(&ClassifierNetwork, &mut StdRng) -> Tensor<1> + Sync,
) -> Result<ClassifierNetwork, TrainError> {
    let mut stepper = Stepper::new(&model.network, &schedule, trained, &run.device).resume(run.checkpoint)?;
    for step in stepper.done()..schedule.steps {
        let seed = run.seed.rotate_left(32) ^ (step * SHARDS) as u64;
        let loss = stepper
            .step(SHARDS, |at, network| Ok(loss(network, &mut StdRng::seed_from_u64(seed ^ at as u64))))?;
        run.stepped(&stepper, loss)?;
    }
    Ok(stepper.finish())
}

/// Learns from every usable trial of the recordings.
pub fn train(
    recordings: &[Recording],
    config: &ClassifierConfig,
    steps: usize,
    run: &mut Run,
) -> Result<Classifier, TrainError> {
    let mut training = Training::new([check_alike(recordings)?.bin_us; 2]);
    training.extend(steps, recordings.iter().map(|recording| recording.name.as_str()));
    let similar = source_examples(config, &vec![Vec::new(); config.channels], recordings)?
        .similar_channels(config.channels);
    let examples = source_examples(config, &similar, recordings)?;
    let weights = examples.class_weights(config.directions);
    let model =
        Classifier::untrained(ClassifierDescription { config: config.clone(), training, similar }, run.seed);
    let network = optimise(&model, (Schedule::brisk(steps, 4e-3), |_| true), run, |network, rng| {
        let (inputs, targets) = examples.batch(config, BATCH, rng);
        cross_entropy(network.logits(network.features(config, inputs)), &targets, &weights)
    })?;
    Ok(Classifier { network, ..model })
}

/// The published loss: `0.6 source CE + 0.3 MMD + 0.1 CORAL + 0.05 target CE`, on the pooled features.
pub fn adapt(
    model: &Classifier,
    sources: &[Recording],
    target: &Recording,
    how: Adaptation,
    run: &mut Run,
) -> Result<Classifier, TrainError> {
    let ClassifierDescription { config, similar, .. } = &model.description;
    let source = source_examples(config, similar, sources)?;
    let mut trials: Vec<Trial> = usable_trials(target);
    let labelled = how.labelled
        && trials.iter().any(|trial| trial.direction.or(target.movement_direction(trial)).is_some());
    if trials.is_empty() {
        trials.extend(target.trials.iter().filter(|trial| !trial.failed && trial.go < trial.end));
    }
    trials.truncate(how.trials);
    if trials.len() < FEWEST_TARGET_TRIALS {
        return Err(TrainError::TooFewTrials {
            name: target.name.clone(),
            usable: trials.len(),
            least: FEWEST_TARGET_TRIALS,
        });
    }
    let mut new = Examples::default();
    new.add(config, similar, target, &trials, labelled)?;

    let [source_weights, target_weights] =
        [&source, &new].map(|examples| examples.class_weights(config.directions));
    let trained: fn(&str) -> bool = match how.update {
        Update::Encoder if config.layers > 0 => |path| path.starts_with("layers.") && !path.contains("norm"),
        _ => |_| true,
    };
    let network = optimise(model, (Schedule::brisk(how.steps, 1e-3), trained), run, |network, rng| {
        let [(old, old_targets), (fresh, fresh_targets)] =
            [&source, &new].map(|examples| examples.batch(config, BATCH, rng));
        let features = network.features(config, [old, fresh].concat());
        let logits = network.logits(features.clone());
        let halves = |rows: Tensor<2>| [0, BATCH].map(|first| rows.clone().narrow(0, first, BATCH));
        let ([old, fresh], [old_logits, fresh_logits]) = (halves(features), halves(logits));
        let supervised = cross_entropy(old_logits, &old_targets, &source_weights) * 0.6
            + cross_entropy(fresh_logits, &fresh_targets, &target_weights) * 0.05;
        if how.align {
            supervised + mmd(old.clone(), fresh.clone()) * 0.3 + coral(old, fresh) * 0.1
        } else {
            supervised
        }
    })?;
    let mut description = model.description.clone();
    description.training.extend(how.steps, [target.name.as_str()].into_iter());
    Ok(Classifier { description, network })
}
