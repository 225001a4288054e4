use std::f32::consts::FRAC_PI_2;

use spikeline::{
    calibration::{Calibration, LabelSource, MaskReason, Predictor, Refusal, Request, calibrate, r2},
    engine::Plan,
    evaluate::{Protocol, evaluate},
    model::Config,
    recording::{Recording, Trial},
    simulate::{Setup, Simulation, TaskKind},
};

use crate::{BUNDLED, engine::random_model, session, subject};

fn fit(recording: &Recording) -> Result<Calibration, Refusal> {
    calibrate(&BUNDLED, recording, &Request::default())
}

fn decode(calibration: &Calibration, recording: &Recording, masked: &[usize]) -> Vec<f32> {
    let mut predictor = Predictor::new(&BUNDLED, calibration, masked);
    (0..recording.bins())
        .flat_map(|bin| predictor.step(Some(recording.counts_at(bin))).values.to_vec())
        .collect()
}

fn set_unit(recording: &mut Recording, unit: usize, count: impl Fn(usize) -> u8) {
    (0..recording.bins()).for_each(|bin| recording.counts[bin * recording.units + unit] = count(bin));
}

/// Gives each trial the direction and the movement of a later one.
fn shuffled(recording: &Recording) -> Recording {
    let mut shuffled = recording.clone();
    for (trial, donor) in shuffled.trials.iter_mut().zip(recording.trials.iter().cycle().skip(3)) {
        trial.direction = donor.direction;
        for (bin, from) in
            (trial.go..trial.end).zip((donor.go..donor.end).chain(std::iter::repeat(donor.first)))
        {
            shuffled.behavior[2 * bin..][..2].copy_from_slice(recording.label_at(from).unwrap());
        }
    }
    shuffled
}

#[test]
fn the_bundled_model_beats_the_wiener_filter_on_new_subjects() {
    for (seed, task) in (10..).zip(TaskKind::ALL) {
        let setup =
            Setup { seed, bin_us: Some(10_000 * (1 + seed as u32 % 2)), units: Some(80), task: Some(task) };
        let score = evaluate(&BUNDLED, &Simulation::new(setup).record(90), 8, Protocol::default()).unwrap();
        assert!(score.decoder.r2 > score.wiener.r2, "{task:?}: {score:?}");
    }
}

#[test]
fn calibration_learns_that_one_direction_is_quicker() {
    let mut recording = session(90);
    recording.behavior.iter_mut().step_by(2).filter(|x| **x > 0.0).for_each(|x| *x *= 3.0);
    let score = evaluate(&BUNDLED, &recording, 32, Protocol::default()).unwrap();
    let mut stored = serde_json::to_value(&score.calibration).unwrap();
    stored["correction"] = serde_json::json!([]);
    let [corrected, plain] =
        [score.calibration, serde_json::from_value(stored).unwrap()].map(|calibration| {
            let later = recording.behavior.len() / 4 * 2;
            r2(&recording.behavior[later..], &decode(&calibration, &recording, &[])[later..], 2)
        });
    assert!(corrected > plain + 0.01, "{plain} to {corrected}");
}

#[test]
fn a_tuned_unit_gets_its_profile() {
    let mut recording = session(24);
    let upward: Vec<Trial> =
        recording.trials.iter().filter(|trial| trial.direction.unwrap().sin() > 0.1).copied().collect();
    set_unit(&mut recording, 0, |bin| u8::from(upward.iter().any(|trial| trial.bins().contains(&bin))));
    let profile = fit(&recording).unwrap().report.profiles.remove(0);
    assert!((profile.preferred_direction_rad - FRAC_PI_2).abs() < 0.35, "{profile:?}");
    assert!(
        (24.0..36.0).contains(&profile.modulation_hz) && (12.0..25.0).contains(&profile.baseline_hz),
        "{profile:?}"
    );
}

