use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use clap::builder::RangedU64ValueParser as Within;
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde_json::json;

use super::reading::Reading;
use crate::{evaluate::claims::*, recording};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Paper {
    Apst,
    CnnTransformer,
}

/// Check the papers' claims: train each variant, and print a table of means and spreads over seeds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  spikeline ablate --source early/*.nwb --test late/*.nwb")]
pub struct Args {
    /// Recordings to train on
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    source: Vec<PathBuf>,
    /// Recordings to score
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    test: Vec<PathBuf>,
    /// [default: both; the cnn-transformer needs the same channels in every file]
    #[arg(long)]
    only: Option<Paper>,
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = Within::<u64>::from(1..=100))]
    seeds: u64,
    /// The length of each training, in percent of the usual
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = Within::<usize>::from(1..=100_000))]
    effort: usize,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

/// A variant's name, and `[seeds, columns]`.
type Row = (&'static str, Vec<Vec<f32>>);

impl Args {
    pub fn run(self) -> Result<()> {
        let open = |paths: &[PathBuf]| {
            paths
                .iter()
                .map(|path| recording::open(path, &self.reading.options()))
                .collect::<Result<Vec<_>, _>>()
        };
        let (source, test, mut tables) = (open(&self.source)?, open(&self.test)?, Vec::new());
        // The classifier goes first, since it is the one that can refuse the files.
        if self.only != Some(Paper::Apst) {
            let rows = self.rows(&CLASSIFIER_VARIANTS, |parts, seed| {
                classifier_row(&source, &test, parts, self.effort as f32 / 100.0, seed)
            })?;
            tables.push(("Accuracy", CLASSIFIER_COLUMNS.map(String::from).to_vec(), rows));
        }
        if self.only != Some(Paper::CnnTransformer) {
            let rows = self.rows(&APST_VARIANTS, |ablation, seed| {
                apst_row(&source, &test, ablation, APST_STEPS * self.effort / 100, seed)
            })?;
            tables.push(("R²", BUDGETS.map(|budget| format!("{budget} trials")).to_vec(), rows));
        }

        let mut out = io::stdout();
        if self.json {
            let tables = tables.iter().map(
                |(measure, columns, rows)| json!({"measure": measure, "columns": columns, "rows": rows}),
            );
            return Ok(writeln!(out, "{:#}", json!(tables.collect::<Vec<_>>()))?);
        }
        for (measure, columns, rows) in tables {
            writeln!(out, "| {measure} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()))?;
            for (name, seeds) in rows {
                let cells: Vec<String> = (0..columns.len())
                    .map(|column| mean_and_spread(seeds.iter().map(|row| row[column])))
                    .collect();
                writeln!(out, "| {name} | {} |", cells.join(" | "))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn rows<V: Copy + Sync>(
        &self,
        variants: &[(&'static str, V)],
        row: impl Fn(V, u64) -> Result<Vec<f32>> + Sync,
    ) -> Result<Vec<Row>> {
        let bar = ProgressBar::new(variants.len() as u64 * self.seeds);
        let seeds = |variant: V| {
            (0..self.seeds)
                .into_par_iter()
                .map(|seed| row(variant, seed))
                .inspect(|_| bar.inc(1))
                .collect::<Result<_>>()
        };
        variants.iter().map(|&(name, variant)| Ok((name, seeds(variant)?))).collect()
    }
}

fn mean_and_spread(values: impl ExactSizeIterator<Item = f32> + Clone) -> String {
    let (count, mean) = (values.len() as f32, values.clone().sum::<f32>() / values.len() as f32);
    format!(
        "{mean:.3} ± {:.3}",
        (values.map(|value| (value - mean).powi(2)).sum::<f32>() / (count - 1.0).max(1.0)).sqrt()
    )
}
