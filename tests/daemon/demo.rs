use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::{eventually, printed, spikeline};

#[test]
fn control_degrades_overnight_and_recovers() {
    let home = tempfile::tempdir().unwrap();
    let mut demo = spikeline(&["demo", "--fast", "--json"]);
    let places = ["HOME", "XDG_STATE_HOME", "STATE_DIRECTORY", "TMPDIR"].map(|name| (name, home.path()));
    let output = printed(demo.envs(places).output().unwrap());
    let events: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let at = |event: &str, act: &str| {
        events.iter().rposition(|it| it["event"] == event && it["act"] == act).expect(act)
    };
    let [first_day, next_day, recovered] = ["first_day", "next_day", "recovered"]
        .map(|act| events[at("ended", act)]["score"]["targets_a_minute"].as_f64().unwrap());
    assert!(first_day > 8.0 && next_day < first_day / 3.0 && recovered >= first_day / 2.0, "{output}");

    let advised: Vec<_> = (0..events.len()).filter(|&line| events[line]["event"] == "advice").collect();
    let stale = at("began", "next_day")..at("ended", "next_day");
    assert!(matches!(&advised[..], [line] if stale.contains(line)), "{output}");
    assert!(events[stale.end]["latency"]["p50_us"].as_f64().unwrap() > 0.0);

    // It keeps off a real daemon's ports and state, and leaves nothing behind.
    for endpoint in ["inputs", "predictions", "http"] {
        let (host, port) = events[0][endpoint].as_str().unwrap().rsplit_once(':').unwrap();
        assert!(host.ends_with("127.0.0.1") && !["5570", "5571", "5572"].contains(&port));
    }
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn ctrl_c_stops_it_cleanly() {
    let home = tempfile::tempdir().unwrap();
    let mut demo = spikeline(&["demo"]).env("TMPDIR", home.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().contains("http://127.0.0.1:"));
    assert_eq!(fs::read_dir(&home).unwrap().count(), 1);
    kill_process(Pid::from_child(&demo), Signal::INT).unwrap();
    assert!(eventually(|| demo.try_wait().unwrap()).success());
    assert!(lines.all(|line| !line.unwrap().contains("Day 2")));
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn the_comparison_steers_with_each_decoder() {
    let output = printed(spikeline(&["demo", "--compare", "2", "--json"]).output().unwrap());
    let result: Value = serde_json::from_str(&output).unwrap();
    let [decoder, wiener, hand] = ["decoder", "wiener", "hand"].map(|name| {
        let rate = |subject: usize| result["subjects"][subject][name]["targets_a_minute"].as_f64().unwrap();
        assert!((result["mean"][name].as_f64().unwrap() - (rate(0) + rate(1)) / 2.0).abs() < 1e-3);
        rate(0) + rate(1)
    });
    assert!(decoder > hand / 3.0 && wiener > 0.0 && wiener < hand, "{output}");
}
