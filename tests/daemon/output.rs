//! What stands between a decoded value and an arm.

use serde_json::json;
use spikeline::wire::Status;

use crate::harness::*;

#[test]
fn speed_is_limited_by_the_calibration_and_by_the_configuration() {
    let (mut server, mut player) = Server::calibrated("output.gain = 50");
    let fastest = |player: &mut Player| player.play(200).iter().map(speed).fold(0.0, f32::max);
    let limit = 1.5 * server.status().calibration.unwrap().peak_speed;
    assert!((fastest(&mut player) / limit - 1.0).abs() < 1e-5);
    server.send("PATCH", "/v1/output", json!({"speed_limit": 2.0, "smoothing_ms": 200}));
    assert!((1.5..=2.000_001).contains(&fastest(&mut player)));
    for wrong in [json!({"gain": -1}), json!({"gain": 1e39}), json!({"gian": 1})] {
        assert_eq!(server.refusal("PATCH", "/v1/output", wrong), "400 invalid_request");
    }

    server.restart(None);
    assert_eq!(server.status().speed_limit, Some(2.0), "the operator's limit was forgotten");
    assert_eq!(server.send("PATCH", "/v1/output", json!({"speed_limit": null}))["smoothing_ms"], 200.0);
    assert_eq!(server.status().speed_limit, Some(limit));
    server.restart(Some("output.speed_limit = 1"));
    assert_eq!((server.status().speed_limit, server.status().output.gain), (Some(1.0), 1.0));
}

#[test]
fn gain_scales_and_smoothing_filters() {
    let [(server, mut player), (_twin_server, mut twin)] = [(); 2].map(|()| Server::calibrated(""));
    server.send("PATCH", "/v1/output", json!({"gain": 0.5}));
    let (halved, plain) = (player.step().values[0], twin.step().values[0]);
    assert_eq!(2.0 * halved, plain);
    server.send("PATCH", "/v1/output", json!({"gain": 1, "smoothing_ms": 20}));
    let kept = (-1.0f32).exp();
    assert!((player.step().values[0] - (kept * halved + (1.0 - kept) * twin.step().values[0])).abs() < 1e-4);
}

#[test]
fn a_burst_is_blanked_and_a_long_one_zeroes_the_output() {
    let (server, mut player) = Server::calibrated("");
    for bin in 1..=15 {
        let answer = player.step_with(|frame| frame.counts.fill(30));
        assert_eq!((answer.status(), speed(&answer) == 0.0), (Status::Degraded, bin >= 10), "bin {bin}");
    }
    assert!(speed(&player.step()) > 0.0);
    assert_eq!(server.status().counters.artefact_bins, 15);
}

#[test]
fn a_pause_is_immediate_and_outlasts_a_calibration_and_a_restart() {
    let (mut server, mut player) = Server::calibrated("");
    let assert_paused = |player: &mut Player| {
        let answer = player.step();
        assert_eq!(
            (answer.status(), speed(&answer), answer.direction_probabilities.len()),
            (Status::Paused, 0.0, 0)
        );
    };
    assert_eq!(printed(server.command(&["pause"])), "paused\n");
    assert_paused(&mut player);
    server.calibrate(json!({}));
    assert_paused(&mut player);
    server.restart(None);
    player.rig = server.rig();
    assert_paused(&mut player);
    assert_eq!(printed(server.command(&["resume"])), "resumed\n");
    assert!(player.step().moves());
    server.restart(None);
    assert!(!server.status().paused);
}
