use std::net::SocketAddr;

use anyhow::Result;
use clap::builder::RangedU64ValueParser as Within;
use rayon::prelude::*;
use serde_json::json;

use super::remote::print;
use crate::{
    client::demo::{self, Comparison, Event, Options, Score},
    daemon::Percentiles,
    engine::Plan,
    model::Model,
    simulate::FIRST_TRAINING_SEED,
};

const MOST_SUBJECTS: u64 = 1000;

/// Watch a simulated subject calibrate, steer a cursor, lose control overnight and recover
#[derive(clap::Args)]
#[command(
    after_help = "The demo takes about three minutes. Its daemon has free ports and a temporary directory,
so it can run beside a real one.

Examples:
  spikeline demo
  spikeline demo --fast --stay
  spikeline demo --compare 24 --trials 8"
)]
pub struct Args {
    /// Draws the subject, whom no model has seen
    #[arg(long, default_value_t = 5, value_parser = Within::<u64>::from(..FIRST_TRAINING_SEED - MOST_SUBJECTS))]
    seed: u64,
    /// Send each frame as soon as the last is answered
    #[arg(long)]
    fast: bool,
    /// At the end, keep the loop running in real time until Ctrl-C
    #[arg(long)]
    stay: bool,
    /// Where the console is served [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    http: Option<SocketAddr>,
    /// Instead, count targets a minute beside the Wiener filter, for N subjects from --seed up
    #[arg(long, value_name = "N", value_parser = Within::<u64>::from(1..=MOST_SUBJECTS))]
    #[arg(conflicts_with_all = ["fast", "stay", "http"])]
    compare: Option<u64>,
    /// With --compare, the trials to calibrate on [default: 32]
    #[arg(long, value_name = "N", requires = "compare", value_parser = Within::<usize>::from(4..=200))]
    trials: Option<usize>,
    /// Print one line of JSON for each event, or for the comparison
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if let Some(subjects) = self.compare {
            return self.compare(subjects);
        }
        let http = self.http.unwrap_or(([127, 0, 0, 1], 0).into());
        let options = Options { seed: self.seed, http, lockstep: self.fast, stay: self.stay };
        demo::run(options, |event| print(self.json, event, describe))
    }

    fn compare(&self, subjects: u64) -> Result<()> {
        let (plan, trials) = (Plan::new(Model::open(None)?), self.trials.unwrap_or(demo::CALIBRATION_TRIALS));
        let seeds = (self.seed..self.seed + subjects).into_par_iter();
        let all: Vec<_> = seeds.map(|seed| demo::compare(&plan, seed, trials)).collect::<Result<_>>()?;
        let rates =
            |one: &Comparison| [one.decoder, one.wiener, one.hand].map(|score| score.targets_a_minute);
        let means = [0, 1, 2].map(|at| all.iter().map(|one| rates(one)[at]).sum::<f32>() / subjects as f32);
        let mean = json!({"decoder": means[0], "wiener": means[1], "hand": means[2]});
        print(self.json, &json!({"trials": trials, "subjects": all, "mean": mean}), |_| {
            let rows =
                all.iter().map(|one| (one.seed.to_string(), rates(one))).chain([("mean".into(), means)]);
            let rows: String = rows
                .map(|(name, [ours, wiener, hand])| format!("{name:<10}{ours:8.1}{wiener:8.1}{hand:8.1}\n"))
                .collect();
            format!(
                "Targets a minute, calibrated on {trials} trials\nseed       decoder  Wiener    hand\n{rows}"
            )
        })
    }
}

fn describe(event: &Event) -> String {
    let spread = |of: &Percentiles| format!("p50 {:.0} µs, p99 {:.0} µs", of.p50_us, of.p99_us);
    match event {
        Event::Started(endpoints) => format!("Open the console at http://{}/ (Ctrl-C stops)", endpoints.http),
        Event::Began { act } => format!("\n{}", act.caption()),
        Event::Trial { hit, seconds, score: Score { hits, trials, .. }, latency } => {
            let outcome = if *hit { "hit " } else { "miss" };
            format!(
                "  {outcome} {seconds:4.1} s   {hits:2} of {trials:2} targets   decoding {}",
                spread(latency)
            )
        }
        Event::Advice { advice } => format!("  the daemon advises: {advice}"),
        Event::Calibrated { id, trials, r2, linear_r2 } => format!(
            "  calibration {id} is live: cross-validated R² {r2:.2} on {trials} trials (Wiener filter {linear_r2:.2})"
        ),
        Event::Refused { cause } => format!("  refused, so more trials follow: {cause}"),
        Event::Ended { score: Score { hits, trials, targets_a_minute, .. }, round_trip, .. } => format!(
            "  => {hits} of {trials} targets hit, {targets_a_minute:.1} a minute; frame to prediction {}",
            spread(round_trip)
        ),
    }
}
