//! What `train` and `adapt` share: where the model goes, the device, the checkpoint and the progress bar.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use burn::tensor::Device;
use clap::builder::RangedU64ValueParser as Within;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    model::Model,
    recording::Recording,
    train::{Checkpoint, Run, TrainError},
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Processor {
    Cpu,
    /// A GPU, through Vulkan, Metal or DirectX; needs a build with the wgpu feature
    Wgpu,
}

#[derive(clap::Args)]
pub struct Training {
    /// Where to write the model
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Optimiser steps [default: the recipe's]
    #[arg(long, value_name = "N", value_parser = Within::<usize>::from(1..))]
    pub steps: Option<usize>,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[arg(long, default_value = "cpu")]
    device: Processor,
    /// How often to write OUT.checkpoint, from which the same command resumes
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    checkpoint_every: u64,
    /// Print the scores as JSON
    #[arg(long)]
    pub json: bool,
}

impl Training {
    /// Finds out now what would otherwise cost a finished training, or a recording.
    pub fn check(&self) -> Result<Device> {
        let writable = || {
            ensure!(
                !self.out.exists() || Model::open(Some(&self.out)).is_ok(),
                "it exists, and is not a model"
            );
            Ok(tempfile::tempfile_in(std::path::absolute(&self.out)?.with_file_name(""))?)
        };
        writable().with_context(|| self.unwritable())?;
        match self.device {
            Processor::Cpu => Ok(Device::flex()),
            Processor::Wgpu => gpu(),
        }
    }

    /// Trains, and writes the model. `settings` spells out what is trained, for the checkpoint.
    pub fn run(
        &self,
        device: Device,
        (settings, steps): (String, usize),
        recordings: &[Recording],
        train: impl FnOnce(&mut Run) -> Result<Model, TrainError>,
    ) -> Result<Model> {
        let (path, every) =
            (self.out.with_added_extension("checkpoint"), Duration::from_secs(self.checkpoint_every));
        let checkpoint =
            Checkpoint::new(path, every, &format!("{settings} {steps} {}", self.seed), recordings);
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}  {msg}  {eta} left")?;
        let (bar, mut recent) = (ProgressBar::new(steps as u64).with_style(style), None);
        let progress = |done: usize, loss: f32| {
            if recent.is_none() && done > 1 {
                bar.suspend(|| eprintln!("Resumed from the checkpoint, after step {}.", done - 1));
            }
            bar.set_message(format!(
                "loss {:.3}",
                recent.insert(recent.map_or(loss, |recent: f32| 0.98 * recent + 0.02 * loss))
            ));
            bar.set_position(done as u64);
        };
        let model = train(&mut Run {
            seed: self.seed,
            device,
            checkpoint: Some(&checkpoint),
            progress: Box::new(progress),
        })?;
        bar.finish_and_clear();
        model.save(&self.out).with_context(|| self.unwritable())?;
        checkpoint.remove();
        eprintln!("Wrote {}.", self.out.display());
        Ok(model)
    }

    fn unwritable(&self) -> String {
        format!("cannot write the model to {}", self.out.display())
    }
}

#[cfg(not(feature = "wgpu"))]
fn gpu() -> Result<Device> {
    anyhow::bail!(
        "this build has no GPU support; install it again with `--features wgpu`, or use `--device cpu`"
    )
}

#[cfg(feature = "wgpu")]
fn gpu() -> Result<Device> {
    Device::wgpu_options()
        .init()
        .context("no GPU adapter could be opened; install the GPU's Vulkan driver, or use `--device cpu`")
}
