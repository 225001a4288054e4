//! The operator's control of calibration.

use std::thread;

use serde_json::{Value, json};
use spikeline::wire::{Behavior, input::Kind};

use crate::harness::*;

const CALIBRATIONS: &str = "/v1/calibrations";

fn rewrite(player: &mut Player, edit: impl FnMut(Kind) -> Option<Kind>) {
    player.script = player.script.by_ref().filter_map(edit).collect::<Vec<_>>().into_iter();
}

fn usable_trials(server: &Server) -> Vec<Value> {
    let trials = server.get("/v1/trials");
    let usable = trials
        .as_array()
        .unwrap()
        .iter()
        .filter(|trial| trial["failed"] == false && trial["complete"] == true);
    usable.map(|trial| trial["id"].clone()).collect()
}

#[test]
fn trials_can_be_chosen_previewed_activated_and_rolled_back() {
    let (server, mut player) = Server::calibrated("");
    let ids = usable_trials(&server);
    let preview = server.calibrate(json!({"trials": ids[..12], "exclude": [ids[0]], "activate": false}));
    assert_eq!((&preview["trials_used"], &preview["active"]), (&json!(ids[1..12]), &json!(false)));
    assert!(preview["live_r2"].is_number());
    assert_eq!(player.step().calibration_id, 1);
    assert_eq!(server.get("/v1/calibrations/2"), preview);

    printed(server.command(&["calibrate", "--activate", "2"]));
    assert_eq!(player.step().calibration_id, 2);
    assert!(printed(server.command(&["calibrate", "--list"])).starts_with("2 (live)"));
    printed(server.command(&["calibrate", "--roll-back"]));
    assert_eq!(player.step().calibration_id, 1);
    server.send("PUT", "/v1/calibrations/active", json!({"id": null}));
    assert!(!player.step().moves());
}

#[test]
fn a_refusal_leaves_the_live_calibration_alone() {
    let (server, mut player) = Server::calibrated("");
    for (request, refusal) in [
        (json!({"last_trials": 2}), "422 too_few_trials"),
        (json!({"trials": [1, 2, 3, 999]}), "422 unknown_trial"),
        (json!({"last_trails": 8}), "400 invalid_request"),
        (json!({"last_trials": -1}), "400 invalid_request"),
        (json!({"peak_speed": 0}), "400 invalid_request"),
        (json!([8]), "400 invalid_request"),
    ] {
        assert_eq!(server.refusal("POST", CALIBRATIONS, request), refusal);
    }
    assert_eq!(server.refusal("PUT", "/v1/calibrations/active", json!({"id": 5})), "404 unknown_calibration");
    assert_eq!(server.refusal("PUT", "/v1/calibrations/active", json!({})), "400 invalid_request");
    rewrite(&mut player, |mut input| {
        if let Kind::Trial(trial) = &mut input {
            trial.direction_rad = Some(1.0);
        }
        Some(input)
    });
    player.play_trials(6);
    assert_eq!(server.refusal("POST", CALIBRATIONS, json!({"last_trials": 6})), "422 one_direction");
    assert_eq!(player.step().calibration_id, 1);
}

#[test]
fn trials_leave_the_history_with_their_bins() {
    let server = Server::start("history_minutes = 0.5");
    assert_eq!(server.refusal("POST", CALIBRATIONS, json!({})), "409 no_frames");
    let mut player = server.player();
    player.play_trials(5);
    let early = usable_trials(&server);
    player.play_trials(40);
    assert!((1500..1700).contains(&server.status().history_bins));
    assert_eq!(server.refusal("POST", CALIBRATIONS, json!({"trials": early})), "422 unknown_trial");
    assert!(server.calibrate(json!({}))["active"] == true);
}

#[test]
fn the_decoders_own_output_is_no_label() {
    let (server, mut player) = Server::calibrated("");
    rewrite(&mut player, |input| Some(input).filter(|input| !matches!(input, Kind::Behavior(_))));
    while server.status().counters.trials < 32 {
        for answer in player.play(100) {
            player
                .rig
                .send(Kind::Behavior(Behavior { seq: answer.seq, values: answer.values, stream_id: 0 }))
                .unwrap();
        }
    }
    player.step();
    assert_eq!(server.refusal("POST", CALIBRATIONS, json!({"last_trials": 10})), "422 own_output");
}

