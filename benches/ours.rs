//! spikeline's side of `benches/run`. Each job prints JSON, and leaves in a folder what the peers
//! need to do the same work.

use std::{
    hint::black_box,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use burn::tensor::Device;
use clap::{Parser, Subcommand};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use spikeline::{
    calibration::{excerpt::Excerpt, profile::condition, screen::Survey, usable_trials},
    engine::{ClassifierEngine, Engine, LIVE_HORIZON, Plan},
    model::{
        Apst, Classifier, Config, Description, Model, Training,
        classifier::{ClassifierConfig, ClassifierDescription},
    },
    recording::{self, ReadOptions, Recording},
    simulate::{Setup, Simulation, TaskKind},
    train::{Draw, Recipe, Stepper, loss},
};

const BIN: Duration = Duration::from_millis(20);
/// The daemon warms its caches about this long before a frame is due.
const WARMING: Duration = Duration::from_micros(800);
const CALIBRATION_TRIALS: usize = 32;

#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    job: Job,
    #[arg(long)]
    folder: PathBuf,
    #[arg(long)]
    units: usize,
    /// Use the paper preset, with random weights, instead of the bundled model
    #[arg(long)]
    paper: bool,
    /// Recordings of spike times, whose counts replace simulated ones
    #[arg(long)]
    recording: Vec<PathBuf>,
}

#[derive(Subcommand)]
enum Job {
    /// Time the engine's step
    Step {
        frames: usize,
        /// Frames to time at 50 Hz
        paced: usize,
        /// Feed counts whose patterns are never in the token cache
        #[arg(long)]
        novel: bool,
    },
    /// Time optimiser steps on one batch
    Train { steps: usize },
    /// Time the step of an untrained classifier
    Classify { frames: usize, bin_ms: f32 },
}

fn main() -> Result<()> {
    let args = Args::parse_from(std::env::args().filter(|word| word != "--bench"));
    let model = match args.job {
        Job::Classify { bin_ms, .. } => {
            let config = ClassifierConfig::new(args.units, bin_ms / 1e3, 8);
            let description =
                ClassifierDescription { config, training: Training::new([0; 2]), similar: Vec::new() };
            Classifier::untrained(description, 0).into()
        }
        _ if args.paper => Apst::untrained(Description::new(Config::paper(), [20_000; 2]), 0).into(),
        _ => Model::open(None)?,
    };
    model.save(&args.folder.join("model.safetensors"))?;
    let apst = || model.apst().context("it is APST");
    let result = match args.job {
        Job::Step { frames, paced, novel } => step(&args, apst()?, frames, paced, novel)?,
        Job::Train { steps } => train(&args, apst()?, steps)?,
        Job::Classify { frames, .. } => classify(&args, &Plan::new(model), frames)?,
    };
    println!("{result}");
    Ok(())
}

fn simulated(units: usize, trials: usize) -> Recording {
    Simulation::new(Setup {
        seed: 4,
        bin_us: Some(20_000),
        units: Some(units),
        task: Some(TaskKind::CentreOut),
    })
    .record(trials)
}

/// The first recording, with units from all of them. Where they are too few, they come round again,
/// shifted in time.
fn session(args: &Args) -> Result<Recording> {
    let options = ReadOptions { bin_us: Some(20_000), ..ReadOptions::default() };
    let sources =
        args.recording.iter().map(|path| recording::open(path, &options)).collect::<Result<Vec<_>, _>>()?;
    let Some(first) = sources.first() else { return Ok(simulated(args.units, 100)) };
    let all = sources.iter().flat_map(|source| (0..source.units).map(move |unit| (source, unit)));
    let counts = (0..first.bins()).flat_map(|bin| {
        let units = (0..)
            .flat_map(|round| all.clone().map(move |(source, unit)| (round, source, unit)))
            .take(args.units);
        units.map(move |(round, source, unit)| source.counts_at((bin + 1009 * round) % source.bins())[unit])
    });
    Ok(Recording { units: args.units, counts: counts.collect(), ..first.clone() })
}

fn step(args: &Args, model: &Apst, frames: usize, paced: usize, novel: bool) -> Result<Value> {
    let session = session(args)?;
    let trials = &usable_trials(&session)[..CALIBRATION_TRIALS];
    let screen = Survey::new(&session, trials, &[], false).screen;
    let excerpt = Excerpt::new(&session, trials, &screen, 0.0, None);
    let mut constants = model.fold(&condition(&excerpt, &excerpt.trials, &model.description).0);
    // Calibration masks silent units. Others stand in for them, so that the count is the stated one.
    for rows in [&mut constants.means, &mut constants.unit_bias, &mut constants.readouts] {
        *rows = rows.iter().cycle().take(rows.len() / excerpt.units * args.units).copied().collect();
    }
    let (start, mut rng) = (trials[CALIBRATION_TRIALS - 1].end, StdRng::seed_from_u64(0));
    anyhow::ensure!(start + frames <= session.bins(), "the recording is too short for {frames} frames");
    let cells = (start..start + frames)
        .flat_map(|bin| screen.kept.iter().cycle().take(args.units).map(move |&unit| (bin, unit)));
    let counts: Vec<u8> = cells
        .map(|(bin, unit)| if novel { rng.random_range(3..12) } else { session.counts_at(bin)[unit] })
        .collect();

    let (plan, active) = (Plan::new(model.clone().into()), (0..args.units).collect::<Vec<_>>());
    let plan = plan.apst().context("it is APST")?;
    let build = |plan: &_| Engine::new(plan, &constants, &active, BIN.as_secs_f32(), LIVE_HORIZON);
    let step = |engine: &mut Engine, frame: &[u8]| engine.step(frame)[0];
    let mut timings = serde_json::Map::new();
    for (name, plan) in plan.variants().iter().take(2) {
        timings
            .insert((*name).into(), time(&mut build(plan), counts.chunks(args.units), step, |_| {}).into());
    }
    let mut engine = build(plan);
    let outputs = counts.chunks(args.units).flat_map(|frame| engine.step(frame).to_vec()).collect();
    let paced = counts.chunks(args.units).take(paced);
    timings.insert("cold".into(), time(&mut engine, paced.clone(), step, |_| sleep(BIN)).into());
    let warm = |engine: &mut Engine| {
        sleep(BIN - WARMING);
        let due = Instant::now() + WARMING;
        engine.warm();
        while Instant::now() < due {}
    };
    timings.insert("warmed".into(), time(&mut engine, paced, step, warm).into());

    let arrays = [
        ("counts", floats(&counts)),
        ("outputs", outputs),
        ("averages", model.config().profile.shortcut_averages(BIN.as_secs_f32()).concat()),
        ("means", constants.means),
        ("unit_bias", constants.unit_bias),
        ("readouts", constants.readouts),
        ("population_bias", constants.population_bias),
    ];
    write(&args.folder.join("case.safetensors"), arrays)?;
    Ok(json!({"widest": plan.variants()[0].0, "microseconds": timings}))
}

