use std::path::PathBuf;

use serde_json::{Value, json};

use super::reading::Reading;
use crate::recording::{self, Contents, Recording};

/// Say what a recording, a model or a calibration holds
#[derive(clap::Args)]
#[command(after_help = "Examples:
  spikeline inspect session.nwb
  spikeline inspect session.nwb --area M1 --behavior hand_vel --bin-ms 30
  spikeline inspect model.safetensors --json")]
pub struct Args {
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (recording, contents) = recording::survey(&self.file, &self.reading.options())?;
        let facts = recording_facts(&recording, &contents);
        if self.json {
            println!("{:#}", Value::from_iter(facts));
            return Ok(());
        }
        for (name, value) in facts {
            let text = plain(&value);
            if !text.is_empty() {
                println!("{:18}{text}", name.replace('_', " "));
            }
        }
        Ok(())
    }
}

type Facts = Vec<(&'static str, Value)>;

fn recording_facts(recording: &Recording, contents: &Contents) -> Facts {
    let bins = recording.bins();
    let usable = || recording.trials.iter().filter(|trial| !trial.failed);
    let scored = recording.scored.iter().filter(|&&scored| scored).count();
    vec![
        ("format", json!(contents.format)),
        ("units", json!(recording.units)),
        ("areas", json!(contents.areas)),
        ("spikes", json!(contents.spikes)),
        ("bin_ms", json!(f64::from(recording.bin_us) / 1e3)),
        ("bins", json!(bins)),
        ("seconds", json!(bins as f64 * f64::from(recording.bin_us) / 1e6)),
        ("runs", json!(recording.run_starts.len())),
        ("behavior", json!(contents.behavior)),
        ("behavior_unit", json!(contents.behavior_unit)),
        ("behavior_series", json!(contents.behavior_series)),
        ("outputs", json!(recording.outputs)),
        ("labelled_bins", json!((0..bins).filter_map(|bin| recording.label_at(bin)).count())),
        ("scored_bins", json!((!recording.scored.is_empty()).then_some(scored))),
        ("trials", json!(recording.trials.len())),
        ("usable_trials", json!(usable().count())),
        ("with_direction", json!(usable().filter(|trial| trial.direction.is_some()).count())),
        ("trial_columns", json!(contents.trial_columns)),
        ("go_column", json!(contents.go_column)),
        ("direction_column", json!(contents.direction_column)),
        ("result_column", json!(contents.result_column)),
        ("undecided", json!(contents.undecided)),
    ]
}

/// A value on one line, without the control characters that a file could aim at the terminal.
fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(", "),
        Value::Object(fields) => {
            plain(&fields.iter().map(|(name, value)| format!("{name} {}", plain(value))).collect())
        }
        other => other.to_string(),
    }
}
