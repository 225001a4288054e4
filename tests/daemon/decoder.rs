//! The decoder without sockets, under random sequences of events.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};
use spikeline::{
    calibration::{Calibration, Predictor, Request, calibrate},
    decoder::{Arrival, Decoder, Live, Output, Settings},
    engine::Plan,
    model::Model,
    wire::{Behavior, Frame, Prediction, Status, Trial},
};

use crate::harness::{SESSION, UNITS, simulation, speed};

static PLAN: LazyLock<Plan> = LazyLock::new(|| Plan::new(Model::open(None).unwrap()));
static CALIBRATION: LazyLock<Calibration> = LazyLock::new(|| {
    calibrate(&PLAN, &SESSION, &Request { last_trials: Some(24), ..Request::default() }).unwrap()
});
const HISTORY_BINS: usize = 300;

fn live() -> Option<Box<Live>> {
    Some(Live::new(&PLAN, 1, "", &CALIBRATION, &[]))
}

fn decoder() -> Decoder {
    let history = Duration::from_millis(20 * HISTORY_BINS as u64);
    let mut decoder = Decoder::new(Settings { bin_us: 20_000, directions: 8, history });
    decoder.install(live());
    decoder
}

fn frame(seq: u64) -> Frame {
    let counts = SESSION.counts_at((seq % 2000) as usize).iter().map(|&count| count.into()).collect();
    Frame { seq, counts, ..Frame::default() }
}

#[derive(Clone, Debug)]
enum Event {
    Frames(u8),
    Jump(i64),
    Restart(u64),
    Odd { units: usize, count: u32, stream_id: u64, layout: bool, times: u8 },
    Stale,
    Wait(u64),
    Label(i64, Vec<f32>),
    Trial([i64; 3], Option<f32>),
    Pause(bool),
    Output(f32, f32, Option<f32>),
    Install(bool),
    Session,
}

fn event() -> impl Strategy<Value = Event> {
    let near = || prop_oneof![8 => -90..5i64, 1 => any::<i64>()];
    let float = || prop_oneof![4 => -30.0..30.0f32, 1 => proptest::num::f32::ANY];
    let odd = (
        prop::sample::select(&[0, 1, UNITS, UNITS, 4097]),
        prop_oneof![0..3u32, any::<u32>()],
        0..2u64,
        any::<bool>(),
        1..14u8,
    );
    prop_oneof![
        10 => (1..60u8).prop_map(Event::Frames),
        3 => (-2..9i64).prop_map(Event::Jump),
        1 => prop_oneof![0..9u64, u64::MAX - 9..=u64::MAX].prop_map(Event::Restart),
        3 => odd.prop_map(|(units, count, stream_id, layout, times)| Event::Odd { units, count, stream_id, layout, times }),
        1 => Just(Event::Stale),
        1 => (0..500u64).prop_map(Event::Wait),
        4 => (near(), prop::collection::vec(float(), 0..4)).prop_map(|(at, values)| Event::Label(at, values)),
        4 => ([near(), near(), near()], prop::option::of(float())).prop_map(|(at, angle)| Event::Trial(at, angle)),
        1 => any::<bool>().prop_map(Event::Pause),
        1 => (0.0..100.0f32, 0.0..300.0f32, prop::option::of(0.0..20.0f32)).prop_map(|(a, b, c)| Event::Output(a, b, c)),
        1 => prop::bool::weighted(0.8).prop_map(Event::Install),
        1 => Just(Event::Session),
    ]
}

