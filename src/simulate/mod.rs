//! A simulated motor cortex, and a subject who steers a cursor with it. One seed gives one session.

mod cortex;
mod random;
mod style;
mod subject;
mod task;

use cortex::Cortex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use random::{Vector, ZERO};
use style::Style;
pub use style::TaskKind;
use subject::Subject;
pub use task::Phase;
use task::Task;

use crate::recording::{Recording, Trial};

/// Centimetres from the centre to a target.
pub const REACH_CM: f32 = 10.0;
/// The cursor stays within this many reaches of the centre.
const SCREEN: f32 = 2.0;
/// Training draws its subjects from this seed up, so those below it are new to every model.
pub const FIRST_TRAINING_SEED: u64 = 1 << 32;

/// What to fix about a session. The seed draws the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub seed: u64,
    pub bin_us: Option<u32>,
    pub units: Option<usize>,
    pub task: Option<TaskKind>,
}

/// Each bin is `think`, then `move_cursor`: by the hand's velocity, or by a decoder's in closed loop.
pub struct Simulation {
    rng: StdRng,
    style: Style,
    task: Task,
    subject: Subject,
    cortex: Cortex,
    bin_us: u32,
    ticks_per_bin: usize,
    bins: usize,
    cursor: Vector,
    counts: Vec<u8>,
}

/// A session of velocity in any number of dimensions. Each plane of them has a subject of its own, and
/// every channel hears one unit of each, so tuning is mixed. The trials are the first subject's.
pub fn record_dimensions(setup: Setup, trials: usize, dimensions: usize) -> Recording {
    let mut recording = Simulation::new(setup).record(trials);
    let mut planes = vec![std::mem::take(&mut recording.behavior)];
    for plane in 1..dimensions.div_ceil(2) as u64 {
        let (bin_us, units) = (Some(recording.bin_us), Some(recording.units));
        let mut other = Simulation::new(Setup { seed: setup.seed ^ plane << 24, bin_us, units, ..setup });
        let mut step = |counts: &mut [u8]| {
            let (more, hand) = other.think();
            counts.iter_mut().zip(more).for_each(|(count, more)| *count = count.saturating_add(*more));
            other.move_cursor(hand);
            hand
        };
        planes.push(recording.counts.chunks_exact_mut(recording.units).flat_map(&mut step).collect());
    }
    let value = |at: usize| planes[at % dimensions / 2][at / dimensions * 2 + at % dimensions % 2];
    Recording {
        outputs: dimensions,
        behavior: (0..recording.bins() * dimensions).map(value).collect(),
        ..recording
    }
}

fn centimetres(vector: Vector) -> [f32; 2] {
    [vector.re * REACH_CM, vector.im * REACH_CM]
}

impl Simulation {
    pub fn new(setup: Setup) -> Self {
        let mut rng = StdRng::seed_from_u64(setup.seed);
        let bin_ms = [10, 15, 20, 20, 20, 25, 30, 30, 40, 50, 50, 50][rng.random_range(0..12)];
        let units = random::log_uniform(&mut rng, 24.0..220.0) as usize;
        let (bin_us, units) = (setup.bin_us.unwrap_or(1000 * bin_ms), setup.units.unwrap_or(units));
        let kind = TaskKind::draw(&mut rng);
        let style = Style::draw(setup.task.unwrap_or(kind), &mut rng);
        let ticks_per_bin = bin_us.div_ceil(10_000) as usize;
        let tick_s = bin_us as f32 * 1e-6 / ticks_per_bin as f32;
        Self {
            task: Task::new(&mut rng),
            subject: Subject::new(&style, tick_s),
            cortex: Cortex::new(&style, &mut rng, units, tick_s, ticks_per_bin),
            rng,
            style,
            bin_us,
            ticks_per_bin,
            bins: 0,
            cursor: ZERO,
            counts: vec![0; units],
        }
    }

    /// The next bin's counts, and the hand's velocity in cm/s.
    pub fn think(&mut self) -> (&[u8], [f32; 2]) {
        let mut hand = ZERO;
        for _ in 0..self.ticks_per_bin {
            let (intent, velocity) = self.subject.tick(&self.style, &mut self.rng, &self.task, self.cursor);
            self.cortex.tick(&self.style, &mut self.rng, &intent);
            hand += velocity / self.ticks_per_bin as f32;
        }
        self.cortex.fire(&mut self.rng, self.ticks_per_bin, &mut self.counts);
        (&self.counts, centimetres(hand))
    }

    /// Ends the bin, and returns the trial that ended with it. Bins count from 0.
    pub fn move_cursor(&mut self, [x, y]: [f32; 2]) -> Option<Trial> {
        let bin_s = self.bin_us as f32 * 1e-6;
        self.cursor += Vector::new(x, y) * bin_s / REACH_CM;
        self.cursor /= (self.cursor.norm() / SCREEN).max(1.0);
        self.bins += 1;
        self.task.step(&self.style, &mut self.rng, &mut self.cursor, self.bins, bin_s)
    }

    /// In centimetres, as are the goal and its radius.
    pub fn cursor(&self) -> [f32; 2] {
        centimetres(self.cursor)
    }

    /// Where the rig asks the cursor to be: the target after the go cue, else the centre or the last target.
    pub fn goal(&self) -> [f32; 2] {
        centimetres(self.task.goal)
    }

    pub fn target_radius(&self) -> f32 {
        self.style.target_radius * REACH_CM
    }

    pub fn phase(&self) -> Phase {
        self.task.phase
    }

    /// Replaces a share of the units, from 0 to 1, and shifts the others' rates.
    pub fn next_day(&mut self, turnover: f64) {
        self.cortex.next_day(&mut self.rng, turnover);
    }

    /// The next trials, under the hand's control.
    pub fn record(&mut self, trials: usize) -> Recording {
        let (units, start) = (self.counts.len(), self.bins);
        let mut recording = Recording {
            name: "simulated".into(),
            bin_us: self.bin_us,
            units,
            outputs: 2,
            run_starts: vec![0],
            ..Default::default()
        };
        while recording.trials.len() < trials {
            let (counts, hand) = self.think();
            recording.counts.extend(counts);
            recording.behavior.extend(hand);
            if let Some(trial) = self.move_cursor(hand).filter(|trial| trial.first >= start) {
                let [first, go, end] = [trial.first, trial.go, trial.end].map(|bin| bin - start);
                recording.trials.push(Trial { first, go, end, ..trial });
            }
        }
        recording
    }
}
