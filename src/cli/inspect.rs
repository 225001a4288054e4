use std::{
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
};

use anyhow::Context;
use serde_json::{Value, json};

use super::reading::Reading;
use crate::{
    daemon::StoredCalibration,
    model::{self, Architecture, Model},
    recording::{self, Contents, Recording, journal},
};

/// Say what a recording, a model or a calibration holds
#[derive(clap::Args)]
#[command(after_help = "Examples:
  spikeline inspect session.nwb
  spikeline inspect session.nwb --area M1 --behavior hand_vel --bin-ms 30
  spikeline inspect model.safetensors --json
  spikeline inspect calibrations/3.json")]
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
        let facts = self.facts()?;
        let mut out = io::stdout();
        if self.json {
            return Ok(writeln!(out, "{:#}", Value::from_iter(facts))?);
        }
        for (name, text) in facts.iter().map(|(name, value)| (name.replace('_', " "), plain(value))) {
            if !text.is_empty() {
                writeln!(out, "{name:18}{text}")?;
            }
        }
        Ok(())
    }

    fn facts(&self) -> anyhow::Result<Facts> {
        let mut head = Vec::new();
        let read = File::open(&self.file).and_then(|file| file.take(9).read_to_end(&mut head));
        read.with_context(|| self.file.display().to_string())?;
        // Safetensors starts with the length of its JSON header.
        if let [.., 0, 0, 0, 0, b'{'] = head[..] {
            return Ok(model_facts(&Model::open(Some(&self.file))?));
        }
        if head.starts_with(b"{") {
            return Ok(calibration_facts(&StoredCalibration::read(&self.file)?));
        }
        let (recording, contents) = recording::survey(&self.file, &self.reading.options())?;
        let mut facts = recording_facts(&recording, &contents);
        if head.starts_with(journal::MAGIC) {
            let header = journal::Reader::open(&self.file)?.header().clone();
            facts.extend([
                ("subject", json!(header.subject)),
                ("started", json!(header.started)),
                ("model_checksum", json!(header.model_checksum)),
            ]);
        }
        Ok(facts)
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

fn model_facts(model: &Model) -> Facts {
    let (training, apst) = (model.training(), model.apst());
    let (architecture, config) = match model.architecture() {
        Architecture::Apst(apst) => ("apst", json!(apst.config())),
        Architecture::Classifier(classifier) => ("cnn-transformer", json!(classifier.config())),
    };
    vec![
        ("format", json!("model")),
        ("version", json!(model::FORMAT_VERSION)),
        ("architecture", json!(architecture)),
        ("checksum", json!(model.checksum())),
        ("parameters", json!(model.parameters())),
        ("least_bin_ms", json!(f64::from(training.bin_us[0]) / 1e3)),
        ("most_bin_ms", json!(f64::from(training.bin_us[1]) / 1e3)),
        (
            "outputs",
            apst.iter()
                .flat_map(|apst| &apst.description.outputs)
                .map(|output| output.name.as_str())
                .collect(),
        ),
        ("training_steps", json!(training.steps)),
        ("sources", json!(training.sources)),
        ("config", config),
    ]
}

fn calibration_facts(stored: &StoredCalibration) -> Facts {
    let (calibration, report) = (&stored.calibration, &stored.calibration.report);
    vec![
        ("format", json!("calibration")),
        ("id", json!(stored.id)),
        ("created", json!(stored.created)),
        ("subject", json!(stored.subject)),
        ("layout", json!(stored.layout)),
        ("units", json!(calibration.units)),
        ("masked_units", report.masked_units.iter().map(|masked| masked.unit).collect()),
        ("outputs", json!(calibration.outputs)),
        ("bin_ms", json!(f64::from(calibration.bin_us) / 1e3)),
        ("trials", json!(report.trials_used.len())),
        ("r2", json!(report.cross_validated_r2)),
        ("peak_speed", json!(calibration.peak_speed)),
        ("model_checksum", json!(calibration.model_checksum)),
        ("warnings", json!(report.warnings)),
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
        // Most were `f32`, and would show digits that they never had.
        Value::Number(number) if number.is_f64() => (number.as_f64().unwrap_or_default() as f32).to_string(),
        other => other.to_string(),
    }
}
