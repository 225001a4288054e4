use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser as Within;

use super::{reading::Reading, training::Training};
use crate::{
    engine::Plan,
    evaluate::{Protocol, evaluate},
    model::{Config, Model, OutputName, Tuning, classifier::ClassifierConfig},
    recording::{self, Contents, Recording},
    train::{
        Recipe,
        apst::{self, Job, Start, tuning_for},
        classifier, trained_trials, training_part,
    },
};

const VALIDATION_BUDGETS: [usize; 2] = [8, 32];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Arch {
    /// Decodes behaviour from any set of units, after a short calibration
    Apst,
    /// Classifies direction from a fixed set of channels
    CnnTransformer,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Preset {
    /// 0.2 M parameters, with rich profiles and a direction head; trains in minutes
    Small,
    /// APST as published, 3.5 M parameters
    Paper,
}

/// Train a model on your own recordings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  spikeline train day*.nwb --out mine.safetensors
  spikeline train day*.nwb --behavior preprocessed_emg --out emg.safetensors
  spikeline train day*.nwb --arch cnn-transformer --directions 4 --out classifier.safetensors")]
pub struct Args {
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[arg(long, default_value = "apst")]
    arch: Arch,
    /// [default: small]
    #[arg(long)]
    preset: Option<Preset>,
    /// The model to start from [default: the bundled one, for the small preset and velocity in the plane]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["preset", "from_scratch"])]
    from: Option<PathBuf>,
    /// Start from random weights
    #[arg(long)]
    from_scratch: bool,
    /// Train for any animal and bins of 10 to 50 ms, mostly on simulated sessions
    #[arg(long, conflicts_with = "preset")]
    general: bool,
    /// Evenly spaced targets, for the cnn-transformer and for validation
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = Within::<usize>::from(2..=360))]
    directions: usize,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (device, options) = (self.training.check()?, self.reading.options());
        let read = self.files.iter().map(|path| recording::open_with_contents(path, &options));
        let (recordings, contents): (Vec<_>, Vec<_>) = read.collect::<Result<_, _>>()?;
        let plan = Plan::new(match self.arch {
            Arch::Apst => self.train_apst(device, &recordings, &contents)?,
            Arch::CnnTransformer => self.train_classifier(device, &recordings)?,
        });

        eprintln!("On the trials kept back from training:");
        let mut scores = Vec::new();
        for (recording, budget) in
            recordings.iter().flat_map(|recording| VALIDATION_BUDGETS.map(|budget| (recording, budget)))
        {
            let protocol = Protocol {
                unscored: trained_trials(recording),
                directions: self.directions,
                ..Protocol::default()
            };
            match evaluate(&plan, recording, budget, protocol) {
                Ok(score) => scores.push(score),
                Err(error) => eprintln!("{} is not validated at {budget} trials: {error}", recording.name),
            }
        }
        super::evaluate::print(plan.model(), &scores, &VALIDATION_BUDGETS, self.training.json)
    }

    fn train_apst(
        &self,
        device: burn::tensor::Device,
        recordings: &[Recording],
        contents: &[Contents],
    ) -> Result<Model> {
        let tuning = tuning_for(recordings);
        ensure!(!self.general || tuning == Tuning::Directional, "--general is for velocity in the plane");
        let names = &contents[0].outputs;
        let renamed =
            contents.iter().position(|other| other.outputs.len() == names.len() && other.outputs != *names);
        if let Some(at) = renamed.filter(|_| tuning != Tuning::Directional) {
            anyhow::bail!(
                "{} has the outputs {:?}, and {} has {names:?}",
                recordings[at].name,
                contents[at].outputs,
                recordings[0].name
            );
        }
        let bundled_fits =
            tuning == Tuning::Directional && self.preset != Some(Preset::Paper) && !self.from_scratch;
        let parent =
            (self.from.is_some() || bundled_fits).then(|| Model::open(self.from.as_deref())).transpose()?;
        let (start, mut recipe) = match (&parent, self.preset) {
            (Some(model), _) => {
                let apst =
                    model.apst().context("--from needs an APST model; use `adapt` for a cnn-transformer")?;
                (
                    Start::From(apst),
                    if apst.config().profile.rich.is_some() { Recipe::fine_tune() } else { Recipe::paper() },
                )
            }
            (None, Some(Preset::Paper)) => {
                (Start::Random(Config::paper().with_tuning(tuning)), Recipe::paper())
            }
            (None, _) => (Start::Random(Config::small().with_tuning(tuning)), Recipe::small()),
        };
        if self.general {
            recipe = Recipe::general();
        }
        recipe.schedule.steps = self.training.steps.unwrap_or(recipe.schedule.steps);
        let settings =
            (format!("{recipe:?} {:?}", parent.as_ref().map(Model::checksum)), recipe.schedule.steps);
        self.training.run(device, settings, recordings, |run| {
            let mut model = apst::train(recordings, &Job { start, recipe, general: self.general }, run)?;
            let names = if self.general { &["vx".into(), "vy".into()][..] } else { names };
            for (output, name) in model.description.outputs.iter_mut().zip(names) {
                *output = OutputName {
                    name: name.clone(),
                    unit: contents[0].behavior_unit.clone().filter(|_| !self.general),
                };
            }
            Ok(model.into())
        })
    }

    fn train_classifier(&self, device: burn::tensor::Device, recordings: &[Recording]) -> Result<Model> {
        ensure!(
            self.preset.is_none() && self.from.is_none() && !self.general,
            "--preset, --from and --general are for --arch apst"
        );
        let channels = recordings.iter().map(|recording| recording.units).max().unwrap_or(0);
        let config = ClassifierConfig::new(channels, recordings[0].bin_s(), self.directions);
        let parts = recordings.iter().map(training_part).collect::<Result<Vec<_>, _>>()?;
        let steps = self.training.steps.unwrap_or(classifier::TRAINING_STEPS);
        self.training.run(device, (format!("{config:?}"), steps), recordings, |run| {
            Ok(classifier::train(&parts, &config, steps, run)?.into())
        })
    }
}
