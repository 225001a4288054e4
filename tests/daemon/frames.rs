//! What each kind of frame is answered with.

use serde_json::json;
use spikeline::wire::{Behavior, Frame, Status, Trial, input::Kind};

use crate::harness::*;

#[test]
fn frames_are_kept_until_a_calibration_decodes_them() {
    let server = Server::start("directions = 4");
    let mut player = server.player();
    let first = player.step_with(|frame| frame.time_ns = 77);
    assert_eq!((first.status(), first.seq, first.time_ns, speed(&first)), (Status::Uncalibrated, 1, 77, 0.0));
    player.play_trials(24);
    let reply = server.calibrate(json!({"last_trials": 24}));
    assert_eq!(reply["profiles"].as_array().unwrap().len(), UNITS);

    let predictions = player.play(1000);
    for prediction in &predictions {
        assert!(prediction.moves() && prediction.decode_ns > 0 && reply["id"] == prediction.calibration_id);
        assert_eq!(prediction.direction_probabilities.len(), 4);
        assert!((prediction.direction_probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-5);
    }
    assert!(r2(&predictions) > 0.4, "{}", r2(&predictions));
    let status = server.status();
    assert!(status.calibrated && status.timings.latency.p50_us > 0.0);
    assert_eq!(status.counters.ok + status.counters.degraded, 1000);
    assert_eq!(server.metric("spikeline_frames_total"), status.counters.frames as f64);
    assert_eq!(server.metric("spikeline_decode_seconds_count"), status.counters.frames as f64);
    player.rig.await_idle().unwrap();
    assert!(!server.status().flowing);
}

#[test]
fn short_gaps_are_filled_and_repeats_rejected() {
    let (server, mut player) = Server::calibrated("");
    player.skip(3);
    let filled = player.step();
    assert_eq!((filled.status(), &*filled.cause), (Status::Degraded, "lost bins filled in: 3"));
    let repeat =
        player.rig.step(Frame { seq: filled.seq, counts: vec![0; UNITS], ..Frame::default() }).unwrap();
    assert_eq!((repeat.status(), speed(&repeat)), (Status::Rejected, 0.0));
    player.skip(50);
    assert!(player.step().moves());
    let counters = server.status().counters;
    assert_eq!((counters.gaps, counters.filled_bins, counters.rejected), (2, 3, 1));
}

#[test]
fn bad_input_is_named_and_costs_nothing() {
    let [(server, mut player), (_twin_server, mut twin)] = [(); 2].map(|()| Server::calibrated(""));
    let next = player.frame();
    for (frame, cause) in [
        (Frame { counts: vec![], ..next.clone() }, "1 to 4096 units"),
        (Frame { counts: vec![1; 50_000], ..next.clone() }, "1 to 4096 units"),
        (Frame { bin_us: 30_000, ..next.clone() }, "bin width is 30000 us"),
        (Frame { layout: "x".repeat(300), ..next.clone() }, "at most 256 bytes"),
    ] {
        let answer = player.rig.step(frame).unwrap();
        assert!(answer.status() == Status::Rejected && answer.cause.contains(cause), "{answer:?}");
    }
    for stray in [
        Frame { counts: vec![1; 7], ..next.clone() },
        Frame { layout: "other".into(), seq: 0, ..next.clone() },
    ] {
        assert_eq!(player.rig.step(stray).unwrap().status(), Status::Uncalibrated);
    }
    player.rig.send_bytes(b"\xff\xff\xff").unwrap();
    player.rig.send_bytes(b"").unwrap();
    for values in [vec![f32::NAN, 0.0], vec![f32::INFINITY; 2], vec![], vec![0.0; 1000]] {
        player.rig.send(Kind::Behavior(Behavior { seq: 100, values, stream_id: 0 })).unwrap();
    }
    for (first_seq, go_seq, end_seq) in [(0, 0, u64::MAX), (9, 5, 20), (u64::MAX, u64::MAX, 0), (5, 5, 5)] {
        player.rig.send(Kind::Trial(Trial { first_seq, go_seq, end_seq, ..Trial::default() })).unwrap();
    }

    assert_eq!(player.rig.step(next).unwrap().values, twin.step().values, "the state was disturbed");
    let status = server.status();
    assert_eq!((status.malformed_messages, status.counters.ignored), (2, 8));
    assert_eq!(server.calibrate(json!({}))["trials_used"].as_array().unwrap().len(), 16);
}

#[test]
fn huge_counts_and_a_wrapping_seq_leave_no_trace() {
    let [(_server, mut player), (_twin_server, mut twin)] = [(); 2].map(|()| Server::calibrated(""));
    for seq in [u64::MAX - 3, u64::MAX, 0] {
        let answer =
            player.rig.step(Frame { seq, counts: vec![u32::MAX; UNITS], ..Frame::default() }).unwrap();
        assert!(answer.moves() && speed(&answer).is_finite());
    }
    for wild in [UNITS, 1] {
        assert!(speed(&player.step_with(|frame| frame.counts[..wild].fill(u32::MAX))).is_finite());
        twin.step();
    }
    let [ours, theirs] = [player, twin].map(|mut player| player.play(250).pop().unwrap());
    assert!(ours.values.iter().zip(&theirs.values).all(|(a, b)| (a - b).abs() < 0.01), "{ours:?} {theirs:?}");
}

#[test]
fn a_second_sender_is_heard_only_when_the_first_has_stopped() {
    let (_server, mut player) = Server::calibrated("");
    let rival = |seq| Frame { seq, stream_id: 9, counts: vec![0; UNITS], ..Frame::default() };
    // Should the machine stall between the two frames, the first stream has in truth stopped.
    let rejection = eventually(|| {
        player.step();
        Some(player.rig.step(rival(1)).unwrap()).filter(|answer| answer.cause.contains("another stream"))
    });
    assert_eq!((rejection.status(), rejection.stream_id), (Status::Rejected, 9));
    let mut seqs = 2..;
    eventually(|| player.rig.step(rival(seqs.next()?)).unwrap().moves().then_some(()));
}

#[test]
fn a_new_layout_needs_a_calibration_but_no_restart() {
    let (server, mut player) = Server::calibrated("");
    player.layout = "sort-2".into();
    assert!(player.play(5).iter().all(|answer| answer.status() == Status::Uncalibrated));
    assert!(!server.status().calibrated);
    assert_eq!(server.refusal("POST", "/v1/calibrations", json!({})), "422 too_few_trials");
    player.play_trials(9);
    let reply = server.calibrate(json!({}));
    assert!(reply["trials_used"].as_array().unwrap().iter().all(|id| id.as_u64().unwrap() > 16));
    assert!(reply["layout"] == "sort-2" && player.step().moves());
    assert_eq!(server.refusal("PUT", "/v1/calibrations/active", json!({"id": 1})), "409 other_layout");
}

#[test]
fn the_live_feed_gives_each_bin_once() {
    let (server, mut player) = Server::calibrated("");
    // A status is taken after the bookkeeping for every frame answered so far.
    server.status();
    let cursor = server.get("/v1/live")["cursor"].clone();
    let predictions = player.play(3);
    server.status();
    let feed: spikeline::daemon::LiveFeed = server.control.get(&format!("/v1/live?after={cursor}")).unwrap();
    assert_eq!((feed.bins.len(), feed.labels.len()), (3, 3));
    for (bin, prediction) in feed.bins.iter().zip(predictions) {
        assert_eq!((bin.seq, &bin.values, bin.counts.len()), (prediction.seq, &prediction.values, UNITS));
    }
    assert_eq!(server.get(&format!("/v1/live?after={}", feed.cursor))["bins"], json!([]));
}
