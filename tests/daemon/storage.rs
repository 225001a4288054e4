//! What outlasts a crash, and what must not outlast a night.

use std::{fs, path::Path, thread, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};
use spikeline::{
    daemon::{Change, StoredCalibration},
    recording::{
        self,
        journal::{self, Entry},
    },
    wire::{Frame, Status, input::Kind},
};

use crate::harness::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/daemon/samples");

fn entries(path: &Path) -> Vec<Entry> {
    journal::Reader::open(path).unwrap().map(|entry| entry.unwrap().1).collect()
}

#[test]
fn a_killed_daemon_has_recorded_the_session_and_comes_back_calibrated() {
    let (mut server, mut player) = Server::calibrated("");
    let (path, last) = (server.recording(), player.play(10).pop().unwrap());
    eventually(|| {
        entries(&path).into_iter().find(|entry| matches!(entry, Entry::Frame(_, Some(it)) if *it == last))
    });
    server.restart(None);

    let recorded = recording::open(&path, &Default::default()).unwrap();
    let bins = last.seq as usize;
    assert_eq!(recorded.counts, SESSION.counts[..bins * UNITS]);
    assert_eq!(recorded.behavior[..2 * (bins - 1)], SESSION.behavior[..2 * (bins - 1)]);
    let edges = |trial: &recording::Trial| (trial.first, trial.go, trial.end, trial.direction, trial.failed);
    assert!(
        recorded.trials.iter().map(edges).eq(SESSION
            .trials
            .iter()
            .filter(|trial| trial.end < bins)
            .map(edges))
    );

    // The same sockets, which reconnect by themselves. A frame sent into the dead connection is lost.
    eventually(|| player.rig.await_idle().ok());
    eventually(|| {
        let frame = player.frame();
        player.rig.send(Kind::Frame(frame)).unwrap();
        (server.status().counters.frames > 0).then_some(())
    });
    let answer = player.step();
    assert!(answer.moves() && answer.calibration_id == 1);
    assert!(server.recording() != path && path.exists());
}

#[test]
fn a_kill_at_any_moment_keeps_the_last_acknowledged_calibration() {
    let (mut server, _) = Server::calibrated("");
    for _ in 0..7 {
        server.calibrate(json!({"activate": false}));
    }
    for round in 0..6 {
        let (control, before) = (server.control.clone(), server.status().calibration_id);
        let switching = thread::spawn(move || {
            let activate = |&id: &u64| {
                control.send::<Value>("PUT", "/v1/calibrations/active", &json!({"id": id})).is_ok()
            };
            (before..).map(|turn| turn % 8 + 1).take_while(activate).last().unwrap_or(before)
        });
        thread::sleep(Duration::from_millis(5 + 23 * round));
        server.kill();
        let acknowledged = switching.join().unwrap();
        server.restart(None);
        let restored = server.status().calibration_id;
        assert!([acknowledged, acknowledged % 8 + 1].contains(&restored), "{restored} after {acknowledged}");
    }
}

#[test]
fn a_replay_reproduces_every_bit() {
    let (mut server, mut player) = Server::calibrated("");
    player.play(40);
    server.send("PATCH", "/v1/output", json!({"gain": 1.3, "smoothing_ms": 60}));
    player.skip(2);
    player.play(40);
    // Swaps that race with the frames land on bins that no one chose.
    thread::scope(|scope| {
        let changes = scope.spawn(|| {
            server.calibrate(json!({"last_trials": 12, "force": true}));
            server.send("PUT", "/v1/mask", json!({"units": [3]}));
        });
        for _ in (0..1000).take_while(|_| !changes.is_finished()) {
            player.step();
            thread::sleep(Duration::from_millis(1));
        }
    });
    player.step_with(|frame| frame.counts.push(1));
    player.step_with(|frame| frame.counts.fill(40));
    for paused in [true, false] {
        server.control.set_paused(paused).unwrap();
        player.play(30);
    }
    let (path, frames) = (server.recording(), server.status().counters.frames);
    server.signal(Signal::TERM);
    server.await_exit();

    let other = Server::start("output.speed_limit = 3");
    let said = printed(other.command(&["replay", text(&path), "--lockstep", "--json"]));
    let outcome: Value = serde_json::from_str(&said).unwrap();
    assert!(
        outcome["compared"] == frames
            && outcome["identical"] == frames
            && outcome["statuses"]["paused"] == 30
    );
    let after = other.status();
    assert_eq!((after.calibration_id, after.output.speed_limit), (0, Some(3.0)));

    let said = printed(other.command(&["replay", text(&path), "--lockstep", "--calibrate-after", "8"]));
    assert!(said.contains(" ok") && other.status().calibration.unwrap().trials == 8, "{said}");
}

