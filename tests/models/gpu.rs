//! Run by `.ci/wgpu`.

use burn::{
    module::Module,
    tensor::{Device, DeviceKind},
};
use rand::{SeedableRng, rngs::StdRng};
use spikeline::{
    model::{Config, classifier::ClassifierConfig, layers::floats},
    train::{
        Draw, Recipe, Run, Schedule,
        apst::{self, Job, Start},
        classifier::{self, Adaptation, Update},
    },
};

use crate::{BUNDLED, session};

fn gpu() -> Device {
    Device::wgpu(DeviceKind::DefaultDevice)
}

fn losses(device: Device, train: impl Fn(&mut Run)) -> Vec<f32> {
    let mut losses = Vec::new();
    train(&mut Run { device, progress: Box::new(|_, loss| losses.push(loss)), ..Run::seeded(0) });
    losses
}

/// The GPU starts where the CPU does, and gets somewhere.
fn check_learning(train: impl Fn(&mut Run) + Copy) {
    let (on_gpu, on_cpu) = (losses(gpu(), train), losses(Device::flex(), train));
    println!("losses on the GPU {on_gpu:.3?}\nlosses on the CPU {on_cpu:.3?}");
    assert!(on_gpu.iter().zip(&on_cpu).take(2).all(|(a, b)| (a / b - 1.0).abs() < 1e-2));
    let third = on_gpu.len() / 3;
    assert!(on_gpu[2 * third..].iter().sum::<f32>() < on_gpu[..third].iter().sum::<f32>());
}

#[test]
fn outputs_match_the_cpu() {
    let model = BUNDLED.model().apst().unwrap();
    let draw =
        Draw::new(&session(24), &model.description, &Recipe::small(), &mut StdRng::seed_from_u64(0)).unwrap();
    let [on_cpu, on_gpu] = [Device::flex(), gpu()].map(|device| {
        floats(
            model
                .network
                .clone()
                .to_device(&device)
                .forward(&model.description, [(&draw.conditioning, &draw.windows)]),
        )
    });
    let worst = on_cpu.iter().zip(on_gpu).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
    println!("the largest difference is {worst:e}");
    assert!(worst < 1e-3);
}

#[test]
fn apst_learns() {
    let schedule = Schedule { steps: 12, ..Recipe::small().schedule };
    let job = Job {
        start: Start::Random(Config::small()),
        recipe: Recipe { schedule, draws: 1, simulated: 0.0, turned: 0.0, ..Recipe::small() },
        general: false,
    };
    let recordings = [session(30)];
    check_learning(|run| drop(apst::train(&recordings, &job, run).unwrap()));
}

#[test]
fn the_classifier_learns_and_adapts() {
    let (recordings, config) = (
        [session(30)],
        ClassifierConfig {
            window: 20,
            layers: 1,
            width: 32,
            heads: 2,
            ffn: 32,
            ..ClassifierConfig::new(96, 0.02, 8)
        },
    );
    check_learning(|run| drop(classifier::train(&recordings, &config, 30, run).unwrap()));
    let model = classifier::train(&recordings, &config, 1, &mut Run::seeded(0)).unwrap();
    let how = Adaptation { trials: 16, labelled: true, align: true, update: Update::All, steps: 30 };
    check_learning(|run| drop(classifier::adapt(&model, &recordings, &recordings[0], how, run).unwrap()));
}