/// Plays events, and holds every answer to what the wire promises.
fn play(decoder: &mut Decoder, events: &[Event]) {
    let (mut seq, mut time) = (0u64, Duration::ZERO);
    let answer = |decoder: &mut Decoder, frame: &Frame, time, stale| {
        let (limit, paused) = (decoder.output.limit(CALIBRATION.peak_speed), decoder.paused);
        let answer: &Prediction = decoder.answer(frame, Arrival { time, stale });
        assert_eq!((answer.seq, answer.stream_id), (frame.seq, frame.stream_id));
        assert_eq!(answer.cause.is_empty(), answer.status() == Status::Ok);
        if answer.moves() {
            assert!(!paused && !stale && frame.counts.len() == UNITS && frame.layout.is_empty());
            assert!(speed(answer) <= limit * 1.000_001);
            assert!((answer.direction_probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-5);
        } else {
            assert!(speed(answer) == 0.0 && answer.direction_probabilities.is_empty());
        }
    };
    for event in events {
        let now = seq;
        let mut next = |time: &mut Duration| {
            (seq, *time) = (seq.wrapping_add(1), *time + Duration::from_millis(20));
            frame(seq)
        };
        match event.clone() {
            Event::Frames(frames) => (0..frames).for_each(|_| answer(decoder, &next(&mut time), time, false)),
            Event::Stale => answer(decoder, &next(&mut time), time, true),
            Event::Odd { units, count, stream_id, layout, times } => {
                let (counts, layout) = (vec![count; units], if layout { "odd" } else { "" }.to_owned());
                for _ in 0..times {
                    let odd = Frame {
                        counts: counts.clone(),
                        stream_id,
                        layout: layout.clone(),
                        ..next(&mut time)
                    };
                    answer(decoder, &odd, time, false);
                }
            }
            Event::Jump(by) => seq = seq.wrapping_add_signed(by),
            Event::Restart(at) => seq = at,
            Event::Wait(ms) => time += Duration::from_millis(ms),
            Event::Label(at, values) => {
                decoder.label(&Behavior { seq: now.wrapping_add_signed(at), values, stream_id: 0 })
            }
            Event::Trial(mut edges, direction_rad) => {
                edges.sort_unstable();
                let [first_seq, go_seq, end_seq] = edges.map(|at| now.wrapping_add_signed(at));
                decoder.trial(&Trial { first_seq, go_seq, end_seq, direction_rad, ..Trial::default() });
            }
            Event::Pause(paused) => decoder.paused = paused,
            Event::Output(gain, smoothing_ms, speed_limit) => {
                decoder.output = Output { gain, smoothing_ms, speed_limit, ..Output::default() };
            }
            Event::Install(some) => drop(decoder.install(if some { live() } else { None })),
            Event::Session => drop(decoder.begin_session()),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_events_give_safe_answers_a_sound_history_and_a_full_recovery(events in prop::collection::vec(event(), 0..80)) {
        let mut tried = decoder();
        play(&mut tried, &events);
        let history = tried.history();
        prop_assert!(history.bins().len() <= HISTORY_BINS + 128);
        if let Some(layout) = history.layout() {
            let excerpt = history.bins().excerpt(&layout, 20_000);
            let recording = excerpt.recording;
            prop_assert_eq!(recording.behavior.len(), recording.bins() * recording.outputs);
            prop_assert_eq!(excerpt.published.len(), recording.behavior.len());
            for trial in &recording.trials {
                prop_assert!(trial.first <= trial.go && trial.go <= trial.end && trial.end <= recording.run_of(trial.first).end);
            }
            // A refusal is fine; a panic is not.
            let _ = calibrate(&PLAN, &recording, &Request { peak_speed: Some(10.0), ..Request::default() });
        }

        (tried.paused, tried.output) = (false, Output::default());
        if tried.live().is_none() {
            tried.install(live());
        }
        let (mut fresh, later) = (decoder(), Arrival { time: Duration::from_secs(1000), stale: false });
        for seq in 1 << 40..(1 << 40) + 20 {
            prop_assert_eq!(tried.answer(&frame(seq), later), fresh.answer(&frame(seq), later));
        }
    }

    #[test]
    fn a_label_lands_on_its_own_bin_and_no_other(steps in prop::collection::vec((-1..9i64, -6..3i64), 1..250)) {
        let (mut decoder, mut seq) = (decoder(), 100u64);
        let (mut bins, mut labels) = (Vec::new(), HashMap::new());
        for (step, lag) in steps.into_iter().filter(|(step, _)| *step >= 0) {
            seq += step as u64;
            // The counts spell out the seq, so that each stored bin can be told.
            if decoder.feed(seq, &seq.to_le_bytes()).status() != Status::Rejected {
                bins.push(seq);
            }
            let named = seq.wrapping_add_signed(lag);
            decoder.label(&Behavior { seq: named, values: vec![named as f32], stream_id: 0 });
            labels.insert(named, named as f32);
        }
        let history = decoder.history();
        let Some(layout) = history.layout() else { return Ok(()) };
        let recording = history.bins().excerpt(&layout, 20_000).recording;
        for bin in 0..recording.bins() {
            let seq = u64::from_le_bytes(recording.counts_at(bin).try_into().unwrap());
            let filled = bin + 1 < recording.bins() && recording.counts_at(bin + 1) == recording.counts_at(bin);
            prop_assert!(bins.contains(&seq));
            prop_assert_eq!(recording.label_at(bin).map(|label| &label[0]), labels.get(&seq).filter(|_| !filled));
        }
    }

    #[test]
    fn a_swap_is_warm_however_late_it_comes(prepared_at in 1..200u64, delay in 0..150u64) {
        let (mut steady, mut swapped, mut rebuilt) = (decoder(), decoder(), decoder());
        let mut next = live().unwrap();
        for seq in (1..=prepared_at + delay).filter(|seq| seq % 37 != 0) {
            for decoder in [&mut steady, &mut swapped, &mut rebuilt] {
                decoder.answer(&frame(seq), Arrival::default());
            }
            if seq == prepared_at {
                next.catch_up(swapped.history().bins(), None);
            }
        }
        swapped.install(Some(next));
        let mut again = live().unwrap();
        again.catch_up(rebuilt.history().bins(), Some(swapped.live().unwrap().primed_bins()));
        rebuilt.install(Some(again));
        let frame = frame(prepared_at + delay + 1);
        let [steady, swapped, rebuilt] = [steady, swapped, rebuilt].map(|mut it| it.answer(&frame, Arrival::default()).clone());
        prop_assert!(steady.values.iter().zip(&swapped.values).all(|(a, b)| (a - b).abs() < 0.002 * CALIBRATION.peak_speed));
        prop_assert_eq!(swapped, rebuilt);
    }
}

#[test]
fn lost_bins_are_stepped_over_and_a_longer_gap_resets() {
    let (mut decoder, mut predictor) = (decoder(), Predictor::new(&PLAN, &CALIBRATION, &[]));
    for (bin, (seq, lost)) in [(1, Some(0)), (2, Some(0)), (8, Some(5)), (15, None), (16, Some(0)), (3, None)]
        .into_iter()
        .enumerate()
    {
        match lost {
            Some(lost) => (0..lost).for_each(|_| _ = predictor.step(None)),
            None => predictor.reset(),
        }
        assert_eq!(
            decoder.feed(seq, SESSION.counts_at(bin)).values,
            predictor.step(Some(SESSION.counts_at(bin))).values
        );
    }
}

#[test]
fn after_a_restart_labels_name_the_new_bins_only() {
    let mut decoder = decoder();
    for seq in [1, 2, 3, 1, 2] {
        decoder.feed(seq, &[0]);
    }
    for seq in 1..=3 {
        decoder.label(&Behavior { seq, values: vec![1.0], stream_id: 0 });
    }
    let history = decoder.history();
    let recording = history.bins().excerpt(&history.layout().unwrap(), 20_000).recording;
    assert_eq!(
        (0..5).map(|bin| recording.label_at(bin).is_some()).collect::<Vec<_>>(),
        [false, false, false, true, true]
    );
    assert_eq!(recording.run_starts, [0, 3]);
}

#[test]
fn drift_ignores_rest_and_names_dead_and_runaway_units() {
    let (mut decoder, mut seqs) = (decoder(), 1..);
    let mut report_after = |bins: &[usize], alter: &dyn Fn(&mut [u8])| {
        for &bin in bins.iter().cycle().take(6000) {
            let mut counts = SESSION.counts_at(bin).to_vec();
            alter(&mut counts);
            decoder.feed(seqs.next().unwrap(), &counts);
        }
        decoder.glance().drift.unwrap().report()
    };
    let all: Vec<_> = (0..SESSION.bins()).collect();
    let is_still = |&bin: &usize| {
        SESSION.label_at(bin).unwrap().iter().all(|value| value.abs() < 0.05 * CALIBRATION.peak_speed)
    };
    let resting = report_after(&all.iter().copied().filter(is_still).collect::<Vec<_>>(), &|_| {});
    assert!(!resting.recalibrate, "{resting:?}");

    let mut by_rate: Vec<_> = (0..UNITS).collect();
    by_rate.sort_by(|&a, &b| CALIBRATION.means[a].total_cmp(&CALIBRATION.means[b]));
    let (quiet, busy) = (by_rate[UNITS / 4], by_rate[UNITS - 10]);
    let report = report_after(&all, &|counts| (counts[busy], counts[quiet]) = (0, 3));
    assert_eq!((report.dead_units, report.runaway_units), (vec![busy], vec![quiet]));
    assert!(report_after(&all, &|counts| counts.fill(0)).recalibrate);
}

#[test]
fn drift_notices_a_new_day() {
    let (mut decoder, mut subject) = (decoder(), simulation());
    subject.next_day(0.5);
    let next_day = subject.record(60);
    (0..next_day.bins()).for_each(|bin| _ = decoder.feed(bin as u64, next_day.counts_at(bin)));
    assert!(decoder.glance().drift.unwrap().report().recalibrate);
}
