use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::builder::RangedU64ValueParser as Within;
use indicatif::{ProgressBar, ProgressStyle};

use super::reading::Reading;
use crate::{
    engine::Plan,
    evaluate::{Protocol, evaluate},
    model::{Config, Model, Profile},
    recording,
    train::{Job, Recipe, Start, train, trained_trials},
};

const VALIDATION_BUDGETS: [usize; 2] = [8, 32];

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
  spikeline train day*.nwb --bin-ms 30 --preset paper --out paper.safetensors")]
pub struct Args {
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Where to write the model
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[arg(long, default_value = "small")]
    preset: Preset,
    /// The model to start from [default: the bundled one, for the small preset]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["preset", "from_scratch"])]
    from: Option<PathBuf>,
    /// Start from random weights
    #[arg(long)]
    from_scratch: bool,
    /// Train for any animal and bins of 10 to 50 ms, mostly on simulated sessions
    #[arg(long, conflicts_with = "preset")]
    general: bool,
    /// Optimiser steps [default: the recipe's]
    #[arg(long, value_name = "N", value_parser = Within::<usize>::from(1..))]
    steps: Option<usize>,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the validation as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        self.check_out().with_context(|| format!("cannot write the model to {}", self.out.display()))?;
        let options = self.reading.options();
        let recordings =
            self.files.iter().map(|path| recording::open(path, &options)).collect::<Result<Vec<_>, _>>()?;
        let parent = (self.preset == Preset::Small && !self.from_scratch)
            .then(|| Model::open(self.from.as_deref()))
            .transpose()?;
        let (start, mut recipe) = match (&parent, self.preset) {
            (Some(model), _) if model.config().profile == Profile::Directional => {
                (Start::From(model), Recipe::paper())
            }
            (Some(model), _) => (Start::From(model), Recipe::fine_tune()),
            (None, Preset::Small) => (Start::Random(Config::small()), Recipe::small()),
            (None, Preset::Paper) => (Start::Random(Config::paper()), Recipe::paper()),
        };
        if self.general {
            recipe = Recipe::general();
        }
        recipe.steps = self.steps.unwrap_or(recipe.steps);

        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}  {msg}  {eta} left")?;
        let bar = ProgressBar::new(recipe.steps as u64).with_style(style);
        let mut recent = None;
        let model =
            train(&recordings, &Job { start, recipe, general: self.general, seed: self.seed }, |loss| {
                let smoothed = recent.map_or(loss, |recent| 0.98 * recent + 0.02 * loss);
                recent = Some(smoothed);
                bar.set_message(format!("loss {smoothed:.3}"));
                bar.inc(1);
            })?;
        bar.finish_and_clear();
        model.save(&self.out).with_context(|| format!("cannot write the model to {}", self.out.display()))?;
        eprintln!("Wrote {}. On the trials kept back from training:", self.out.display());

        let (plan, mut scores) = (Plan::new(model), Vec::new());
        for (recording, budget) in
            recordings.iter().flat_map(|recording| VALIDATION_BUDGETS.map(|budget| (recording, budget)))
        {
            match evaluate(
                &plan,
                recording,
                budget,
                Protocol { unscored: trained_trials(recording), ..Protocol::default() },
            ) {
                Ok(score) => scores.push(score),
                Err(error) => eprintln!("{} is not validated at {budget} trials: {error}", recording.name),
            }
        }
        super::evaluate::print(&scores, &VALIDATION_BUDGETS, self.json);
        Ok(())
    }

    /// Finds out now what would otherwise cost a finished training, or a recording.
    fn check_out(&self) -> anyhow::Result<()> {
        ensure!(!self.out.exists() || Model::open(Some(&self.out)).is_ok(), "it exists, and is not a model");
        tempfile::tempfile_in(std::path::absolute(&self.out)?.with_file_name(""))?;
        Ok(())
    }
}