#[test]
fn a_calibration_serves_no_other_bin_width_and_no_damaged_one_serves_at_all() {
    let (mut server, _) = Server::calibrated("");
    server.restart(Some("bin_ms = 30"));
    assert!(server.status().calibration_id == 0 && server.status().warnings[0].contains("bins of 20000 us"));
    let forced = json!({"id": 1, "force": true});
    assert_eq!(server.refusal("PUT", "/v1/calibrations/active", forced.clone()), "409 other_bin_width");

    let path = server.path("state/calibrations/1.json");
    let whole = fs::read_to_string(&path).unwrap();
    for damaged in [&whole[..whole.len() / 2], &whole.replacen("\"means\":[", "\"means\":[1", 1), ""] {
        fs::write(&path, damaged).unwrap();
        server.restart(Some(""));
        assert!(server.status().calibration_id == 0 && server.status().warnings[0].contains("damaged"));
        assert_eq!(
            server.refusal("PUT", "/v1/calibrations/active", forced.clone()),
            "409 damaged_calibration"
        );
    }
    fs::write(&path, whole).unwrap();
    server.restart(None);
    assert_eq!(server.status().calibration_id, 1);
}

#[test]
fn an_old_calibration_is_offered_after_a_night_and_at_a_start() {
    let (mut server, mut player) = Server::calibrated("calibration.max_age_hours = 0.0005");
    assert_eq!(eventually(|| server.status().offered_calibration_id), 1);
    assert_eq!(player.step().status(), Status::Uncalibrated);
    server.restart(None);
    assert_eq!((server.status().calibration_id, server.status().offered_calibration_id), (0, Some(1)));
    player.rig = server.rig();
    eventually(|| {
        server.send("PUT", "/v1/calibrations/active", json!({"id": 1}));
        player.step().moves().then_some(())
    });
}

#[test]
fn a_session_starts_from_nothing_in_a_new_recording() {
    let (mut server, mut player) = Server::calibrated("");
    let first = server.recording();
    assert!(printed(server.command(&["session", "../Mihili 2"])).contains("Z----Mihili-2.mcap"));
    assert_eq!(player.step().status(), Status::Uncalibrated);
    assert_eq!(server.get("/v1/trials"), json!([]));
    assert_eq!(journal::Reader::open(&server.recording()).unwrap().header().subject, "../Mihili 2");
    assert!(fs::read(first).unwrap().ends_with(mcap::MAGIC));
    assert_eq!(server.refusal("PUT", "/v1/calibrations/active", json!({"id": 1})), "409 other_subject");
    assert_eq!(server.refusal("POST", "/v1/sessions", json!({"subject": "a\nb"})), "400 invalid_request");
    server.restart(None);
    assert_eq!((&*server.status().subject, server.status().calibration_id), ("../Mihili 2", 0));
}

#[test]
fn two_daemons_cannot_share_a_state_directory() {
    let server = Server::start("");
    assert_fails(serve(server.home.path(), None).output().unwrap(), "another daemon is using it");
}

