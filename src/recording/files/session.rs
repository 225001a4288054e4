//! A session as a file has it, in seconds, and the way from there to bins.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{
    Contents, ReadOptions,
    grid::{self, Grid, Tick, tick},
    list,
    series::Series,
    trials::TimedTrial,
    words,
};
use crate::recording::{MAX_UNITS, Recording};

const DEFAULT_BIN_US: u32 = 20_000;
const MAX_OUTPUTS: usize = 256;
/// Without behaviour or a spike for this long, nothing was being recorded.
const SHORTEST_GAP: Tick = 100_000_000;

pub enum Spikes {
    /// Seconds, and each unit's part of them.
    Times(Vec<f64>, Vec<Range<usize>>),
    Binned(Counts),
}

#[derive(Default)]
pub struct Counts {
    pub units: usize,
    /// When each bin starts.
    pub seconds: Vec<f64>,
    /// Where the file states it; otherwise the usual step between bins.
    pub width_s: Option<f64>,
    values: Vec<u8>,
    known: Vec<bool>,
    totals: Vec<u64>,
}

impl Counts {
    pub fn new(units: usize, seconds: Vec<f64>, width_s: Option<f64>) -> Result<Self> {
        ensure!(
            (1..=MAX_UNITS).contains(&units),
            "counts must be [time, 1 to {MAX_UNITS} units], not {units}"
        );
        Ok(Self { units, seconds, width_s, totals: vec![0; units], ..Self::default() })
    }

    /// Appends whole bins. One that holds a NaN was not recorded.
    pub fn extend(&mut self, values: &[f64]) -> Result<()> {
        for row in values.chunks_exact(self.units) {
            self.known.push(!row.iter().any(|count| count.is_nan()));
            for (&count, total) in row.iter().zip(&mut self.totals) {
                let whole = (count + 0.5) as u32;
                let exact = count.is_nan() || (count - f64::from(whole)).abs() < 1e-3;
                ensure!(exact, "{count} is not a spike count; rates and smoothed counts cannot be decoded");
                *total += u64::from(whole);
                self.values.push(whole.min(255) as u8);
            }
        }
        Ok(())
    }
}

pub struct Session {
    pub spikes: Spikes,
    /// For each unit, the names of where it was recorded, the best first. Empty if the file has none.
    pub areas: Vec<Vec<String>>,
    /// Side by side, these are the outputs.
    pub behavior: Vec<Series>,
    /// The behaviour's times are the centres of the bins that its authors scored.
    pub behavior_sets_bins: bool,
    pub scored: Option<Series>,
    /// When units were being recorded; always, if empty.
    pub observed: Vec<[f64; 2]>,
    pub trials: Vec<TimedTrial>,
}

impl Session {
    pub fn bin(self, options: &ReadOptions, contents: &mut Contents) -> Result<Recording> {
        let chosen = self.choose_units(options, contents)?;
        let (mut grid, counts, mut kept) = match &self.spikes {
            Spikes::Binned(counts) => {
                contents.spikes = chosen.iter().map(|&unit| counts.totals[unit]).sum();
                let rows = counts.values.chunks_exact(counts.units);
                let values = rows.flat_map(|row| chosen.iter().map(|&unit| row[unit])).collect();
                (grid_of(counts, options)?, values, counts.known.clone())
            }
            Spikes::Times(seconds, units) => {
                let grid = self.grid_for(seconds, options)?;
                options.admit("the counts", &[grid.len(), chosen.len()], 1)?;
                let mut counts = vec![0u8; grid.len() * chosen.len()];
                for (column, &unit) in chosen.iter().enumerate() {
                    for time in seconds[units[unit].clone()].iter().filter_map(|&time| tick(time)) {
                        contents.spikes += 1;
                        if let Some(bin) = grid.bin_of(time) {
                            let count = &mut counts[bin * chosen.len() + column];
                            *count = count.saturating_add(1);
                        }
                    }
                }
                let observed = self.observed_bins(&grid);
                (grid, counts, observed)
            }
        };
        let (outputs, behavior) = side_by_side(&self.behavior, &grid, options)?;
        let mask = side_by_side(self.scored.as_slice(), &grid, options)?.1;
        let mut recording = Recording {
            bin_us: (grid.width / 1000) as u32,
            units: chosen.len(),
            counts,
            outputs,
            behavior,
            scored: mask.iter().map(|&share| share > 0.5).collect(),
            ..Recording::default()
        };
        if matches!(self.spikes, Spikes::Times(..)) && outputs > 0 && !self.behavior_sets_bins {
            drop_unrecorded(&recording, grid.width, &mut kept);
        }
        keep_rows(&mut recording.counts, &kept);
        keep_rows(&mut recording.behavior, &kept);
        keep_rows(&mut recording.scored, &kept);
        keep_rows(&mut grid.starts, &kept);
        ensure!(grid.len() > 0, "no bin was recorded");
        recording.run_starts = grid.run_starts();
        recording.trials = self.trials.iter().map(|trial| trial.binned(&grid)).collect();
        Ok(recording)
    }

