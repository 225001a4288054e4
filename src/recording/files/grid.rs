//! Bins in time. They are half-open and counted in whole nanoseconds, so no edge depends on rounding.

use anyhow::{Result, ensure};

use super::ReadOptions;

pub type Tick = i64;

/// Times past this many seconds are not times, and would overflow as ticks.
const MAX_SECONDS: f64 = 4e9;

pub fn tick(seconds: f64) -> Option<Tick> {
    (seconds.abs() < MAX_SECONDS).then(|| (seconds * 1e9).round() as Tick)
}

/// Whether two neighbours are so far apart that something between them is missing.
pub fn apart(before: Tick, after: Tick, period: Tick) -> bool {
    after - before > period.saturating_add(period / 2)
}

/// The usual step between rising times.
pub fn period(times: &[Tick]) -> Option<Tick> {
    let mut steps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0).collect();
    let middle = steps.len().checked_sub(1)? / 2;
    Some(*steps.select_nth_unstable(middle).1)
}

pub struct Grid {
    pub width: Tick,
    /// Rising.
    pub starts: Vec<Tick>,
}

impl Grid {
    /// The bins from time zero that cover `first..=last`.
    pub fn covering(first: Tick, last: Tick, width: Tick, options: &ReadOptions) -> Result<Self> {
        let (first, last) = (first.div_euclid(width), last.div_euclid(width));
        let span = format!("the bins of {} s", (last - first) as f64 * width as f64 / 1e9);
        options.admit(&span, &[(last - first + 1) as usize], 64)?;
        Ok(Self { width, starts: (first..=last).map(|bin| bin * width).collect() })
    }

    pub fn at(starts: Vec<Tick>, width: Tick) -> Result<Self> {
        ensure!(starts.is_sorted_by(|a, b| a < b), "the times of the bins do not rise");
        Ok(Self { width, starts })
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// A bin ends where the next starts, unless a gap follows: jitter in the times loses no spike.
    pub fn end(&self, bin: usize) -> Tick {
        let start = self.starts[bin];
        let next = self.starts.get(bin + 1).filter(|&&next| !apart(start, next, self.width));
        next.copied().unwrap_or(start + self.width)
    }

    pub fn bin_of(&self, time: Tick) -> Option<usize> {
        let bin = self.starts.partition_point(|&start| start <= time).checked_sub(1)?;
        (time < self.end(bin)).then_some(bin)
    }

    /// The first bin whose centre is not before a time. An event exactly on a centre falls as it does
    /// in NumPy's `searchsorted((k + 0.5) * width, time)`, which is how published scores cut trials.
    pub fn first_from(&self, seconds: f64) -> usize {
        let width = self.width as f64;
        self.starts.partition_point(|&start| (start as f64 / width + 0.5) * (width / 1e9) < seconds)
    }

    pub fn run_starts(&self) -> Vec<usize> {
        let fresh = |&bin: &usize| bin == 0 || apart(self.starts[bin - 1], self.starts[bin], self.width);
        (0..self.len()).filter(fresh).collect()
    }
}