#[test]
fn a_recording_cut_anywhere_reads_up_to_the_cut_and_a_corrupt_one_is_an_error() {
    let whole = fs::read(format!("{SAMPLES}/recording-1.mcap")).unwrap();
    let (directory, all) =
        (tempfile::tempdir().unwrap(), entries(Path::new(&format!("{SAMPLES}/recording-1.mcap"))));
    let (path, mut most) = (directory.path().join("cut.mcap"), 0);
    for cut in (0..whole.len()).step_by(997) {
        fs::write(&path, &whole[..cut]).unwrap();
        let read = if cut < 500 { Vec::new() } else { entries(&path) };
        assert!(read.len() >= most && all.starts_with(&read[..read.len().saturating_sub(1)]));
        most = read.len();
    }
    assert!(most > all.len() / 2);
    // After a loss of power, a file can end in zeros where its last blocks were never written.
    fs::write(&path, [&whole[..whole.len() * 9 / 10], &[0; 5000]].concat()).unwrap();
    assert!(entries(&path).len() > all.len() / 2);
    for place in (0..whole.len() / 2).step_by(499) {
        let mut corrupt = whole.clone();
        corrupt[place] ^= 0x55;
        fs::write(&path, corrupt).unwrap();

        let read: Result<Vec<_>, _> = journal::Reader::open(&path).and_then(Iterator::collect);
        assert!(read.is_err(), "a change at {place} went unnoticed");
    }
}

/// These files stand for what users have stored. Add new ones beside them; never regenerate them.
#[test]
fn the_first_stored_formats_still_open() {
    let path = Path::new(SAMPLES).join("recording-1.mcap");
    let recorded = recording::open(&path, &Default::default()).unwrap();
    assert_eq!(
        (recorded.bin_us, recorded.units, recorded.outputs, recorded.trials.len()),
        (50_000, 8, 2, 10)
    );
    let stored = StoredCalibration::read(&Path::new(SAMPLES).join("calibration-1.json")).unwrap();
    assert_eq!((stored.id, &*stored.subject, stored.calibration.units), (1, "sample", 8));
    let handovers = entries(&path).into_iter().filter_map(|entry| match entry {
        Entry::Change(change) => Some(serde_json::from_value(change).unwrap()),
        _ => None,
    });
    assert_eq!(
        handovers.filter(|change| matches!(change, Change::Calibration(it) if it.stored == stored)).count(),
        2
    );

    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/models/format-1.safetensors");
    // The sample is always too old to be live at the start, whatever the date.
    let home = home(&format!("bin_ms = 50\nmodel = {model:?}\ncalibration.max_age_hours = 1"));
    fs::create_dir_all(home.path().join("state/calibrations")).unwrap();
    for (sample, name) in [("state-1.json", "state.json"), ("calibration-1.json", "calibrations/1.json")] {
        fs::copy(Path::new(SAMPLES).join(sample), home.path().join("state").join(name)).unwrap();
    }
    let server = Server::start_in(home, |_| {});
    server.rig().step(Frame { seq: 1000, counts: vec![0; 8], ..Frame::default() }).unwrap();
    let status = server.status();
    assert_eq!((&*status.subject, status.output.gain, &*status.masked_units), ("sample", 0.5, &[2][..]));
    assert_eq!(server.get("/v1/calibrations")[0]["trials"], 8);

    // It must also mean what it meant: the recording's last frame decodes as it did then.
    server.send("PUT", "/v1/mask", json!({"units": []}));
    server.send("PATCH", "/v1/output", json!({"gain": 1}));
    server.send("PUT", "/v1/calibrations/active", json!({"id": 1}));
    let rig = server.rig();
    let answers = entries(&path).into_iter().filter_map(|entry| match entry {
        Entry::Frame(frame, then) => Some((rig.step(Frame { stream_id: 0, ..frame }).unwrap(), then?)),
        _ => None,
    });
    let (now, then) = answers.collect::<Vec<_>>().pop().unwrap();
    assert!(now.moves() && speed(&then) > 0.1);
    assert!(
        now.values.iter().zip(&then.values).all(|(a, b)| (a - b).abs() < 0.01 * speed(&then)),
        "{now:?} {then:?}"
    );
}

#[test]
fn a_calibration_serves_no_other_model() {
    let (server, mut player) = Server::calibrated("");
    let mut stored = StoredCalibration::read(&server.path("state/calibrations/1.json")).unwrap();
    stored.calibration.model_checksum = "another".into();
    let handover = json!({"stored": stored, "masked": [], "primed_bins": 0});
    assert_eq!(server.refusal("POST", "/v1/calibrations/import", handover), "409 other_model");
    assert_eq!(player.step().calibration_id, 1);
}
