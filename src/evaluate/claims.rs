//! The papers' comparisons, run afresh: each variant is trained on the source recordings and scored on the test ones.

use anyhow::Result;

use super::{Protocol, Score, evaluate};
use crate::{
    calibration::usable_trials,
    engine::Plan,
    model::{Ablation, Config, Model, Profile, Tuning, classifier::ClassifierConfig},
    recording::Recording,
    train::{
        Recipe, Run, Schedule,
        apst::{self, Job, Start},
        classifier::{self, Adaptation, Update},
    },
};

pub const BUDGETS: [usize; 4] = [4, 8, 16, 32];
pub const APST_STEPS: usize = 600;
pub const CLASSIFIER_COLUMNS: [&str; 5] = [
    "Within a session",
    "Across, not adapted",
    "Aligned, no labels",
    "Labels, no alignment",
    "Aligned, with labels",
];
pub const APST_VARIANTS: [(&str, Option<Ablation>); 5] = [
    ("APST", None),
    ("Activity only", Some(Ablation::ActivityOnly)),
    ("Shuffled profiles", Some(Ablation::ShuffledProfiles)),
    ("Profile in the identity only", Some(Ablation::IdentityOnly)),
    ("Profile in the token only", Some(Ablation::TokenOnly)),
];
/// With a convolution, and with so many transformer layers.
pub const CLASSIFIER_VARIANTS: [(&str, (bool, usize)); 3] =
    [("CNN and transformer", (true, 2)), ("Transformer alone", (false, 2)), ("CNN alone", (true, 0))];
const ADAPTING_TRIALS: usize = 32;
/// Within a session, the first trials are trained on and the rest scored.
const WITHIN_SHARE: f32 = 0.8;

fn mean_over(test: &[Recording], score: impl Fn(&Recording) -> Result<f32>) -> Result<f32> {
    Ok(test.iter().map(score).sum::<Result<f32>>()? / test.len() as f32)
}

/// Mean R² at each budget of the network alone, with the published profile at the small preset's sizes.
pub fn apst_row(
    source: &[Recording],
    test: &[Recording],
    ablation: Option<Ablation>,
    steps: usize,
    seed: u64,
) -> Result<Vec<f32>> {
    let profile = Profile { tuning: Tuning::Directional, rich: None };
    let config =
        Config { profile, ablation, heading: false, ..Config::small() }.with_tuning(apst::tuning_for(source));
    let schedule = Schedule { steps, ..Recipe::small().schedule };
    let recipe = Recipe { schedule, draws: 2, windows: 3, pooled_units: 96, ..Recipe::paper() };
    let model = apst::train(
        source,
        &Job { start: Start::Random(config), recipe, general: false },
        &mut Run::seeded(seed),
    )?;
    let (plan, protocol) = (Plan::new(model.into()), Protocol { network_only: true, ..Protocol::default() });
    BUDGETS
        .iter()
        .map(|&budget| {
            mean_over(test, |recording| Ok(evaluate(&plan, recording, budget, protocol)?.decoder.r2))
        })
        .collect()
}

/// Mean accuracy over eight directions, for each of `CLASSIFIER_COLUMNS`. `effort` scales all the steps.
pub fn classifier_row(
    source: &[Recording],
    test: &[Recording],
    (convolution, layers): (bool, usize),
    effort: f32,
    seed: u64,
) -> Result<Vec<f32>> {
    let directions = Protocol::default().directions;
    let channels = source.iter().map(|recording| recording.units).max().unwrap_or(0);
    let config = ClassifierConfig {
        convolution,
        layers,
        ..ClassifierConfig::new(channels, source[0].bin_s(), directions)
    };
    let steps = |usual: usize| (usual as f32 * effort).ceil() as usize;
    let accuracy = |model: Model, recording: &Recording, unscored: usize| -> Result<f32> {
        let Score { decoder, .. } = evaluate(
            &Plan::new(model),
            recording,
            ADAPTING_TRIALS,
            Protocol { unscored, ..Protocol::default() },
        )?;
        Ok(decoder.direction_accuracy)
    };
    let within = mean_over(test, |recording| {
        let trials = usable_trials(recording);
        let trained = (trials.len() as f32 * WITHIN_SHARE) as usize;
        let part = [recording.before(trials.get(trained).map_or(0, |trial| trial.first))];
        accuracy(
            classifier::train(&part, &config, steps(classifier::TRAINING_STEPS / 3), &mut Run::seeded(seed))?
                .into(),
            recording,
            trained,
        )
    })?;
    let (model, unscored) = (
        classifier::train(source, &config, steps(classifier::TRAINING_STEPS), &mut Run::seeded(seed))?,
        Protocol::default().unscored,
    );
    let mut row =
        vec![within, mean_over(test, |recording| accuracy(model.clone().into(), recording, unscored))?];
    for (labelled, align) in [(false, true), (true, false), (true, true)] {
        let how = Adaptation {
            trials: ADAPTING_TRIALS,
            labelled,
            align,
            update: Update::All,
            steps: steps(classifier::ADAPTING_STEPS),
        };
        let adapted =
            |recording: &Recording| classifier::adapt(&model, source, recording, how, &mut Run::seeded(seed));
        row.push(mean_over(test, |recording| accuracy(adapted(recording)?.into(), recording, unscored))?);
    }
    Ok(row)
}
