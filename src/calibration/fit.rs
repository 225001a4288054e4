//! One calibration, from the request to the verdict.

use super::{
    Calibration, LabelSource, Refusal, Report, Request, UnitProfile, channels,
    correction::Correction,
    evidence::{self, r2},
    excerpt::Excerpt,
    network::Conditioned,
    profile::{DIRECTION_RIDGE, cosine_tuning},
    screen::Survey,
    selection::{Selection, count_directions, leave_half_untried, span_the_plane},
    wiener::Wiener,
};
use crate::{
    engine::Plan,
    model::{PLANAR, Tuning},
    recording::Recording,
};

/// Long enough for the Wiener filter's slowest part to settle.
const LEAD_IN_S: f32 = 1.5;
/// With fewer trials than this, honest ones can look like chance, so doubts are only warnings.
const ENOUGH_TRIALS: usize = 8;
/// Shuffled labels seldom pass this, and honest recordings lie well above it (`docs/calibration.md`).
const LEAST_DISCRIMINATION: f32 = 0.22;
/// Labels beyond this would overflow single-precision squares.
const LARGEST_LABEL: f32 = 1e12;

/// Fits the network's conditioning and a linear decoder, and cross-validates both.
pub fn calibrate(plan: &Plan, recording: &Recording, request: &Request) -> Result<Calibration, Refusal> {
    let mut request = request.clone();
    if let Some(plan) = plan.classifier() {
        channels::check_missing(plan.model.config(), recording.units, &request.masked)?;
        // A classifier needs only directions. The velocity beside it is then a share of the peak speed.
        request.peak_speed.get_or_insert(1.0);
    }
    let request = &request;
    let selection = Selection::new(recording, request)?;
    let survey = Survey::new(recording, &selection.trials, &request.masked, request.keep_bursts);
    if survey.screen.kept.is_empty() {
        return Err(Refusal::NoUnits);
    }
    let assumed_speed = request.peak_speed.filter(|_| selection.labels == LabelSource::Directions);
    let excerpt = Excerpt::new(recording, &selection.trials, &survey.screen, LEAD_IN_S, assumed_speed);
    let directions: Vec<f32> =
        excerpt.trials.iter().filter_map(|trial| Some(trial.direction? - excerpt.skew)).collect();
    let apst = plan.apst().filter(|plan| plan.model.config().profile.outputs() == excerpt.outputs);
    let non_negative = !excerpt.labels.iter().any(|&label| label < 0.0);
    let planar = excerpt.outputs == PLANAR
        && apst.is_none_or(|plan| plan.model.config().profile.tuning == Tuning::Directional);
    let peak_speed = check_labels(
        &excerpt,
        planar.then_some(&directions),
        request.published.filter(|_| assumed_speed.is_none()),
    )?;

    let live = request.live.filter(|live| {
        (live.units, live.outputs, live.bin_us) == (recording.units, excerpt.outputs, recording.bin_us)
            && live.check(plan).is_ok()
    });
    let (((linear, linear_held_out), live_errors), network) = rayon::join(
        || {
            let live_errors =
                || live.map(|live| evidence::live_errors(plan, live, &request.masked, recording, &excerpt));
            rayon::join(|| Wiener::fit(&excerpt), live_errors)
        },
        || {
            apst.map(|plan| {
                rayon::join(
                    || Conditioned::held_out(plan, &excerpt),
                    || Conditioned::new(&plan.model, &excerpt, &excerpt.trials),
                )
            })
        },
    );
    let (network_held_out, network) = network.unzip();
    let (mut mix, mut held_out) = ([0.0, 1.0], linear_held_out.clone());
    if let Some(network) = &network_held_out {
        mix = evidence::choose_mix(&excerpt, &network.values, &linear_held_out, planar);
        held_out
            .iter_mut()
            .zip(&network.values)
            .for_each(|(linear, network)| *linear = mix[0] * network + mix[1] * *linear);
    }

    // Before the correction, which is scaled on these same trials and would flatter shuffled labels.
    let discrimination = evidence::discrimination(&excerpt, &held_out);
    // Assumed reaches have nothing to teach it, and it would learn EMG's level, which may not last.
    let correction = network_held_out
        .as_ref()
        .filter(|_| planar && assumed_speed.is_none() && mix[0] > 0.0)
        .map(|network| Correction::fit(&excerpt, &network.features, &mut held_out))
        .unwrap_or_default();

    let score = |predicted: &Vec<f32>| r2(&excerpt.labels, predicted, excerpt.outputs);
    let (cross_validated_r2, trial_errors) =
        (score(&held_out), evidence::trial_errors(recording, &excerpt, &held_out));
    let error: f32 = trial_errors.iter().map(|trial| trial.error).sum();
    let live_r2 = live_errors
        .as_ref()
        .map(|live| (1.0 - (1.0 - cross_validated_r2) * live.iter().sum::<f32>() / error).max(-1e6));
    let classified =
        plan.classifier().and_then(|plan| channels::accuracy(plan, recording, &survey, &selection.trials));
    let mut report = Report {
        direction_accuracy: classified.map(|(accuracy, _)| accuracy),
        cross_validated_r2,
        linear_r2: score(&linear_held_out),
        network_r2: network_held_out.as_ref().map(|network| score(&network.values)),
        live_r2,
        linear_weight: mix[1] / (mix[0] + mix[1]),
        labels: selection.labels,
        trials_used: selection.trials.iter().map(|trial| trial.id).collect(),
        trials_dropped: selection.dropped,
        directions: count_directions(&directions),
        masked_units: survey.masked.clone(),
        profiles: unit_profiles(&excerpt, &survey),
        artefact_bins: survey.artefact_bins,
        warnings: Vec::new(),
    };
    let excess_t = live_errors.map_or(0.0, |live| evidence::excess_t(&trial_errors, &live));
    report.warnings = judge(&report, request, discrimination, excess_t)?;

    if let Some((classifier, (accuracy, trials))) = plan.model().classifier().zip(classified) {
        if trials >= 2 * ENOUGH_TRIALS && accuracy * (classifier.config().directions as f32) < 1.5 {
            return Err(Refusal::ClassifierAtChance { percent: 100.0 * accuracy });
        } else if accuracy < 0.7 {
            report.warnings.push(format!(
                "the classifier gets {:.0} % of these trials right; adapt it",
                100.0 * accuracy
            ));
        }
    }
    if report.network_r2.is_none() && plan.classifier().is_none() {
        report
            .warnings
            .push("the model does not serve this behaviour, so the linear decoder runs alone".into());
    }
    if planar && leave_half_untried(&report.directions) {
        report.warnings.push("the trials leave half the directions or more untried".into());
    }
    if planar && excerpt.skew != 0.0 {
        let degrees = excerpt.skew.to_degrees();
        report.warnings.push(format!("the movements are turned {degrees:.0}° from the trials' directions; velocity follows the movements, and direction probabilities the trials"));
    }

    Ok(Calibration {
        model_checksum: plan.model().checksum().into(),
        bin_us: recording.bin_us,
        units: recording.units,
        outputs: excerpt.outputs,
        means: survey.means,
        spreads: survey.spreads,
        peak_speed,
        report,
        screen: survey.screen,
        network,
        linear,
        mix,
        correction,
        floor: (non_negative && !planar).then_some(0.0),
        classifies: plan.classifier().is_some(),
        skew: excerpt.skew,
        trial_errors,
    })
}

