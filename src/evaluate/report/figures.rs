//! What a report draws of one recording.

use std::f32::consts::TAU;

use super::plot::{Plot, extent, ticks};
use crate::{
    calibration::UnitProfile,
    evaluate::{Measures, Score},
    recording::{Recording, Trial},
};

const TRACE_S: f32 = 20.0;
const TRACED_OUTPUTS: usize = 4;
const TUNED_UNITS: usize = 8;
const SECTORS: usize = 8;

/// `rows` are a budget, the decoder's measures and the Wiener filter's, by rising budget.
pub fn by_budget(rows: &[(usize, Measures, Measures)]) -> String {
    let lines = [0, 1].map(|which| {
        let point = |&(budget, decoder, wiener): &(usize, Measures, Measures)| {
            ((budget as f32).log2(), [decoder, wiener][which].r2)
        };
        rows.iter().map(point).collect::<Vec<_>>()
    });
    let budgets: Vec<_> =
        rows.iter().zip(&lines[0]).map(|(row, point)| (point.0, row.0.to_string())).collect();
    let x = extent(budgets.iter().flat_map(|(at, _)| [at - 0.3, at + 0.3]), budgets[0].0..=budgets[0].0);
    let mut plot =
        Plot::new([360.0, 240.0], x, extent(lines.concat().iter().map(|point| point.1), 0.0..=1.0));
    for (class, line) in ["decoder", "wiener"].into_iter().zip(lines) {
        plot.line(class, line.clone());
        plot.dots(class, line);
    }
    plot.finish("R² by calibration budget", "calibration trials", &budgets)
}

/// The first seconds of the scored trials. Gaps take no room, and break the lines.
pub fn traces(recording: &Recording, score: &Score, from: usize) -> String {
    let (outputs, bins) = (recording.outputs, from..recording.bins().min(from + recording.bins_in(TRACE_S)));
    let trace = |output: usize| {
        let sources = [
            ("wiener", &score.wiener_decoded.values),
            ("truth", &recording.behavior),
            ("decoder", &score.decoded.values),
        ];
        let all =
            sources.iter().flat_map(|(_, values)| bins.clone().map(|bin| values[bin * outputs + output]));
        let mut plot = Plot::new([1040.0, 190.0], 0.0..=TRACE_S, extent(all, 0.0..=0.0));
        for (class, values) in sources {
            let points = bins.clone().flat_map(|bin| {
                let gap = (recording.run_of(bin).start == bin).then_some((f32::NAN, f32::NAN));
                gap.into_iter()
                    .chain([((bin - from) as f32 * recording.bin_s(), values[bin * outputs + output])])
            });
            plot.line(class, points);
        }
        let title =
            if outputs == 2 { ["x", "y"][output].into() } else { format!("Output {output} of {outputs}") };
        plot.finish(&title, "seconds", &ticks(&(0.0..=TRACE_S)))
    };
    (0..outputs.min(TRACED_OUTPUTS)).map(trace).collect()
}

/// Every unit's preferred direction, and the deepest units' fitted tuning against the scored trials.
pub fn tuning(recording: &Recording, score: &Score, trials: &[Trial]) -> String {
    let profiles = &score.calibration.report.profiles;
    let mut units: Vec<_> = (0..profiles.len()).filter(|&unit| profiles[unit].modulation_hz > 0.0).collect();
    units.sort_by(|&a, &b| profiles[b].modulation_hz.total_cmp(&profiles[a].modulation_hz));
    let angles = [0.0, 90.0, 180.0, 270.0, 360.0].map(|degrees| (degrees, format!("{degrees}°")));
    // Profiles are in the frame of the movements, and the trials' directions in that of the cues.
    let preferred =
        |profile: &UnitProfile| (profile.preferred_direction_rad - score.calibration.skew).rem_euclid(TAU);

    let depths =
        units.iter().map(|&unit| (preferred(&profiles[unit]).to_degrees(), profiles[unit].modulation_hz));
    let mut all = Plot::new([1040.0, 190.0], 0.0..=360.0, extent(depths.clone().map(|dot| dot.1), 0.0..=0.0));
    all.dots("decoder", depths);
    let curves = units.iter().take(TUNED_UNITS).map(|&unit| {
        let profile = &profiles[unit];
        let fitted = (0..=72).map(|step| step as f32 * 5.0).map(|degrees| {
            let tuning = (degrees.to_radians() - preferred(profile)).cos();
            (degrees, profile.baseline_hz + profile.modulation_hz * tuning)
        });
        let measured = (0..SECTORS)
            .map(|sector| (360.0 * sector as f32 / SECTORS as f32, rate(recording, trials, unit, sector)));
        let rates = extent(fitted.clone().chain(measured.clone()).map(|point| point.1), 0.0..=0.0);
        let mut plot = Plot::new([260.0, 170.0], 0.0..=360.0, rates);
        plot.line("decoder", fitted);
        plot.dots("truth", measured);
        plot.finish(&format!("Unit {unit}, Hz"), "", &angles)
    });
    all.finish("Depth of tuning of each unit, Hz", "preferred direction", &angles)
        + &curves.collect::<String>()
}

/// Over the window that a profile describes; NaN where no trial went that way.
fn rate(recording: &Recording, trials: &[Trial], unit: usize, sector: usize) -> f32 {
    let nearest =
        |direction: f32| (direction / TAU * SECTORS as f32).round().rem_euclid(SECTORS as f32) as usize;
    let bins = trials.iter().filter(|trial| trial.direction.map(nearest) == Some(sector)).flat_map(|trial| {
        trial.go + recording.bins_in(0.1)..trial.end.min(trial.go + recording.bins_in(0.6))
    });
    let spikes: f32 = bins.clone().map(|bin| f32::from(recording.counts_at(bin)[unit])).sum();
    spikes / (bins.count() as f32 * recording.bin_s())
}
