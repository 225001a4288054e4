//! What the rich profile relates each unit to, and the traits of the task.

use faer::Mat;

use super::{
    excerpt::{Excerpt, retention},
    ridge::centre_rows,
};
use crate::{
    model::{PLANAR, PLANAR_TRAITS, Standard},
    recording::Trial,
};

/// Displacement forgets with this time constant, since a trial need not start at the centre.
const DISPLACEMENT_S: f32 = 1.0;

pub struct States {
    /// `[state columns, rows]`, centred, in the order of `Profile::state_parts`.
    pub values: Mat<f32>,
    /// What brings the behaviour to the size that the network works in.
    pub scale: Standard,
    pub traits: Vec<f32>,
}

/// One output some time after a row, held at the trial's ends; `unknown` where there is no label.
fn leading(
    excerpt: &Excerpt,
    trial: &Trial,
    (row, output): (usize, usize),
    lead_s: f32,
    unknown: f32,
) -> f32 {
    let at = row as f32 + lead_s / excerpt.bin_s;
    let [before, after] = [0, 1].map(|next| {
        let row = (at.floor() as isize + next).clamp(trial.first as isize, trial.end as isize - 1);
        excerpt.label_at(row as usize).map_or(unknown, |label| label[output])
    });
    before + (at - at.floor()) * (after - before)
}

fn gathered(by_row: &[f32], count: usize, rows: &[usize]) -> Mat<f32> {
    let mut values = Mat::from_fn(count, rows.len(), |state, at| by_row[rows[at] * count + state]);
    centre_rows(&mut values);
    values
}

impl States {
    /// x, y and length of the velocity at each lead, of the displacement, and of the trial's direction
    /// once the subject has had time to react. All of it rotates with the labels.
    pub fn planar(excerpt: &Excerpt, trials: &[Trial], rows: &[usize], leads_s: &[f32]) -> Self {
        let squares =
            rows.iter().flat_map(|&row| velocity(excerpt, row)).map(|value| f64::from(value).powi(2));
        let rms = ((squares.sum::<f64>() / (2 * rows.len()) as f64).sqrt() as f32).max(1e-20);
        let (count, keep) = (3 * (leads_s.len() + 2), retention(excerpt.bin_s, DISPLACEMENT_S));
        let mut by_row = vec![0.0; excerpt.bins.len() * count];
        for trial in trials {
            let (sin, cos) = trial.direction.unwrap_or(0.0).sin_cos();
            let mut displacement = [0.0; 2];
            for row in trial.bins() {
                let leads = leads_s
                    .iter()
                    .map(|&lead| [0, 1].map(|axis| leading(excerpt, trial, (row, axis), lead, 0.0) / rms));
                displacement = [0, 1].map(|axis| {
                    keep * displacement[axis] + 4.0 * (1.0 - keep) * velocity(excerpt, row)[axis] / rms
                });
                let heading = if row >= trial.go + excerpt.rows_in(0.1) { [cos, sin] } else { [0.0; 2] };
                for (state, [x, y]) in
                    by_row[row * count..].chunks_exact_mut(3).zip(leads.chain([displacement, heading]))
                {
                    state.copy_from_slice(&[x, y, (x * x + y * y).sqrt()]);
                }
            }
        }
        let scale = Standard { means: vec![0.0; PLANAR], spreads: vec![rms; PLANAR] };
        Self {
            values: gathered(&by_row, count, rows),
            scale,
            traits: planar_traits(excerpt, trials, rms).into(),
        }
    }

    /// Each output at each lead. A few trials give a muscle's level worse than the source sessions do, so
    /// the scale is theirs, and the traits say how far today's means lie from it.
    pub fn of_outputs(
        excerpt: &Excerpt,
        trials: &[Trial],
        rows: &[usize],
        leads_s: &[f32],
        source: &Standard,
    ) -> Self {
        let (outputs, count, scale) = (excerpt.outputs, leads_s.len() * excerpt.outputs, source.clone());
        let labels: Vec<f32> =
            rows.iter().filter_map(|&row| excerpt.label_at(row)).flatten().copied().collect();
        let mut by_row = vec![0.0; excerpt.bins.len() * count];
        for (trial, row) in trials.iter().flat_map(|trial| trial.bins().map(move |row| (trial, row))) {
            for (state, value) in by_row[row * count..][..count].iter_mut().enumerate() {
                let (output, lead_s) = (state % outputs, leads_s[state / outputs]);
                *value = (leading(excerpt, trial, (row, output), lead_s, scale.means[output])
                    - scale.means[output])
                    / scale.spreads[output];
            }
        }
        let traits = scale
            .apply(&Standard::of(&labels, outputs).means)
            .iter()
            .map(|shift| shift.clamp(-2.0, 2.0))
            .collect();
        Self { values: gathered(&by_row, count, rows), scale, traits }
    }
}

/// Zero where it is not known.
fn velocity(excerpt: &Excerpt, row: usize) -> [f32; 2] {
    excerpt.label_at(row).map_or([0.0; 2], |label| [label[0], label[1]])
}

/// How the subject moves.
fn planar_traits(excerpt: &Excerpt, trials: &[Trial], rms: f32) -> [f32; PLANAR_TRAITS] {
    let bins = trials.iter().map(|trial| trial.bins().len()).sum::<usize>() as f32;
    let scaled = |row: usize| velocity(excerpt, row).map(|value| value / rms);
    let mean = |of: &dyn Fn(&Trial, usize, [f32; 2]) -> f32| {
        trials.iter().flat_map(|trial| trial.bins().map(|row| of(trial, row, scaled(row)))).sum::<f32>()
            / bins
    };
    let persistence = |lag_s: f32| {
        let lag = excerpt.rows_in(lag_s);
        mean(&|trial, row, [x, y]| {
            if row + lag < trial.end { x * scaled(row + lag)[0] + y * scaled(row + lag)[1] } else { 0.0 }
        })
    };
    // Where a rig streams trials only, the time since the reset says when the movement is due.
    let clocked = |trial: &Trial| f32::from(excerpt.run_starts[trial.first]);
    let due = |trial: &Trial, row: usize| ((row - trial.first) as f32 * excerpt.bin_s).min(2.0);
    [
        mean(&|trial, row, [x, y]| clocked(trial) * due(trial, row) * (x * x + y * y)),
        persistence(0.1),
        persistence(0.2),
        persistence(0.4),
        mean(&|_, _, [x, y]| (x * x + y * y).sqrt()),
        mean(&|_, _, [x, _]| x),
        mean(&|_, _, [_, y]| y),
        mean(&|_, _, [x, y]| x * x - y * y),
        mean(&|_, _, [x, y]| 2.0 * x * y),
    ]
}