/// Refuses labels that nothing can be learnt from, and returns their peak speed.
fn check_labels(
    excerpt: &Excerpt,
    directions: Option<&[f32]>,
    published: Option<&[f32]>,
) -> Result<f32, Refusal> {
    let labels: Vec<&[f32]> = (0..excerpt.bins.len()).filter_map(|row| excerpt.label_at(row)).collect();
    let mut speeds: Vec<f32> =
        labels.iter().map(|label| label.iter().map(|value| value * value).sum::<f32>().sqrt()).collect();
    speeds.sort_by(f32::total_cmp);
    let peak_speed = speeds[speeds.len() * 995 / 1000];
    if speeds[speeds.len() - 1] > LARGEST_LABEL {
        Err(Refusal::HugeLabels { limit: LARGEST_LABEL })
    } else if peak_speed < LARGEST_LABEL.recip() || labels.iter().all(|&label| label == labels[0]) {
        Err(Refusal::ConstantLabels)
    } else if directions.is_some_and(|directions| !span_the_plane(directions)) {
        Err(Refusal::OneDirection)
    } else if published.is_some_and(|published| evidence::is_own_output(excerpt, published)) {
        Err(Refusal::OwnOutput)
    } else {
        Ok(peak_speed)
    }
}

/// Refuses what the evidence speaks against, and returns warnings where it is thin.
fn judge(
    report: &Report,
    request: &Request,
    discrimination: f32,
    excess_t: f32,
) -> Result<Vec<String>, Refusal> {
    let (r2, trials) = (report.cross_validated_r2, report.trials_used.len());
    let mut warnings = Vec::new();
    let least = match trials {
        ENOUGH_TRIALS.. => LEAST_DISCRIMINATION,
        6.. => 0.0,
        _ => f32::MIN,
    };
    if discrimination < least || !r2.is_finite() {
        return Err(Refusal::NoBetterThanChance { r2 });
    }
    if let Some(live_r2) = report.live_r2.filter(|live_r2| live_r2 - r2 > 0.15) {
        if trials >= ENOUGH_TRIALS && excess_t > 3.0 && !request.force {
            return Err(Refusal::WorseThanLive { r2, live_r2 });
        }
        warnings.push(format!(
            "the live calibration does better on these trials (R² {live_r2:.2} against {r2:.2})"
        ));
    }
    if trials < ENOUGH_TRIALS {
        warnings.push(format!(
            "{trials} trials are too little evidence to judge the calibration; 8 to 32 are usual"
        ));
    } else if discrimination < 0.4 {
        warnings.push(format!("weak evidence (cross-validated R² {r2:.2}); check the labels, or add trials"));
    }
    if let Some(asked) = request.last_trials.filter(|&asked| trials < asked) {
        warnings.push(format!("only {trials} of the {asked} trials asked for are usable and in the history"));
    }
    Ok(warnings)
}

fn unit_profiles(excerpt: &Excerpt, survey: &Survey) -> Vec<UnitProfile> {
    let untuned = |mean: &f32| UnitProfile {
        baseline_hz: mean / excerpt.bin_s,
        modulation_hz: 0.0,
        preferred_direction_rad: 0.0,
    };
    let mut profiles: Vec<UnitProfile> = survey.means.iter().map(untuned).collect();
    let means: Vec<f32> = survey.screen.kept.iter().map(|&unit| survey.means[unit]).collect();
    let tuning = cosine_tuning(excerpt, &excerpt.trials, &means, DIRECTION_RIDGE);
    for (&unit, fit) in survey.screen.kept.iter().zip(tuning.col_iter()) {
        profiles[unit] = UnitProfile {
            baseline_hz: fit[2].max(0.0) / excerpt.bin_s,
            modulation_hz: fit[0].hypot(fit[1]) / excerpt.bin_s,
            preferred_direction_rad: fit[1].atan2(fit[0]),
        };
    }
    profiles
}
