//! Each unit's association profile and activity signature, in closed form.

use faer::{Mat, MatRef};

use super::{
    associations::associations, excerpt::Excerpt, readouts::Readouts, ridge::solve_penalised, states::States,
};
use crate::{
    model::{Conditioning, Description, Standard, TUNING_COLUMNS, Tuning, count_value},
    recording::Trial,
};

/// Penalty on the two direction coefficients, so that few trials still give a fit.
pub const DIRECTION_RIDGE: f32 = 0.5;

/// `[3, units]`: least squares of each unit's response on `[cos θ, sin θ, 1]`. The response is its
/// mean count a bin from 0.1 s to 0.6 s after the go cue.
pub fn cosine_tuning(excerpt: &Excerpt, trials: &[Trial], means: &[f32], ridge: f32) -> Mat<f32> {
    let mut responses = Mat::<f32>::zeros(excerpt.units, trials.len());
    for (column, trial) in trials.iter().enumerate() {
        let end = trial.end.min(trial.go + excerpt.rows_in(0.6).max(1));
        let rows = (trial.go + excerpt.rows_in(0.1)).min(end - 1)..end;
        let share = 1.0 / rows.len() as f32;
        for counts in rows.map(|row| excerpt.counts_at(row)) {
            for ((sum, &count), &mean) in responses.col_as_slice_mut(column).iter_mut().zip(counts).zip(means)
            {
                *sum += share * count_value(count, mean);
            }
        }
    }
    let design = Mat::from_fn(3, trials.len(), |term, trial| {
        trials[trial].direction.map_or([0.0, 0.0, 1.0], |angle| [angle.cos(), angle.sin(), 1.0])[term]
    });
    let mut gram = &design * design.transpose();
    (0..2).for_each(|term| gram[(term, term)] += ridge);
    // A fold of very few trials may not span the plane.
    solve_penalised(gram, 1e-3, design * responses.transpose())
}

/// `[trials, units, points]`: each trial's mean count a bin in equal parts of its length.
fn signatures(excerpt: &Excerpt, trials: &[Trial], means: &[f32], points: usize) -> Vec<f32> {
    let mut signatures = vec![0.0; trials.len() * excerpt.units * points];
    let mut part = vec![0.0; excerpt.units];
    for (trial, signature) in trials.iter().zip(signatures.chunks_exact_mut(excerpt.units * points)) {
        // In ticks of which a bin has `points` and a part has `bins`.
        let bins = trial.bins().len();
        for point in 0..points {
            let (from, to) = (point * bins, (point + 1) * bins);
            part.fill(0.0);
            for bin in from / points..to.div_ceil(points) {
                let share = (to.min((bin + 1) * points) - from.max(bin * points)) as f32 / bins as f32;
                for ((sum, &count), &mean) in
                    part.iter_mut().zip(excerpt.counts_at(trial.first + bin)).zip(means)
                {
                    *sum += share * count_value(count, mean);
                }
            }
            signature[point..]
                .iter_mut()
                .step_by(points)
                .zip(&part)
                .for_each(|(target, &mean)| *target = mean);
        }
    }
    signatures
}

/// What some of an excerpt's trials tell the network, and the scale of the behaviour that it puts out.
pub fn condition(excerpt: &Excerpt, trials: &[Trial], description: &Description) -> (Conditioning, Standard) {
    let (profile, points) = (&description.config.profile, description.config.signature_points);
    let (rows, folds) = excerpt.rows_by_fold(trials);
    let (means, spreads) = excerpt.moments(&rows);
    let signatures = signatures(excerpt, trials, &means, points);
    let mut tunings: Vec<[f32; TUNING_COLUMNS]> = if profile.tuning == Tuning::Directional {
        let fits =
            cosine_tuning(excerpt, trials, &means, profile.rich.as_ref().map_or(0.0, |_| DIRECTION_RIDGE));
        fits.col_iter().map(|fit| [fit[0], fit[1], fit[0].hypot(fit[1]), fit[2]]).collect()
    } else {
        let basis =
            MatRef::from_row_major_slice(&description.svd_basis, profile.tuning.svd_states(), TUNING_COLUMNS);
        let projected = associations(excerpt, trials, &means, description) * basis;
        projected.row_iter().map(|row| std::array::from_fn(|column| row[column])).collect()
    };
    let Some(rich) = &profile.rich else {
        let profiles = tunings.into_flattened();
        return (
            Conditioning { means, profiles, signatures, readouts: Vec::new() },
            description.behavior.clone(),
        );
    };

    let states = match profile.tuning {
        Tuning::Directional => States::planar(excerpt, trials, &rows, &rich.leads_s),
        Tuning::Svd { .. } => {
            States::of_outputs(excerpt, trials, &rows, &rich.leads_s, &description.behavior)
        }
    };
    let readouts =
        Readouts::fit(excerpt, trials, (&rows, &folds), (&means, &spreads), (profile, &states.values));
    let mut profiles = Vec::with_capacity(excerpt.units * profile.columns());
    for (unit, tuning) in tunings.iter_mut().enumerate() {
        if profile.tuning == Tuning::Directional {
            // In units that do not change with the bin width.
            let [x, y] =
                [tuning[0], tuning[1]].map(|slope| slope * readouts.scales[unit] / excerpt.bin_s.sqrt());
            *tuning = [x, y, x.hypot(y), (means[unit] / excerpt.bin_s + 0.3).ln()];
        }
        profiles.extend(tuning.iter().chain(readouts.columns.row(unit).iter()));
        profiles.push((spreads[unit] / (means[unit] + 1e-3).sqrt() + 0.1).ln());
        profiles.extend(readouts.context.iter().chain(&states.traits));
    }
    let readouts = readouts.weights.row_iter().flat_map(|row| row.iter().copied()).collect();
    (Conditioning { means, profiles, signatures, readouts }, states.scale)
}
