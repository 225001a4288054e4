//! The scores as one HTML file that needs nothing else.

mod figures;
mod plot;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use super::{Measures, Protocol, Score};
use crate::{calibration::usable_trials, recording::Recording};

/// How every report begins, and so how one is told from any other file.
const SIGNATURE: &str = "<!doctype html>\n<!-- spikeline report -->\n";
const KEY: &str = r#"<p class="key"><i class="decoder"></i>decoder <i class="wiener"></i>Wiener filter <i class="truth"></i>measured</p>"#;

/// Refuses a path that holds anything but an earlier report: a slip in the arguments would name a recording.
pub fn check_destination(path: &Path) -> io::Result<()> {
    let is_replaceable = || {
        let mut start = Vec::new();
        File::open(path)?.take(SIGNATURE.len() as u64).read_to_end(&mut start)?;
        io::Result::Ok(start.is_empty() || start == SIGNATURE.as_bytes())
    };
    if !path.try_exists()? {
        fs::metadata(path.with_file_name(".")).map(drop)
    } else if path.is_file() && is_replaceable()? {
        Ok(())
    } else {
        Err(io::Error::other("it exists and is not a report; choose another name"))
    }
}

/// One recording's part. `scores` are its own, and not empty.
pub fn section(recording: &Recording, scores: &[Score], protocol: Protocol) -> String {
    let richest = scores.iter().max_by_key(|score| score.budget).expect("there is a budget");
    let scored = &usable_trials(recording)[protocol.unscored..];
    format!(
        "<section><h2>{name}</h2><p>{units} units, bins of {bin_ms} ms, {trials} scored trials.</p>{summary}
<h3>The first scored trials, after calibrating on {budget}</h3>{KEY}<div class=traces>{traces}</div>
<h3>Tuning</h3><p>Lines are the cosines that those {budget} trials gave the most deeply tuned units. Dots on them
are the rates in the scored trials, from 0.1 s to 0.6 s after the go cue.</p><div class=tuning>{tuning}</div></section>\n",
        name = escape(&recording.name),
        units = recording.units,
        bin_ms = f64::from(recording.bin_us) / 1e3,
        trials = scored.len(),
        summary = summary(scores),
        budget = richest.budget,
        traces = figures::traces(recording, richest, scored[0].first),
        tuning = figures::tuning(recording, richest, scored),
    )
}

pub fn write(path: &Path, scores: &[Score], sections: &[String], protocol: Protocol) -> io::Result<()> {
    let model = scores.first().map_or("", |score| &score.calibration.model_checksum);
    let labels = protocol
        .peak_speed
        .map_or("behaviour".into(), |speed| format!("directions alone, at a peak speed of {speed}"));
    let mean = match sections.len() {
        1 => String::new(),
        count => format!("<section><h2>Mean of {count} recordings</h2>{}</section>\n", summary(scores)),
    };
    let page = format!(
        "{SIGNATURE}{head}<p>Each recording was calibrated on its first trials' {labels}, streamed through the daemon's
decoder, and scored from trial {first} on. The Wiener filter was fitted on the same trials.</p>
<p>spikeline {version}, model <code>{model}</code>.</p>\n{mean}{sections}",
        head = include_str!("head.html"),
        first = protocol.unscored + 1,
        version = env!("CARGO_PKG_VERSION"),
        model = escape(model),
        sections = sections.concat(),
    );
    check_destination(path)?;
    fs::write(path, page)
}

/// A plot and a table of the mean measures at each budget.
fn summary(scores: &[Score]) -> String {
    let means = |budget| {
        let same = scores.iter().filter(move |score| score.budget == budget);
        (
            budget,
            Measures::mean(same.clone().map(|one| one.decoder)),
            Measures::mean(same.map(|one| one.wiener)),
        )
    };
    let budgets: BTreeSet<usize> = scores.iter().map(|score| score.budget).collect();
    let rows: Vec<_> = budgets.into_iter().map(means).collect();
    let cells = |of: &Measures| {
        let values = [(of.r2, 3), (of.direction_accuracy, 2), (of.rest_speed, 3), (of.lag_ms, 0)];
        let cell = |(value, decimals): (f32, usize)| match value.is_finite() {
            true => format!("<td>{value:.decimals$}"),
            false => "<td>none".into(),
        };
        values.map(cell).concat()
    };
    let lines = rows.iter().map(|(budget, decoder, wiener)| {
        let (decoder, wiener) = (cells(decoder), cells(wiener));
        format!(
            "<tr class=decoder><th rowspan=2>{budget}<th>decoder{decoder}<tr class=wiener><th>Wiener{wiener}"
        )
    });
    format!(
        "<div class=summary>{}<table><tr><th>Trials<th><th>R²<th>Direction right<th>Speed at rest / peak<th>Lag, ms{}</table></div>",
        figures::by_budget(&rows),
        lines.collect::<String>()
    )
}

/// For use between tags only.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
