use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{reading::Reading, training::Training};
use crate::{
    engine::Plan,
    evaluate::{Protocol, evaluate},
    model::Model,
    recording,
    train::classifier::{ADAPTING_STEPS, Adaptation, Update, adapt},
};

/// Align a cnn-transformer with a new session, by MMD and CORAL
#[derive(clap::Args)]
#[command(after_help = "Examples:
  spikeline adapt today.nwb --model classifier.safetensors --source day*.nwb --out today.safetensors
  spikeline adapt today.nwb --model classifier.safetensors --source day*.nwb --unlabelled --out today.safetensors")]
pub struct Args {
    /// The new session
    file: PathBuf,
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// Recordings that the model was trained on
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    source: Vec<PathBuf>,
    /// Use the new session's first N rewarded trials
    #[arg(long, value_name = "N", default_value_t = 32)]
    trials: usize,
    /// Do not read the new session's directions
    #[arg(long)]
    unlabelled: bool,
    /// The weights that change
    #[arg(long, default_value = "all")]
    update: Update,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (device, model) = (self.training.check()?, Model::open(Some(&self.model))?);
        let classifier =
            model.classifier().context("only a cnn-transformer is adapted; APST needs just a calibration")?;
        let open = |path: &PathBuf| -> Result<_> {
            let recording = recording::open(path, &self.reading.options())?;
            model.check_bin(recording.bin_us).with_context(|| path.display().to_string())?;
            Ok(recording)
        };
        let recordings =
            [&self.file].into_iter().chain(&self.source).map(open).collect::<Result<Vec<_>>>()?;
        let steps = self.training.steps.unwrap_or(ADAPTING_STEPS);
        let how = Adaptation {
            trials: self.trials,
            labelled: !self.unlabelled,
            align: true,
            update: self.update,
            steps,
        };
        let adapted = self.training.run(
            device,
            (format!("{how:?} {}", model.checksum()), steps),
            &recordings,
            |run| Ok(adapt(classifier, &recordings[1..], &recordings[0], how, run)?.into()),
        )?;

        let (plan, directions) = (Plan::new(adapted), classifier.config().directions);
        let scored = evaluate(
            &plan,
            &recordings[0],
            self.trials,
            Protocol { unscored: self.trials, directions, ..Protocol::default() },
        );
        match &scored {
            Ok(_) => eprintln!("On the session's later trials:"),
            Err(error) => eprintln!("The session's later trials are not scored: {error}"),
        }
        super::evaluate::print(plan.model(), &Vec::from_iter(scored), &[self.trials], self.training.json)
    }
}
