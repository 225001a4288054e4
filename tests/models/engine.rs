use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use proptest::{prelude::*, test_runner::RngSeed};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use spikeline::{
    calibration::{Predictor, Request, calibrate},
    engine::{Engine, Plan},
    model::{layers::floats, *},
};

use crate::{BUNDLED, session};

/// Random weights throughout: the usual start has zeros and ones that would hide faults.
pub fn scrambled<M: burn::module::Module>(network: M, seed: u64) -> M {
    let mut rng = StdRng::seed_from_u64(seed);
    map_named(network, |_, shape, values| {
        let size = if shape.len() == 1 { 0.3 } else { 1.0 / (shape[0] as f32).sqrt() };
        values.iter().map(|value| value + rng.random_range(-size..size)).collect()
    })
}

pub fn random_model(config: Config, seed: u64) -> Apst {
    let model = Apst::untrained(Description::new(config, [10_000, 50_000]), seed);
    Apst { network: scrambled(model.network, seed), ..model }
}

fn random_config(rng: &mut StdRng) -> Config {
    let (heads, slot_heads) = (rng.random_range(1..=3), rng.random_range(1..=2));
    let mut vectors = |most: usize| 16 * rng.random_range(1..=most);
    let sizes = Config {
        width: heads * vectors(2),
        token_width: slot_heads * vectors(2),
        ffn: vectors(9),
        head_width: vectors(5),
        slots: Slots::Attention { heads: slot_heads, ffn: vectors(6) },
        heads,
        ..Config::small()
    };
    Config {
        profile: Profile {
            tuning: if rng.random() {
                Tuning::Directional
            } else {
                Tuning::Svd { outputs: rng.random_range(1..20), signed: true }
            },
            rich: sizes.profile.rich.clone().filter(|_| rng.random()),
        },
        slots: if rng.random() { Slots::Pooling } else { sizes.slots },
        activation: if rng.random() { Activation::Gelu } else { Activation::Relu },
        windows: (0..rng.random_range(1..=4)).map(|_| rng.random_range(1..20)).collect(),
        heading: rng.random(),
        ..sizes
    }
}