#[test]
fn directions_and_a_peak_speed_are_enough() {
    for config in ["", "calibration.peak_speed = 20"] {
        let server = Server::start(config);
        let mut player = server.player();
        rewrite(&mut player, |input| Some(input).filter(|input| !matches!(input, Kind::Behavior(_))));
        player.play_trials(24);
        if config.is_empty() {
            assert_eq!(server.refusal("POST", CALIBRATIONS, json!({})), "422 no_labels");
        } else {
            assert!(server.calibrate(json!({}))["labels"] == "directions" && speed(&player.step()) > 0.0);
        }
    }
}

#[test]
fn a_masked_unit_has_no_say() {
    let mut pair = [(); 2].map(|()| Server::calibrated(""));
    for (server, _) in &pair {
        assert_eq!(server.send("PUT", "/v1/mask", json!({"units": [5, 2, 5]})), json!({"units": [2, 5]}));
    }
    let [(server, player), (_, twin)] = &mut pair;
    for _ in 0..20 {
        assert_eq!(player.step_with(|frame| frame.counts[5] += 4).values, twin.step().values);
    }
    assert_eq!(server.refusal("PUT", "/v1/mask", json!({"units": [UNITS]})), "400 invalid_request");
    let masked = server.calibrate(json!({}))["masked_units"].clone();
    assert!(masked.as_array().unwrap().contains(&json!({"unit": 5, "reason": "operator"})));
    server.restart(None);
    assert_eq!(server.status().masked_units, [2, 5]);
}

#[test]
fn calibrations_at_once_cost_no_frame() {
    let (server, mut player) = Server::calibrated("");
    let mut predictions = Vec::new();
    let mut ids = thread::scope(|scope| {
        let calls = [(); 2]
            .map(|()| scope.spawn(|| server.calibrate(json!({"force": true}))["id"].as_u64().unwrap()));
        while !calls.iter().all(|call| call.is_finished()) && predictions.len() < 1000 {
            predictions.push(player.step());
            thread::sleep(std::time::Duration::from_millis(2));
        }
        calls.map(|call| call.join().unwrap())
    });
    ids.sort_unstable();
    assert_eq!((ids, player.step().calibration_id), ([2, 3], 3));
    assert!(predictions.iter().all(|prediction| prediction.moves()));
    assert!(predictions.is_sorted_by_key(|prediction| prediction.calibration_id));
}

#[test]
fn an_uploaded_file_calibrates_and_a_damaged_one_does_not() {
    let (mut source, _) = Server::calibrated("");
    let file = source.recording();
    source.signal(rustix::process::Signal::TERM);
    source.await_exit();
    let server = Server::start("");
    let said = printed(server.command(&["calibrate", "--file", text(&file), "--last-trials", "12"]));
    assert!(said.contains("1 (live)") && said.contains("12 trials of 96 units"), "{said}");
    assert!(r2(&server.player().play(600)) > 0.4);

    let damaged = server.path("damaged.nwb");
    std::fs::write(&damaged, [b"\x89HDF\r\n\x1a\n".as_slice(), &[0xff; 500]].concat()).unwrap();
    assert_eq!(refusal(server.control.upload(&damaged, "")), "422 unreadable_file");
    assert_eq!(refusal(server.control.upload(&file, "layout=other")), "409 other_layout");
    assert_eq!(server.status().calibration_id, 1);
    assert_eq!(std::fs::read_dir(server.path("state/uploads")).unwrap().count(), 0);
}

#[test]
fn drift_calls_for_a_recalibration_only_when_the_units_change() {
    let (server, mut player) = Server::calibrated("");
    player.play(1500);
    assert!(!server.status().drift.unwrap().recalibrate);
    let mut frame = player.frame();
    for bin in 0..3000 {
        frame.seq += 1;
        frame.counts = SESSION.counts_at(bin).iter().rev().map(|&count| count.into()).collect();
        player.rig.step(frame.clone()).unwrap();
    }
    assert!(server.status().warnings.iter().any(|warning| warning.starts_with("recalibrate")));
    assert_eq!(server.metric("spikeline_recalibrate_advised"), 1.0);
}