    fn choose_units(&self, options: &ReadOptions, contents: &mut Contents) -> Result<Vec<usize>> {
        let units = match &self.spikes {
            Spikes::Times(_, units) => units.len(),
            Spikes::Binned(counts) => counts.units,
        };
        ensure!(units > 0, "the file has no units");
        let areas = if self.areas.len() == units { &self.areas[..] } else { &[] };
        for name in areas.iter().filter_map(|names| names.first()) {
            *contents.areas.entry(name.clone()).or_default() += 1;
        }
        let mut chosen = vec![options.area.is_none(); units];
        for area in options.area.iter().flat_map(|areas| areas.split(',')) {
            let wanted = words(area);
            let is_wanted =
                |name: &String| words(name).windows(wanted.len().max(1)).any(|part| part == wanted);
            let found: Vec<_> = (0..areas.len()).filter(|&unit| areas[unit].iter().any(is_wanted)).collect();
            ensure!(
                !found.is_empty(),
                "no unit is in {area:?}; the areas are: {}",
                list(contents.areas.keys())
            );
            found.into_iter().for_each(|unit| chosen[unit] = true);
        }
        let chosen: Vec<_> = (0..units).filter(|&unit| chosen[unit]).collect();
        ensure!(
            chosen.len() <= MAX_UNITS,
            "{} units pass the limit of {MAX_UNITS}; choose with --area",
            chosen.len()
        );
        Ok(chosen)
    }

    fn grid_for(&self, spikes: &[f64], options: &ReadOptions) -> Result<Grid> {
        let width = Tick::from(options.bin_us.unwrap_or(DEFAULT_BIN_US)) * 1000;
        ensure!(width > 0, "the bin width is zero");
        if let Some(series) = self.behavior.first()
            && self.behavior_sets_bins
            && (series.period - width).abs() < width / 100
        {
            let mut starts: Vec<_> = series.times.iter().map(|centre| centre - width / 2).collect();
            starts.dedup();
            return Grid::at(starts, width);
        }
        let samples = self.behavior.iter().flat_map(|series| series.times.iter().copied());
        // An interval's end is not part of it.
        let bounds = self.trials.iter().map(|trial| [trial.start, trial.stop]).chain(self.observed.clone());
        let bounds = bounds.flat_map(|[start, stop]| [tick(start), tick(stop).map(|stop| stop - 1)]);
        let times = spikes.iter().map(|&time| tick(time)).chain(bounds).flatten().chain(samples);
        let (first, last) =
            times.fold((Tick::MAX, Tick::MIN), |(first, last), t| (first.min(t), last.max(t)));
        ensure!(first <= last, "the file has no spikes");
        // Sparse behaviour reaches half a step past its last sample.
        let sparse = self.behavior.iter().filter(|series| series.period > width + width / 100);
        let (first, last) = sparse.fold((first, last), |(first, last), series| {
            let reach = series.period / 2 - width / 2;
            let end = series.times.last().map_or(last, |end| last.max(end + reach - 1));
            (first.min((series.times[0] - reach).max(first.min(0))), end)
        });
        Grid::covering(first, last, width, options)
    }

    fn observed_bins(&self, grid: &Grid) -> Vec<bool> {
        let mut spans: Vec<_> =
            self.observed.iter().map(|span| span.map(|time| grid.first_from(time))).collect();
        spans.sort_unstable();
        let (mut kept, mut done) = (vec![spans.is_empty(); grid.len()], 0);
        for [first, end] in spans {
            (first.max(done)..end).for_each(|bin| kept[bin] = true);
            done = done.max(end);
        }
        kept
    }
}

fn grid_of(counts: &Counts, options: &ReadOptions) -> Result<Grid> {
    let starts: Option<Vec<_>> = counts.seconds.iter().map(|&time| tick(time)).collect();
    let starts = starts.context("a bin of counts has no valid time")?;
    let bins = counts.known.len();
    ensure!(starts.len() == bins, "there are {bins} bins of counts but {} times", starts.len());
    let width =
        counts.width_s.map_or_else(|| grid::period(&starts), tick).context("the bin width is unknown")?;
    let bin_us = u32::try_from((width + 500) / 1000).ok().filter(|us| (1..=10_000_000).contains(us));
    let bin_us = bin_us.with_context(|| format!("{} s is not a bin width", width as f64 / 1e9))?;
    // Timestamps from a real clock are a little off their nominal step.
    let bin_us = options.check_bin(bin_us, bin_us / 1000)?;
    Grid::at(starts, Tick::from(bin_us) * 1000)
}

/// The number of columns, and `[bins, columns]` with NaN where a series has no value.
fn side_by_side(series: &[Series], grid: &Grid, options: &ReadOptions) -> Result<(usize, Vec<f32>)> {
    let columns = series.iter().map(|series| series.samples.columns).sum();
    ensure!(columns <= MAX_OUTPUTS, "the behaviour has {columns} columns, past the limit of {MAX_OUTPUTS}");
    options.admit("the behaviour", &[grid.len(), columns], 4)?;
    let (mut values, mut first) = (vec![f32::NAN; grid.len() * columns], 0);
    for series in series {
        let end = first + series.samples.columns;
        series.resample(grid, values.chunks_exact_mut(columns.max(1)).map(|row| &mut row[first..end]));
        first = end;
    }
    Ok((columns, values))
}

/// A table of spike times cannot say when recording stopped, but a stretch with neither labels nor spikes can.
fn drop_unrecorded(recording: &Recording, width: Tick, kept: &mut [bool]) {
    let silent = |bin: usize| recording.counts_at(bin).iter().all(|&count| count == 0);
    let mut first = 0;
    while first < kept.len() {
        let end = (first..kept.len()).find(|&bin| recording.label_at(bin).is_some()).unwrap_or(kept.len());
        // The outermost bins may be partly recorded.
        if (end - first) as Tick * width >= SHORTEST_GAP && (first + 1..end - 1).all(silent) {
            (first..end).for_each(|bin| kept[bin] &= !silent(bin));
        }
        first = end + 1;
    }
}

fn keep_rows<T: Copy>(values: &mut Vec<T>, kept: &[bool]) {
    let (columns, mut end) = (values.len() / kept.len().max(1), 0);
    for row in (0..kept.len()).filter(|&row| kept[row]) {
        values.copy_within(row * columns..(row + 1) * columns, end);
        end += columns;
    }
    values.truncate(end);
}
