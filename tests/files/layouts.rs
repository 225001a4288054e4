//! One test for each layout in `docs/files.md`.

use super::*;

const SPANS: [[usize; 3]; 4] = [[0, 5, 20], [25, 30, 45], [50, 55, 70], [75, 80, 95]];

#[test]
fn dandi_000688_gives_cursor_velocity_and_rewarded_trials() {
    let recording = open("dandi_000688.nwb");
    assert_eq!((recording.name.as_str(), recording.bin_us), ("dandi_000688", 20_000));
    assert_eq!(recording.counts, [1, 1, 1, 0].repeat(50));
    assert_eq!((unlabelled(&recording), &recording.run_starts[..]), (vec![], &[0][..]));
    assert_label_time(&recording, 10, 0.205);
    assert_eq!(spans(&recording), [SPANS[0], [25, 25, 45], SPANS[2], SPANS[3]]);
    assert_eq!(failed(&recording), [false, true, true, false]);
    assert_eq!(degrees(&recording), [Some(86), Some(0), Some(-172), None]);
}

#[test]
fn random_target_trials_start_from_their_first_go_cue() {
    let recording = open("dandi_000688_random_target.nwb");
    assert_eq!(recording.counts, [1, 1, 1, 0].repeat(50));
    assert_eq!(spans(&recording), SPANS);
    assert_eq!(failed(&recording), [false, true, true, false]);
    assert_eq!(degrees(&recording), [None; 4]);
}

#[test]
fn units_are_chosen_by_area() {
    assert_eq!(open_with("dandi_000688.nwb", |o| o.area = some("pmd")).counts, [1, 0].repeat(50));
    assert_eq!(open_with("dandi_000688.nwb", |o| o.area = some("PMd, M1")).units, 2);
    assert_eq!(open_with("counts.npz", |o| o.area = some("M1")).counts, [1; 100]);
    assert_refused("dandi_000688.nwb", |o| o.area = some("M1,S1"), &["S1", "M1 cortex, PMd cortex"]);
    assert_refused("mc_rtt.nwb", |o| o.area = some("M1"), &["areas are: none"]);
}

#[test]
fn falcon_has_one_bin_for_each_timestamp() {
    for (name, outputs) in [("m1", 16), ("m2", 2), ("h1", 7), ("h1_old", 7)] {
        let recording = open(&format!("falcon_{name}.nwb"));
        assert_eq!(bins_with_spikes(&recording, 0), [10], "{name}");
        let rows = (0..100).flat_map(|bin| (bin..bin + outputs).map(|value| value as f32));
        assert_eq!(recording.behavior, Vec::from_iter(rows), "{name}");
        assert_eq!(recording.scored, Vec::from_iter((0..100).map(|bin| bin >= 10)), "{name}");
    }
}

#[test]
fn falcon_trials() {
    let m1 = open("falcon_m1.nwb");
    assert_eq!((spans(&m1)[1], &m1.run_starts[..]), (SPANS[1], &[0, 90][..]));
    assert_eq!(degrees(&m1), [0, 45, 180, 270].map(Some));
    assert_eq!(failed(&m1), [false, false, false, true]);
    assert_eq!(degrees(&open("falcon_m2.nwb")), [Some(90), None, Some(180), Some(45)]);
    assert_eq!(spans(&open("falcon_h1.nwb")), [[0, 0, 40], [40, 40, 80], [80, 80, 100]]);
}

#[test]
fn mc_maze_leaves_out_what_was_not_observed() {
    let recording = open("mc_maze.nwb");
    assert_eq!(recording.run_starts, [0, 20, 40, 60]);
    assert_eq!(spans(&recording), [[0, 5, 20], [20, 25, 40], [40, 45, 60], [60, 65, 80]]);
    assert_label_time(&recording, 20, 0.5095);
    let m1 = open_with("mc_maze.nwb", |o| o.area = some("M1"));
    assert_eq!(m1.counts, counts_of(&recording, 1), "the second array's electrodes are misnumbered");
}

#[test]
fn mc_rtt_trials_need_no_go_cue_or_direction() {
    let recording = open("mc_rtt.nwb");
    assert_label_time(&recording, 99, 1.9895);
    assert_eq!((spans(&recording)[1], failed(&recording)), ([25, 25, 45], vec![false; 4]));
    assert_eq!(degrees(&recording), [None; 4]);
}

#[test]
fn an_index_of_region_references_is_read() {
    assert_eq!(open("region_index.nwb").counts, [1, 1, 1, 0].repeat(50));
}

#[test]
fn npz_gives_the_same_from_counts_and_from_spike_times() {
    let recording = open("counts.npz");
    assert_eq!(recording.counts, [1, 1, 1, 0].repeat(50));
    assert_label_time(&recording, 7, 0.14);
    assert_eq!((spans(&recording), failed(&recording)), (SPANS.into(), vec![false, true, false, false]));
    assert_eq!(degrees(&recording), [Some(0), Some(86), Some(172), None]);
    assert_eq!(Recording { name: "counts".into(), ..open("spike_times.npz") }, recording);
}

#[test]
fn npz_mistakes_are_named() {
    assert_refused("misnamed.npz", |_| {}, &["bin_ms"]);
    assert_refused("misnamed.npz", |o| o.bin_us = Some(20_000), &["--behavior", "behaviour, counts"]);
    let recording = open_with("misnamed.npz", |o| (o.bin_us, o.behavior) = (Some(50_000), some("behaviour")));
    assert_eq!((recording.bin_us, recording.outputs), (50_000, 2));
    assert_refused("pickled.npz", |_| {}, &["counts", "Python objects"]);
}
