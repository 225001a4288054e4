use std::sync::LazyLock;

use proptest::{prelude::*, test_runner::RngSeed};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use spikeline::{
    calibration::{Request, calibrate},
    engine::{ClassifierEngine, Plan},
    evaluate::{Protocol, evaluate},
    model::{
        Classifier, Model, Training,
        classifier::{ClassifierConfig, ClassifierDescription},
        layers::floats,
        map_named,
    },
    recording::Recording,
    train::{
        Run,
        classifier::{Adaptation, Update, adapt, train},
    },
};

use crate::{
    commands::{error, json, write_npz},
    engine::scrambled,
    subject,
};

/// The source day, more of it, and the next day.
static DAYS: LazyLock<[Recording; 3]> = LazyLock::new(|| {
    let mut subject = subject();
    let (source, later) = (subject.record(160), subject.record(90));
    subject.next_day(0.6);
    [source, later, subject.record(130)]
});

pub static TRAINED: LazyLock<Classifier> = LazyLock::new(|| {
    train(
        &DAYS[..1],
        &ClassifierConfig { layers: 1, ..ClassifierConfig::new(96, 0.02, 8) },
        50,
        &mut Run::seeded(0),
    )
    .unwrap()
});

fn accuracy(model: &Classifier, recording: &Recording) -> f32 {
    evaluate(&Plan::new(model.clone().into()), recording, 32, Protocol::default())
        .unwrap()
        .decoder
        .direction_accuracy
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn streaming_equals_the_trailing_window(
        seed: u64, channels in 1usize..40, window in 2usize..36, directions in 2usize..20, convolution: bool, layers in 0usize..3, heads in 1usize..4,
    ) {
        let config = ClassifierConfig { channels, window, directions, convolution, layers, heads, width: 16 * heads * (1 + seed as usize % 2), ffn: 48 };
        let model = Classifier::untrained(ClassifierDescription { config: config.clone(), training: Training::new([1; 2]), similar: vec![] }, seed);
        let (network, mut rng) = (scrambled(model.network, seed), StdRng::seed_from_u64(seed));
        let mut bins = vec![0.0; window * channels];
        bins.extend((0..(window + 3) * channels).map(|_| rng.random_range(-2.0..2.0)));
        let windows = bins.windows(window * channels).step_by(channels).skip(1).flatten().copied().collect();
        let expected = floats(network.logits(network.features(&config, windows)));
        for (name, plan) in Plan::new(Classifier { network, ..model }.into()).classifier().unwrap().variants() {
            let mut engine = ClassifierEngine::new(&plan);
            engine.step(&vec![1.0; channels]);
            engine.reset();
            for (bin, expected) in bins[window * channels..].chunks(channels).zip(expected.chunks(directions)) {
                let logits = engine.step(bin);
                prop_assert!(logits.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-3), "{name}: {logits:?} against {expected:?}");
            }
        }
    }
}

#[test]
fn adapting_helps_on_the_next_day() {
    let same_day = accuracy(&TRAINED, &DAYS[1]);
    assert!(same_day > 0.8, "{same_day}");
    let how = Adaptation { trials: 32, labelled: true, align: true, update: Update::All, steps: 60 };
    let adapted = adapt(&TRAINED, &DAYS[..1], &DAYS[2], how, &mut Run::seeded(0)).unwrap();
    let (before, after) = (accuracy(&TRAINED, &DAYS[2]), accuracy(&adapted, &DAYS[2]));
    assert!(after > before + 0.05, "{before} to {after}");
}

#[test]
fn adapting_can_be_kept_to_the_encoder() {
    let how = Adaptation { trials: 32, labelled: true, align: true, update: Update::Encoder, steps: 2 };
    let adapted = adapt(&TRAINED, &DAYS[..1], &DAYS[2], how, &mut Run::seeded(0)).unwrap();

    let mut old = Vec::new();
    map_named(TRAINED.network.clone(), |_, _, weights| {
        old.insert(0, weights.clone());
        weights
    });
    map_named(adapted.network, |name, _, weights| {
        assert_eq!(
            old.pop().unwrap() != weights,
            name.starts_with("layers") && !name.contains("norm"),
            "{name}"
        );
        weights
    });
}

#[test]
fn a_few_missing_channels_are_filled_in_and_more_are_refused() {
    let plan = Plan::new(TRAINED.clone().into());
    let with_masked = |count: usize| {
        calibrate(&plan, &DAYS[1], &Request { masked: (0..count).collect(), ..Request::default() })
    };
    assert!(with_masked(4).unwrap().report.direction_accuracy.unwrap() > 0.8);
    assert_eq!(with_masked(5).unwrap_err().code(), "missing_channels");

    let narrowed = |units: usize| {
        let counts =
            DAYS[1].counts.chunks(96).flat_map(|bin| bin.iter().cycle().take(units)).copied().collect();
        calibrate(&plan, &Recording { units, counts, ..DAYS[1].clone() }, &Request::default())
    };
    assert!(narrowed(93).is_ok());
    assert_eq!(
        [90, 97].map(|units| narrowed(units).unwrap_err().code()),
        ["missing_channels", "other_channels"]
    );

    let mut silent = DAYS[1].clone();
    silent.counts.chunks_mut(96).for_each(|bin| bin[..11].fill(0));
    assert!(calibrate(&plan, &silent, &Request::default()).unwrap().report.masked_units.len() >= 11);
}

#[test]
fn the_commands_take_labels_from_the_movement_and_print_the_confusion() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut uncued = DAYS[0].clone();
    uncued.trials.iter_mut().for_each(|trial| trial.direction = None);
    write_npz(folder, "old.npz", &uncued);
    write_npz(folder, "new.npz", &DAYS[1]);
    json(
        folder,
        "train old.npz --arch cnn-transformer --directions 4 --steps 40 --out old.safetensors --json",
    );
    let scores = json(
        folder,
        "adapt new.npz --model old.safetensors --source old.npz --unlabelled --steps 4 --out new.safetensors --json",
    );
    assert!(scores["scores"][0]["decoder"]["direction_accuracy"].as_f64().unwrap() > 0.8, "{scores}");
    assert_eq!(scores["scores"][0]["confusion"].as_array().unwrap().len(), 4);
    assert_eq!(
        Model::open(Some(&folder.join("new.safetensors"))).unwrap().training().sources,
        ["new", "old"]
    );
    assert!(error(folder, "serve --check --model new.safetensors").contains("--directions 4"));
}