fn classify(args: &Args, plan: &Plan, frames: usize) -> Result<Value> {
    let (plan, counts) = (
        plan.classifier().context("it is a classifier")?,
        floats(&session(args)?.counts[..frames * args.units]),
    );
    let mut engine = ClassifierEngine::new(plan);
    let outputs = counts.chunks(args.units).flat_map(|frame| engine.step(frame).to_vec()).collect();
    let took = time(&mut engine, counts.chunks(args.units), |engine, frame| engine.step(frame)[0], |_| {});
    write(
        &args.folder.join("case.safetensors"),
        [("outputs", outputs), ("positions", plan.model.config().positions()), ("counts", counts)],
    )?;
    let widest = plan.variants()[0].0;
    Ok(json!({"widest": widest, "microseconds": {widest: took}}))
}

fn time<'a, E, T: Copy + 'a>(
    engine: &mut E,
    frames: impl Iterator<Item = &'a [T]>,
    step: fn(&mut E, &[T]) -> f32,
    between: impl Fn(&mut E),
) -> Vec<f64> {
    let one = |frame: &[T]| {
        let frame = frame.to_vec();
        between(engine);
        let start = Instant::now();
        black_box(step(engine, &frame));
        start.elapsed().as_secs_f64() * 1e6
    };
    frames.map(one).collect()
}

fn train(args: &Args, model: &Apst, steps: usize) -> Result<Value> {
    // Plain AdamW, which PyTorch has too.
    let mut recipe = if args.paper { Recipe::paper() } else { Recipe::small() };
    (recipe.schedule.muon, recipe.schedule.average) = (false, None);
    let (session, description, rng) = (session(args)?, &model.description, &mut StdRng::seed_from_u64(0));
    let draws = (0..1000).filter_map(|_| Draw::new(&session, description, &recipe, rng));
    let draws: Vec<Draw> = draws.take(recipe.shards * recipe.draws).collect();
    let mut stepper = Stepper::new(&model.network, &recipe.schedule, |_| true, &Device::flex());
    let shard =
        |at: usize, network: &_| Ok(loss(network, description, &draws[at * recipe.draws..][..recipe.draws]));
    let first_loss = stepper.step(recipe.shards, shard)?;
    let start = Instant::now();
    for _ in 0..steps {
        stepper.step(recipe.shards, shard)?;
    }
    let windows_per_second = (steps * draws.len() * recipe.windows) as f64 / start.elapsed().as_secs_f64();

    let history = description.config.history(BIN.as_secs_f32());
    for (at, Draw { conditioning, windows, targets, values }) in draws.iter().enumerate() {
        let size = (history + windows.bins) * conditioning.means.len();
        let padded = windows
            .counts
            .iter()
            .flat_map(|counts| [vec![-1.0; size - counts.len()], floats(counts)].concat());
        let targets =
            targets.iter().flat_map(|t| [t.weight, t.direction.unwrap_or(f32::NAN), t.direction_weight]);
        let arrays = [
            ("means", conditioning.means.clone()),
            ("profiles", description.profiles.apply(&conditioning.profiles)),
            ("signatures", conditioning.signatures.clone()),
            ("readouts", conditioning.readouts.clone()),
            ("counts", padded.collect()),
            ("pooled", windows.pooled.iter().map(|&unit| unit as f32).collect()),
            ("targets", targets.collect()),
            ("values", values.clone()),
            ("averages", description.config.profile.shortcut_averages(BIN.as_secs_f32()).concat()),
        ];
        write(&args.folder.join(format!("draw-{at}.safetensors")), arrays)?;
    }
    Ok(
        json!({"windows_per_second": windows_per_second, "first_loss": first_loss, "draws": draws.len(), "windows": recipe.windows}),
    )
}

fn floats(counts: &[u8]) -> Vec<f32> {
    counts.iter().map(|&count| count.into()).collect()
}

/// As flat arrays.
fn write<const N: usize>(path: &Path, arrays: [(&str, Vec<f32>); N]) -> Result<()> {
    let views = arrays.iter().map(|(name, values)| {
        Ok((*name, TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))?))
    });
    safetensors::serialize_to_file(views.collect::<Result<Vec<_>>>()?, None, path)
        .with_context(|| path.display().to_string())
}