#[test]
fn silent_noisy_and_masked_units_are_reported_and_ignored() {
    let mut recording = session(16);
    set_unit(&mut recording, 1, |_| 0);
    set_unit(&mut recording, 2, |bin| if bin % 7 == 0 { 200 } else { 0 });
    let calibration =
        calibrate(&BUNDLED, &recording, &Request { masked: vec![3], ..Request::default() }).unwrap();
    let masked: Vec<_> =
        calibration.report.masked_units.iter().map(|masked| (masked.unit, masked.reason)).collect();
    assert_eq!(masked[..3], [(1, MaskReason::Silent), (2, MaskReason::Noisy), (3, MaskReason::Operator)]);
    assert_eq!(calibration.report.artefact_bins, 0);

    let before = decode(&calibration, &recording, &[4]);
    (1..=4).for_each(|unit| set_unit(&mut recording, unit, |_| 3));
    assert_eq!(decode(&calibration, &recording, &[4]), before);
    assert_ne!(decode(&calibration, &recording, &[]), before);
}

#[test]
fn bursts_are_blanked_in_calibration_and_decoding() {
    let mut recording = session(16);
    let clean = fit(&recording).unwrap();
    for trial in &recording.trials[..5] {
        recording.counts[trial.go * 96..][..96].fill(9);
    }
    let guarded = fit(&recording).unwrap();
    assert_eq!(guarded.report.artefact_bins, 5);
    assert!((guarded.report.cross_validated_r2 - clean.report.cross_validated_r2).abs() < 0.02);
    let [mut burst, mut lost] = [(); 2].map(|()| Predictor::new(&BUNDLED, &guarded, &[]));
    let estimate = burst.step(Some(&[9; 96]));
    assert!(estimate.blanked && estimate.values == lost.step(None).values);
}

#[test]
fn the_output_takes_the_unit_of_the_labels() {
    let mut recording = session(12);
    let in_cm = decode(&fit(&recording).unwrap(), &recording, &[]);
    recording.behavior.iter_mut().for_each(|value| *value *= 1e-5);
    let in_km = decode(&fit(&recording).unwrap(), &recording, &[]);
    assert!(in_cm.iter().zip(in_km).all(|(cm, km)| (cm - km * 1e5).abs() < 0.05));
}

#[test]
fn a_network_that_speaks_another_unit_is_left_out() {
    let (plan, mut recording) = (Plan::new(random_model(Config::paper(), 0).into()), session(4));
    recording.behavior.iter_mut().for_each(|value| *value *= 1e-3);
    assert_eq!(calibrate(&plan, &recording, &Request::default()).unwrap().report.linear_weight, 1.0);
}

#[test]
fn unusable_trials_are_refused_with_the_cause() {
    let recording = session(24);
    let refusal = |change: &dyn Fn(&mut Recording)| {
        let mut changed = recording.clone();
        change(&mut changed);
        fit(&changed).unwrap_err()
    };
    assert!(
        refusal(&|r| r.trials[2..].iter_mut().for_each(|trial| trial.failed = true))
            .to_string()
            .contains("trial 3: failed")
    );
    assert_eq!(
        refusal(&|r| r.trials.iter_mut().for_each(|trial| trial.direction = Some(1.0))),
        Refusal::OneDirection
    );
    assert_eq!(refusal(&|r| r.counts.fill(0)), Refusal::NoUnits);
    assert_eq!(refusal(&|r| r.behavior.fill(1.0)), Refusal::ConstantLabels);
    assert_eq!(refusal(&|r| r.behavior.fill(f32::NAN)), Refusal::NoLabels);
    assert_eq!(refusal(&|r| r.behavior[2 * r.trials[0].go] = 1e30).code(), "huge_labels");
    assert_eq!(refusal(&|r| *r = shuffled(r)).code(), "no_better_than_chance");
    assert_eq!(refusal(&|r| r.counts.reverse()).code(), "no_better_than_chance");
    let unknown = Request { trials: Some(vec![1, 2, 999]), ..Request::default() };
    assert_eq!(calibrate(&BUNDLED, &recording, &unknown).unwrap_err(), Refusal::UnknownTrial(999));
}

