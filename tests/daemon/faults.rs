//! Failures of the disk, the log, HTTP clients and the decoding thread itself.

use std::{
    fs,
    io::{Read, Write},
    os::unix::net::UnixDatagram,
};

use rustix::process::{Resource, Signal};
use serde_json::json;
use spikeline::wire::input::Kind;

use crate::harness::*;

#[test]
fn a_full_disk_stops_the_recording_and_nothing_else() {
    let (server, mut player) = Server::calibrated("");
    let first = server.recording();
    server.limit(Resource::Fsize, Some(0));
    assert!(player.play(100).iter().all(|answer| answer.moves()));
    eventually(|| server.status().warnings.into_iter().find(|warning| warning.starts_with("NOT RECORDING")));
    assert_eq!(server.metric("spikeline_recording"), 0.0);
    assert_eq!(server.refusal("POST", "/v1/calibrations", json!({})), "507 not_stored");
    assert_eq!(player.step().calibration_id, 1);
    assert_eq!(server.refusal("PATCH", "/v1/output", json!({"gain": 0})), "507 not_stored");
    assert_eq!(speed(&player.step()), 0.0, "a safety change must apply all the same");
    assert!(server.control.set_paused(true).unwrap().paused);

    server.limit(Resource::Fsize, None);
    assert_ne!(server.recording(), first);
    assert!(first.exists() && server.status().recording.lost_messages > 0);
}

#[test]
fn a_low_or_unwritable_disk_is_announced_and_delays_no_frame() {
    for (config, cause) in
        [("min_free_mb = 4000000000", "disk is low"), ("directory = 'config.toml/here'", "Not a directory")]
    {
        let (server, mut player) = Server::calibrated(&format!("[recording]\n{config}"));
        assert!(player.step().moves());
        assert!(eventually(|| server.status().recording.error).contains(cause));
        eventually(|| server.log().find("ERROR NOT RECORDING"));
    }
}

#[test]
fn a_blocked_log_blocks_nothing() {
    let (_unread, mut log) = std::io::pipe().unwrap();

    rustix::fs::fcntl_setfl(&log, rustix::fs::OFlags::NONBLOCK).unwrap();
    while log.write(&[b'\n'; 64]).is_ok() {}
    rustix::fs::fcntl_setfl(&log, rustix::fs::OFlags::empty()).unwrap();
    let mut server = Server::start_in(home(""), |command| _ = command.stderr(log));
    let mut player = server.player();
    player.play_trials(8);
    server.calibrate(json!({}));
    // More lines than the logger holds.
    for _ in 0..1100 {
        server.control.set_paused(false).unwrap();
    }
    connect(&server.endpoints.inputs).write_all(&[1; 100]).unwrap();
    assert!(player.play(50).iter().all(|answer| answer.moves()));
    server.signal(Signal::TERM);
    assert!(server.await_exit().success());
}

#[test]
fn slow_http_clients_hold_up_nobody_and_too_many_are_refused() {
    let (server, mut player) = Server::calibrated("");
    let dawdler = |opening: &str| {
        let mut stream = connect(&server.endpoints.http.to_string());
        stream.write_all(opening.as_bytes()).unwrap();
        stream
    };
    let head = "POST /v1/calibrations HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n";
    let mut slow_body = dawdler(&format!("{head}Content-Length: 20\r\n\r\n{{"));
    let _slow_heads: Vec<_> = (0..20).map(|_| dawdler(head)).collect();
    assert!(player.step().moves() && server.calibrate(json!({}))["active"] == true);

    let _crowd: Vec<_> = (0..110).map(|_| dawdler(head)).collect();
    assert!(server.raw_http("GET /healthz HTTP/1.1\nHost: localhost").contains("too_many_connections"));
    assert!(player.step().moves());
    let mut answer = [0; 12];
    slow_body.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 408");
    eventually(|| server.raw_http("GET /healthz HTTP/1.1\nHost: localhost").find("200 OK"));
}

#[test]
fn a_dead_or_hung_decoding_thread_ends_the_process() {
    for (drill, cause) in [("panic", "died"), ("hang", "hangs")] {
        let mut server = Server::start_in(home(""), |command| _ = command.args(["--drill", drill]));
        let mut player = server.player();
        assert_eq!(server.get("/healthz"), json!({"healthy": true}));
        let frame = player.frame();
        player.rig.send(Kind::Frame(frame)).unwrap();
        player.rig.sleep_until(std::time::Instant::now() + std::time::Duration::from_millis(200));
        assert_eq!(
            eventually(|| server.control.get::<serde_json::Value>("/healthz").err().map(Err).map(refusal)),
            "503 decoder_down"
        );
        assert_eq!(server.await_exit().code(), Some(1));
        assert!(server.log().contains(&format!("the decoding thread {cause}")));
    }
}

#[test]
fn systemd_hears_of_readiness_life_and_a_clean_stop() {
    for signal in [Signal::TERM, Signal::INT] {
        let home = home("");
        let path = home.path().join("notify");
        let systemd = UnixDatagram::bind(&path).unwrap();
        systemd.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut server = Server::start_in(home, |command| _ = command.env("NOTIFY_SOCKET", path));
        let mut notes = std::iter::repeat_with(|| {
            let mut note = [0; 64];
            let length = systemd.recv(&mut note).unwrap();
            String::from_utf8_lossy(&note[..length]).trim().to_owned()
        });
        assert_eq!(notes.by_ref().take(2).collect::<Vec<_>>(), ["READY=1", "WATCHDOG=1"]);
        let recording = server.recording();
        server.signal(signal);
        assert!(notes.any(|note| note == "STOPPING=1") && server.await_exit().success());
        assert!(fs::read(recording).unwrap().ends_with(mcap::MAGIC), "the recording was not finished");
    }
}

#[test]
fn a_refused_realtime_option_is_reported() {
    let server = Server::start("realtime = { cpu = 1023, busy_poll = true }");
    assert!(server.status().warnings[0].starts_with("realtime.cpu was refused"));
    assert_eq!(server.player().step().seq, 1);
}

#[test]
fn a_short_soak_passes() {
    let output = spikeline(&["soak", "--hours", "0.15", "--units", "32", "--json"]).output().unwrap();
    let outcome: serde_json::Value = serde_json::from_str(&printed(output)).unwrap();
    assert!(outcome["sent"].as_u64() >= Some(27_000) && outcome["calibrations"] == 2, "{outcome}");
    for status in ["ok", "degraded", "rejected", "uncalibrated"] {
        assert!(outcome["statuses"][status].is_u64(), "{outcome}");
    }
}
