//! A signal sampled in time, and its value in each bin.

use anyhow::{Result, ensure};

use super::{
    arrays::Matrix,
    grid::{self, Grid, Tick, apart},
};

pub struct Series {
    pub name: String,
    /// In order, though one may repeat.
    pub times: Vec<Tick>,
    pub period: Tick,
    pub samples: Matrix,
}

impl Series {
    /// Puts the samples in order, and drops those without a time.
    pub fn new(name: &str, seconds: &[f64], samples: Matrix) -> Result<Self> {
        ensure!(
            seconds.len() == samples.len(),
            "{name} has {} samples but {} times",
            samples.len(),
            seconds.len()
        );
        let mut timed: Vec<_> = seconds
            .iter()
            .zip(samples.rows())
            .filter_map(|(&time, row)| Some((grid::tick(time)?, row)))
            .collect();
        timed.sort_by_key(|&(time, _)| time);
        let times: Vec<_> = timed.iter().map(|&(time, _)| time).collect();
        let values = timed.iter().flat_map(|&(_, row)| row).copied().collect();
        let period = grid::period(&times).unwrap_or(0);
        Ok(Self { name: name.into(), times, period, samples: Matrix { columns: samples.columns, values } })
    }

    pub fn column_names(&self) -> Vec<String> {
        let (name, columns) = (self.name.rsplit('/').next().unwrap_or_default(), self.samples.columns);
        (0..columns).map(|at| if columns == 1 { name.into() } else { format!("{name}[{at}]") }).collect()
    }

    fn value(&self, sample: usize, column: usize) -> f64 {
        self.samples.values[sample * self.samples.columns + column]
    }

    /// Writes each bin's value into its row, and leaves alone the rows of bins that have none.
    ///
    /// A bin takes the mean of its samples. If samples are too sparse for that to be centred on the bin, it
    /// takes the value at its centre instead, interpolated between neighbours but never across a gap.
    pub fn resample<'a>(&self, grid: &Grid, rows: impl Iterator<Item = &'a mut [f32]>) {
        let ratio = self.period as f64 / grid.width as f64;
        let dense = ratio < 0.51 || (ratio - 1.0).abs() < 0.01;
        let from = |time: Tick| self.times.partition_point(|&sample| sample < time);
        for (bin, row) in rows.enumerate() {
            let mut fill = |value: &dyn Fn(usize) -> f64| {
                row.iter_mut().enumerate().for_each(|(column, out)| *out = value(column) as f32)
            };
            let inside = from(grid.starts[bin])..from(grid.end(bin));
            if dense && !inside.is_empty() {
                let sum = |column| inside.clone().map(|sample| self.value(sample, column)).sum::<f64>();
                fill(&|column| sum(column) / inside.len() as f64);
                continue;
            }
            let centre = grid.starts[bin] + grid.width / 2;
            let after = from(centre);
            let near = |&sample: &usize| {
                self.times.get(sample).is_some_and(|time| 2 * time.abs_diff(centre) < self.period as u64)
            };
            match (after.checked_sub(1), self.times.get(after)) {
                (Some(before), Some(&next)) if !apart(self.times[before], next, self.period) => {
                    let share = (next - centre) as f64 / (next - self.times[before]) as f64;
                    fill(&|column| {
                        share * self.value(before, column) + (1.0 - share) * self.value(after, column)
                    });
                }
                _ if dense => {}
                _ => {
                    if let Some(sample) = (after.saturating_sub(1)..=after).find(near) {
                        fill(&|column| self.value(sample, column));
                    }
                }
            }
        }
    }
}
