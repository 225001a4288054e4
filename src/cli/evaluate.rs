use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::builder::RangedU64ValueParser as Within;
use rayon::prelude::*;
use serde_json::json;

use super::reading::Reading;
use crate::{
    engine::Plan,
    evaluate::{EvaluateError, Measures, Protocol, Score, evaluate, report},
    model::Model,
    recording::{self, Recording},
    simulate::{Setup, Simulation},
};

const SIMULATED_TRIALS: usize = 150;

/// Score a model on recordings, beside a Wiener filter fitted on the same trials
#[derive(clap::Args)]
#[command(after_help = "Examples:
  spikeline evaluate day1.nwb day2.nwb
  spikeline evaluate day3.nwb --model mine.safetensors --budgets 4,8,16,32 --json
  spikeline evaluate --simulated 8 --bin-ms 10
  spikeline evaluate day1.nwb --budgets 4,8,16,32 --report day1.html")]
pub struct Args {
    #[arg(value_name = "FILE", required_unless_present = "simulated")]
    files: Vec<PathBuf>,
    /// [default: the bundled model]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Numbers of trials to calibrate on
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "8,32", value_parser = Within::<usize>::from(1..))]
    budgets: Vec<usize>,
    /// The first trial that is scored
    #[arg(long, value_name = "N", default_value_t = 51, value_parser = Within::<usize>::from(2..))]
    score_from: usize,
    /// Evenly spaced targets to tell apart [default: a classifier's own, or 8]
    #[arg(long, value_name = "N", value_parser = Within::<usize>::from(2..=360))]
    directions: Option<usize>,
    /// Calibrate on direction labels alone, as reaches of this peak speed
    #[arg(long, value_name = "SPEED")]
    peak_speed: Option<f32>,
    /// Also score this many simulated sessions, which no model has seen
    #[arg(long, value_name = "N", value_parser = Within::<u64>::from(1..=1000))]
    simulated: Option<u64>,
    /// Also write traces, R² by budget and tuning plots to one HTML file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let unwritable = |path: &Path| format!("cannot write the report to {}", path.display());
        if let Some(path) = &self.report {
            report::check_destination(path).with_context(|| unwritable(path))?;
        }
        let plan = Plan::new(Model::open(self.model.as_deref())?);
        let protocol = Protocol {
            unscored: self.score_from - 1,
            directions: self
                .directions
                .or(plan.model().classifier().map(|model| model.config().directions))
                .unwrap_or(8),
            peak_speed: self.peak_speed,
            ..Protocol::default()
        };
        let options = self.reading.options();
        let score = |recording: Recording| -> anyhow::Result<(Vec<Score>, Option<String>)> {
            let scores = self.budgets.par_iter().map(|&budget| evaluate(&plan, &recording, budget, protocol));
            // A refusal is a result, as it is in the daemon, and must not cost the other scores.
            let unrefused = scores.filter(|score| match score {
                Err(refused @ EvaluateError::Refused { .. }) => {
                    eprintln!("{}: {refused}", recording.name.escape_debug());
                    false
                }
                _ => true,
            });
            let scores: Vec<_> = unrefused
                .collect::<Result<_, _>>()
                .with_context(|| format!("cannot score {}", recording.name))?;
            let section = (self.report.is_some() && !scores.is_empty())
                .then(|| report::section(&recording, &scores, protocol));
            Ok((scores, section))
        };
        let simulated = (0..self.simulated.unwrap_or(0)).into_par_iter().map(|seed| {
            let setup = Setup { seed, bin_us: options.bin_us, ..Setup::default() };
            score(Recording {
                name: format!("simulated-{seed}"),
                ..Simulation::new(setup).record(SIMULATED_TRIALS)
            })
        });
        let read = self.files.par_iter().map(|path| score(recording::open(path, &options)?));
        let (scores, sections): (Vec<_>, Vec<_>) = read.chain(simulated).collect::<anyhow::Result<_>>()?;
        let (scores, sections): (_, Vec<_>) = (scores.concat(), sections.into_iter().flatten().collect());
        anyhow::ensure!(!scores.is_empty(), "every calibration was refused");
        print(plan.model(), &scores, &self.budgets, self.json)?;
        if let Some(path) = &self.report {
            report::write(path, &scores, &sections, protocol).with_context(|| unwritable(path))?;
        }
        Ok(())
    }
}

pub fn print(model: &Model, scores: &[Score], budgets: &[usize], as_json: bool) -> anyhow::Result<()> {
    let mut out = io::stdout();
    let budgets: Vec<usize> =
        budgets.iter().copied().filter(|&budget| scores.iter().any(|score| score.budget == budget)).collect();
    let budgets = &budgets;
    let with_budget = |budget: usize| scores.iter().filter(move |score| score.budget == budget);
    let means = |budget: usize| {
        (
            Measures::mean(with_budget(budget).map(|score| score.decoder)),
            Measures::mean(with_budget(budget).map(|score| score.wiener)),
        )
    };
    if as_json {
        let mean = |&budget: &usize| json!({"budget": budget, "decoder": means(budget).0, "wiener": means(budget).1});
        return Ok(writeln!(
            out,
            "{:#}",
            json!({"scores": scores, "means": budgets.iter().map(mean).collect::<Vec<_>>()})
        )?);
    }
    let share = |value: f32| if value.is_nan() { "-".into() } else { format!("{value:.3}") };
    let width = scores.iter().map(|score| score.recording.escape_debug().count()).fold(9, usize::max);
    writeln!(
        out,
        "{:width$}  trials      R²  Wiener  direction  Wiener  rest speed  Wiener  lag ms  Wiener",
        "recording"
    )?;
    for &budget in budgets {
        let rows = with_budget(budget).map(|score| (score.recording.as_str(), (score.decoder, score.wiener)));
        for (name, (ours, theirs)) in rows.chain([("mean", means(budget))]) {
            writeln!(
                out,
                "{:width$}  {budget:6}  {:6.3}  {:6.3}  {:>9}  {:>6}  {:10.3}  {:6.3}  {:6.0}  {:6.0}",
                name.escape_debug().to_string(),
                ours.r2,
                theirs.r2,
                share(ours.direction_accuracy),
                share(theirs.direction_accuracy),
                ours.rest_speed,
                theirs.rest_speed,
                ours.lag_ms,
                theirs.lag_ms
            )?;
        }
    }
    for (classifier, &budget) in model
        .classifier()
        .into_iter()
        .flat_map(|classifier| budgets.iter().map(move |budget| (classifier, budget)))
    {
        let targets = 0..classifier.config().directions;
        let degrees = |target: usize| format!("{:4}°", 360 * target / targets.len());
        writeln!(out, "\nAfter {budget} trials; a row is the true direction, and a column the decoded one")?;
        writeln!(out, "     {}", targets.clone().map(degrees).collect::<String>())?;
        for truth in targets.clone() {
            let cell = |decoded: usize| {
                format!(
                    "{:5}",
                    with_budget(budget).map(|score| score.confusion[truth][decoded]).sum::<usize>()
                )
            };
            writeln!(out, "{}{}", degrees(truth), targets.clone().map(cell).collect::<String>())?;
        }
    }
    Ok(())
}
