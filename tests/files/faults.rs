//! What goes wrong in files that people really write.

use spikeline::recording::AngleUnit;

use super::*;

#[test]
fn a_spike_on_an_edge_belongs_to_the_later_bin() {
    assert_eq!(counts_of(&open("edges.nwb"), 0)[..50], [1; 50]);
}

#[test]
fn a_spike_at_the_very_end_is_counted() {
    let recording = open("edges.nwb");
    assert_eq!((recording.bins(), bins_with_spikes(&recording, 1)), (51, vec![50]));
}

#[test]
fn nans_and_disorder_in_spike_times_do_not_matter() {
    assert_eq!(bins_with_spikes(&open("edges.nwb"), 2), [5, 15, 25]);
}

#[test]
fn a_silent_unit_keeps_its_place_and_a_wild_one_saturates() {
    let recording = open("edges.nwb");
    assert_eq!((counts_of(&recording, 3), recording.counts_at(0)[4]), (vec![0; 51], 255));
}

#[test]
fn missing_behavior_is_unlabelled_while_spikes_go_on_and_a_gap_when_they_stop() {
    let recording = open("missing_behavior.nwb");
    assert_eq!(unlabelled(&recording), Vec::from_iter([10].into_iter().chain(20..30)));
    assert_eq!((&recording.run_starts[..], &recording.counts[..]), (&[0, 60][..], &[1; 80][..]));
    assert_label_time(&recording, 60, 1.605);
}

#[test]
fn sparse_behavior_is_interpolated_but_not_across_a_gap() {
    let recording = open("sparse_behavior.nwb");
    assert_eq!(unlabelled(&recording), Vec::from_iter(25..38));
    assert_eq!(recording.run_starts, [0]);
    for bin in (1..24).chain(39..99) {
        assert_label_time(&recording, bin, bin as f32 * 0.02 + 0.01);
    }
}

#[test]
fn conversion_offset_rate_and_starting_time_are_applied() {
    let recording = open("binned.nwb");
    assert_eq!((recording.bin_us, recording.bins()), (25_000, 100));
    assert_eq!(unlabelled(&recording), Vec::from_iter(0..20));
    assert_eq!(recording.label_at(21).unwrap(), [11.0, 11.5]);
    assert_eq!(spans(&recording)[1], [12, 16, 28]);
}

#[test]
fn binned_counts_refuse_another_width() {
    assert_eq!(open_with("binned.nwb", |o| o.bin_us = Some(25_000)).bins(), 100);
    assert_refused("binned.nwb", |o| o.bin_us = Some(20_000), &["25 ms", "20 ms"]);
}

#[test]
fn other_usual_column_names_and_degrees_are_found() {
    let recording = open("binned.nwb");
    assert_eq!(degrees(&recording), [0, 90, 180, 315].map(Some));
    assert_eq!(failed(&recording), [false, true, false, false]);
}

#[test]
fn what_is_ambiguous_is_refused_with_the_choices() {
    let name = "unusual_names.nwb";
    assert_refused(name, |_| {}, &["--counts", "acquisition/tx"]);
    assert_refused(name, |o| o.counts = some("rates"), &["not a spike count"]);
    let series = ["--behavior", "behavior/cursor_vel", "behavior/hand_vel"];
    let trials =
        ["--direction-column", "target numbers", "theta", "--rewarded", "lost, won", "--go-column", "beep"];
    assert_refused(name, |o| o.counts = some("tx"), &[&series[..], &trials].concat());
    assert_refused("dandi_000688.nwb", |o| o.go_column = some("cue"), &["\"cue\"", "go_cue_time"]);
    assert_refused("dandi_000688.nwb", |o| o.behavior = some("speed"), &["cursor_acc", "cursor_pos"]);
}

#[test]
fn flags_settle_what_is_ambiguous() {
    let recording = open_with("unusual_names.nwb", |o| {
        (o.counts, o.behavior, o.go_column) = (some("tx"), some("hand_vel"), some("beep"));
        (o.direction_column, o.direction_unit) = (some("theta"), Some(AngleUnit::Degrees));
        o.rewarded = some("won");
    });
    assert_label_time(&recording, 3, 0.06);
    assert_eq!((spans(&recording)[1], failed(&recording)), ([25, 30, 45], vec![false, true, false, true]));
    assert_eq!(degrees(&recording), [0, 3, 6, 9].map(Some));
    let muscles = open_with("falcon_m1.nwb", |o| o.behavior = some("muscle05,muscle02"));
    assert_eq!(muscles.label_at(1).unwrap(), [6.0, 3.0]);
}