/// Streams runs of random counts through the engine, with the units in another order and some
/// masked, and compares each output with Burn's for the whole run.
fn check_against_burn(config: Config, units: usize, longest_run: usize, seed: u64) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let (readouts, bin_s) = (config.profile.readouts(), rng.random_range(0.01..0.05));
    let mut numbers =
        |count: usize, size: f32| (0..count).map(|_| rng.random_range(-size..size)).collect::<Vec<f32>>();
    let mut conditioning = Conditioning {
        means: numbers(units, 0.6).iter().map(|mean| mean.abs()).collect(),
        profiles: numbers(units * config.profile.columns(), 1.0),
        signatures: numbers(3 * units * config.signature_points, 1.0),
        readouts: numbers(units * readouts, 1.0 / (units as f32).sqrt()),
    };
    let model = random_model(config.clone(), seed);
    // Large layers get 8-bit weights.
    let mut large_layers = 0;
    map_named(model.network.clone(), |_, _, weights| {
        large_layers += usize::from(weights.len() >= 1 << 16);
        weights
    });
    let tolerance = match large_layers {
        0 => 2e-3,
        1 => 0.01,
        _ => 0.06,
    };
    let mut order: Vec<usize> = (0..units).collect();
    order.shuffle(rng);
    let masked: Vec<bool> = (0..units).map(|unit| unit > 0 && rng.random_bool(0.2)).collect();

    let reorder = |rows: &[f32]| {
        order
            .iter()
            .flat_map(|unit| &rows[unit * rows.len() / units..][..rows.len() / units])
            .copied()
            .collect()
    };
    let folded = model.fold(&conditioning);
    let constants = Constants {
        means: reorder(&folded.means),
        unit_bias: reorder(&folded.unit_bias),
        readouts: reorder(&folded.readouts),
        ..folded
    };
    let active: Vec<usize> = (0..units).filter(|&place| !masked[order[place]]).collect();
    let plan = Plan::new(model.clone().into());
    let build = |plan: &_, horizon| Engine::new(plan, &constants, &active, bin_s, horizon);
    let mut engines: Vec<_> = plan
        .apst()
        .unwrap()
        .variants()
        .iter()
        .map(|(name, plan)| (*name, build(plan, 100), build(plan, 0)))
        .collect();

    let pooled: Vec<usize> = (0..units).filter(|&unit| !masked[unit]).collect();
    (0..units)
        .filter(|&unit| masked[unit])
        .for_each(|unit| conditioning.readouts[unit * readouts..][..readouts].fill(0.0));
    for _ in 0..2 {
        let bins = rng.random_range(1..=longest_run);
        let count = |_| match rng.random_range(0..100) {
            0 => BLANK,
            1 => 14,
            2..30 => rng.random_range(1..4),
            _ => 0,
        };
        let counts: Vec<u8> = (0..bins * units).map(count).collect();
        let windows = Windows { bin_s, bins, counts: vec![counts.clone()], pooled: pooled.clone() };
        let expected = floats(model.network.forward(&model.description, [(&conditioning, &windows)]));
        for (name, cached, uncached) in &mut engines {
            for (bin, (frame, expected)) in
                counts.chunks(units).zip(expected.chunks(config.network_outputs())).enumerate()
            {
                let frame: Vec<u8> = order.iter().map(|&unit| frame[unit]).collect();
                cached.warm();
                let outputs = cached.step(&frame);
                assert_eq!(outputs, uncached.step(&frame), "{name}: the cache changed bin {bin}");
                let worst =
                    outputs.iter().zip(expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
                assert!(
                    worst < tolerance,
                    "{name}, bin {bin}: {outputs:?} against {expected:?} with {config:?}"
                );
            }
            cached.reset();
            uncached.reset();
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn streaming_equals_the_whole_sequence(seed: u64, units in 1usize..70) {
        check_against_burn(random_config(&mut StdRng::seed_from_u64(seed)), units, 110, seed);
    }
}

#[test]
fn both_presets_stream_from_one_unit_to_the_most() {
    check_against_burn(Config::small(), 1, 60, 1);
    check_against_burn(Config::small(), 4096, 12, 2);
    check_against_burn(Config::paper(), 20, 60, 3);
}

#[test]
fn a_window_with_earlier_bins_sees_them_in_convolution_and_shortcut() {
    // With windows of one bin, attention has no memory, so the tail of a run must match exactly.
    let config = Config { windows: vec![1], ..Config::small() };
    let (model, rng) = (random_model(config.clone(), 5), &mut StdRng::seed_from_u64(5));
    let conditioning = Conditioning {
        means: vec![0.5; 3],
        profiles: vec![0.3; 3 * config.profile.columns()],
        signatures: vec![0.5; 3 * config.signature_points],
        readouts: (0..3 * config.profile.readouts()).map(|_| rng.random()).collect(),
    };
    let counts: Vec<u8> = (0..3 * 60).map(|_| rng.random_range(0..3)).collect();
    let run = |from: usize, bins| {
        let windows =
            Windows { bin_s: 0.03, bins, counts: vec![counts[3 * from..].to_vec()], pooled: vec![0, 1, 2] };
        floats(model.network.forward(&model.description, [(&conditioning, &windows)]))
    };
    let (whole, tail) = (run(0, 60), run(50 - config.history(0.03), 10));
    assert!(whole[4 * 50..].iter().zip(&tail).all(|(a, b)| (a - b).abs() < 1e-4));
}

struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_step_does_not_allocate() {
    let recording = session(8);
    for plan in [
        BUNDLED.clone(),
        Plan::new(random_model(Config::paper(), 0).into()),
        Plan::new(crate::classifier::TRAINED.clone().into()),
    ] {
        let request = Request { last_trials: Some(5), ..Request::default() };
        let mut predictor = Predictor::new(&plan, &calibrate(&plan, &recording, &request).unwrap(), &[3]);
        let before = ALLOCATIONS.get();
        assert!(before > 0);
        for bin in 0..200 {
            predictor.step((bin % 50 != 7).then(|| recording.counts_at(bin)));
            predictor.warm();
        }
        predictor.reset();
        assert_eq!(ALLOCATIONS.get(), before);
    }
}