#[test]
fn few_trials_are_a_warning_and_the_reply_names_them() {
    let request = Request { last_trials: Some(4), exclude: vec![9], ..Request::default() };
    let report = calibrate(&BUNDLED, &session(10), &request).unwrap().report;
    assert_eq!(report.trials_used, [6, 7, 8, 10]);
    assert_eq!((report.trials_dropped[0].id, report.trials_dropped.len()), (9, 1));
    assert_eq!(report.directions.iter().map(|direction| direction.trials).sum::<usize>(), 4);
    assert!(report.warnings.iter().any(|warning| warning.contains("too little evidence")));
}

#[test]
fn a_calibration_clearly_worse_than_the_live_one_needs_force() {
    let mut subject = subject();
    let first = subject.record(32);
    let live = fit(&first).unwrap();
    let again = Request { live: Some(&live), ..Request::default() };
    let report = calibrate(&BUNDLED, &first, &again).unwrap().report;
    assert!((report.live_r2.unwrap() - report.cross_validated_r2).abs() < 1e-4);

    let few_units = Request { masked: (14..96).collect(), ..again };
    assert_eq!(calibrate(&BUNDLED, &first, &few_units).unwrap_err().code(), "worse_than_live");
    assert!(calibrate(&BUNDLED, &first, &Request { force: true, ..few_units }).is_ok());

    subject.next_day(0.9);
    let report =
        calibrate(&BUNDLED, &subject.record(16), &Request { live: Some(&live), ..Request::default() })
            .unwrap()
            .report;
    assert!(report.live_r2.unwrap() < report.cross_validated_r2 - 0.2, "{:?}", report.live_r2);
}

#[test]
fn the_decoders_own_output_is_no_label() {
    let mut recording = session(16);
    let published = decode(&fit(&recording).unwrap(), &recording, &[]);
    let request = Request { published: Some(&published), force: true, ..Request::default() };
    assert!(calibrate(&BUNDLED, &recording, &request).is_ok());
    // A rig that doubles the output and reports it two bins late.
    recording.behavior[4..].iter_mut().zip(&published).for_each(|(label, value)| *label = 2.0 * value);
    assert_eq!(calibrate(&BUNDLED, &recording, &request).unwrap_err(), Refusal::OwnOutput);
}

#[test]
fn direction_labels_alone_are_enough() {
    let protocol = Protocol { peak_speed: Some(25.0), ..Protocol::default() };
    let score = evaluate(&BUNDLED, &session(90), 32, protocol).unwrap();
    assert_eq!(score.calibration.report.labels, LabelSource::Directions);
    assert!(score.decoder.r2 > 0.4 && score.decoder.direction_accuracy > 0.7, "{:?}", score.decoder);
}

#[test]
fn directions_are_those_of_the_targets_when_movements_are_turned() {
    let mut recording = session(90);
    recording
        .trials
        .iter_mut()
        .for_each(|trial| trial.direction = trial.direction.map(|angle| angle + FRAC_PI_2));
    let score = evaluate(&BUNDLED, &recording, 32, Protocol::default()).unwrap();
    assert!(score.decoder.r2 > 0.6 && score.decoder.direction_accuracy > 0.7, "{:?}", score.decoder);
    assert!(score.calibration.report.warnings.iter().any(|warning| warning.contains("turned")));
}

#[test]
fn other_behaviour_gets_the_linear_decoder() {
    let mut recording = session(24);
    let three =
        recording.behavior.chunks(2).flat_map(|v| [v[0].max(0.0), v[1].max(0.0), v[0].hypot(v[1])]).collect();
    (recording.behavior, recording.outputs) = (three, 3);
    let report = fit(&recording).unwrap().report;
    assert!(report.network_r2.is_none() && report.linear_weight == 1.0 && report.cross_validated_r2 > 0.4);
    assert!(report.warnings.iter().any(|warning| warning.contains("linear decoder")));
}

#[test]
fn a_calibration_survives_json_and_knows_its_model() {
    let calibration = fit(&session(8)).unwrap();
    let mut stored: Calibration =
        serde_json::from_str(&serde_json::to_string(&calibration).unwrap()).unwrap();
    assert!(stored == calibration && stored.check(&BUNDLED).is_ok());
    stored.units -= 1;
    assert!(stored.check(&BUNDLED).is_err());
    stored.model_checksum.clear();
    assert!(stored.check(&BUNDLED).unwrap_err().contains("another model"));
}
