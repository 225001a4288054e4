//! A table of trials, whatever its columns are called.

use std::{collections::BTreeSet, f64::consts::TAU};

use anyhow::{Context, Result, ensure};

use super::{AngleUnit, Contents, ReadOptions, arrays::Arrays, grid::Grid, list};
use crate::recording::Trial;

/// Names in order of preference, compared without case or punctuation.
const GO_COLUMNS: &str =
    "go_cue_time go_time go_cue go go_cue_time_array move_onset_time movement_onset_time";
const DIRECTION_COLUMNS: &str = "target_dir target_direction target_angle target_angle_deg target_angle_rad target_dir_rad \
    tgt_dir tgt_angle tgt_loc reach_angle direction angle";
const RESULT_COLUMNS: &str = "result outcome success successful is_success rewarded correct";
const REWARDED: &str = "r reward rewarded success successful correct hit true yes 1";
const UNREWARDED: &str = "a f i abort aborted fail failed failure incomplete incorrect miss false no 0 nan";

/// A trial in seconds.
pub struct TimedTrial {
    pub id: u64,
    pub start: f64,
    pub go: f64,
    pub stop: f64,
    pub direction: Option<f32>,
    pub rewarded: bool,
}

impl TimedTrial {
    fn has_go(&self) -> bool {
        self.start - 1e-6 <= self.go && self.go <= self.stop
    }

    pub fn binned(&self, grid: &Grid) -> Trial {
        let first = grid.first_from(self.start);
        let end = if self.start < self.stop { grid.first_from(self.stop) } else { first };
        let go = grid.first_from(self.go).clamp(first, end);
        let failed = !self.rewarded || !self.has_go() || first == end;
        Trial { id: self.id, first, go, end, direction: self.direction, failed }
    }
}

struct Table<'a> {
    arrays: &'a dyn Arrays,
    prefix: &'a str,
    columns: Vec<String>,
    rows: usize,
}

/// Reads the table whose columns' names start with `prefix`, in order of time.
pub fn read(
    arrays: &dyn Arrays,
    prefix: &str,
    options: &ReadOptions,
    contents: &mut Contents,
) -> Result<Vec<TimedTrial>> {
    let mut columns = arrays.names(prefix);
    columns
        .retain(|name| !name.strip_suffix("_index").is_some_and(|of| arrays.has(&format!("{prefix}{of}"))));
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let starts = arrays.numbers(&format!("{prefix}start_time"))?.values;
    options.admit("the trials", &[starts.len()], 1024)?;
    let table = Table { arrays, prefix, columns, rows: starts.len() };
    let stops = table.firsts("stop_time")?;
    let ids = if arrays.has(&format!("{prefix}id")) { table.firsts("id")? } else { Vec::new() };
    contents.trial_columns.clone_from(&table.columns);
    contents.go_column = table.choose(&options.go_column, GO_COLUMNS)?;
    contents.direction_column = table.choose(&options.direction_column, DIRECTION_COLUMNS)?;
    contents.result_column = table.choose(&options.result_column, RESULT_COLUMNS)?;
    let gos = table.firsts(contents.go_column.as_deref().unwrap_or("start_time"))?;
    let undecided = &mut contents.undecided;
    let directions = match &contents.direction_column {
        Some(name) => table.directions(name, options, undecided)?,
        None => vec![f64::NAN; table.rows],
    };
    let rewarded = match &contents.result_column {
        Some(name) => table.rewarded(name, options, undecided)?,
        None => vec![true; table.rows],
    };
    let trial = |row: usize| TimedTrial {
        id: ids.get(row).map_or(row as u64, |&id| id as u64),
        start: starts[row],
        go: gos[row],
        stop: stops[row],
        direction: Some(directions[row] as f32).filter(|angle| angle.is_finite()),
        rewarded: rewarded[row],
    };
    let mut trials: Vec<_> = (0..table.rows).map(trial).collect();
    let mostly_inside = |times: &[f64]| {
        let inside = (0..table.rows).filter(|&row| starts[row] < times[row] && times[row] < stops[row]);
        inside.count() * 2 > table.rows
    };
    let could_calibrate = contents.behavior.is_some() || contents.direction_column.is_some();
    let events =
        || table.columns.iter().any(|name| table.firsts(name).is_ok_and(|times| mostly_inside(&times)));
    if options.go_column.is_none() && contents.go_column.is_none() && could_calibrate && events() {
        let columns = list(&table.columns);
        undecided.push(format!("choose the go cue with --go-column; the trials' columns are: {columns}"));
    }
    if trials.iter().filter(|trial| trial.go.is_finite() && !trial.has_go()).count() * 2 > table.rows {
        undecided.push("most go cues lie outside their trials; --go-column must be in session time".into());
    }
    let time = |trial: &TimedTrial| if trial.has_go() { trial.go } else { trial.start };
    trials.sort_by(|a, b| time(a).total_cmp(&time(b)));
    Ok(trials)
}

fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Table<'_> {
    fn choose(&self, asked: &Option<String>, usual: &str) -> Result<Option<String>> {
        let find = |wanted: &str| self.columns.iter().find(|name| plain(name) == plain(wanted)).cloned();
        match asked.as_deref() {
            None => Ok(usual.split_whitespace().find_map(find)),
            Some("none") => Ok(None),
            Some(name) => find(name).map(Some).with_context(|| {
                format!("the trials have no column {name:?}; their columns are: {}", list(&self.columns))
            }),
        }
    }

    fn map(&self, name: &str, value: impl Fn(&[f64]) -> f64) -> Result<Vec<f64>> {
        let (values, rows) = self.arrays.column(&format!("{}{name}", self.prefix))?;
        ensure!(rows.len() == self.rows, "there are {} trials but {} of {name}", self.rows, rows.len());
        Ok(rows.into_iter().map(|row| value(&values[row])).collect())
    }

    fn firsts(&self, name: &str) -> Result<Vec<f64>> {
        self.map(name, |row| row.first().copied().unwrap_or(f64::NAN))
    }

    /// Radians, from angles or from the positions of targets.
    fn directions(&self, name: &str, options: &ReadOptions, undecided: &mut Vec<String>) -> Result<Vec<f64>> {
        let path = format!("{}{name}", self.prefix);
        let mut refuse = |why: &str| {
            undecided.push(format!(
                "the trials' {name} {why}; choose with --direction-column (or none) and --direction-unit from: {}",
                list(&self.columns)
            ));
            Ok(vec![f64::NAN; self.rows])
        };
        if self.arrays.strings(&path)?.is_some() {
            return refuse("is text, not angles");
        }
        if self.map(name, |row| row.len() as f64)?.contains(&2.0) {
            // FALCON M2's targets lie in the unit square.
            let centre = if name == "tgt_loc" { 0.5 } else { 0.0 };
            return self.map(name, |row| match *row {
                [x, y] if (x - centre).hypot(y - centre) > 1e-6 => (y - centre).atan2(x - centre),
                _ => f64::NAN,
            });
        }
        let angles = self.firsts(name)?;
        let known = || angles.iter().filter(|angle| angle.is_finite());
        let largest = known().fold(0.0, |largest, angle| angle.abs().max(largest));
        let degrees = match options.direction_unit {
            Some(unit) => unit == AngleUnit::Degrees,
            None if name.ends_with("_rad") || name.ends_with("_deg") => name.ends_with("_deg"),
            None if (1.0..=16.0).contains(&largest) && known().all(|angle| angle.fract() == 0.0) => {
                return refuse("holds target numbers, not angles");
            }
            None => largest > 2.0 * TAU,
        };
        Ok(angles.iter().map(|&angle| if degrees { angle.to_radians() } else { angle }).collect())
    }

    fn rewarded(&self, name: &str, options: &ReadOptions, undecided: &mut Vec<String>) -> Result<Vec<bool>> {
        let results = self.arrays.labels(&format!("{}{name}", self.prefix))?;
        ensure!(results.len() == self.rows, "there are {} trials but {} of {name}", self.rows, results.len());
        let among =
            |names: &str, result: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(result));
        let is_rewarded = |result: &String| match &options.rewarded {
            Some(value) => value.eq_ignore_ascii_case(result),
            None => among(REWARDED, result),
        };
        let rewarded: Vec<_> = results.iter().map(is_rewarded).collect();
        let unknown = |result: &&String| !is_rewarded(result) && !among(UNREWARDED, result);
        // Among numeric codes, 1 need not mean success.
        let coded =
            options.rewarded.is_none() && results.iter().filter(unknown).any(|r| r.parse::<f64>().is_ok());
        if coded || !rewarded.contains(&true) && results.iter().any(|result| unknown(&result)) {
            let values = list(BTreeSet::from_iter(&results).into_iter().take(20));
            undecided.push(format!("say with --rewarded which {name} marks a rewarded trial: {values}"));
        }
        Ok(rewarded)
    }
}
