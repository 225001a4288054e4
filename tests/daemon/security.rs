//! Who gets in.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::json;
use spikeline::{
    client::{Control, Rig},
    daemon::{ClientKeys, Config},
    wire::{Frame, input::Kind},
};

use crate::harness::*;

fn keygen(directory: &Path) -> ClientKeys {
    printed(spikeline(&["keygen", text(directory)]).output().unwrap());
    ClientKeys::read(&directory.join("client.toml")).unwrap()
}

fn assert_private(path: &Path) -> usize {
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    fs::read_dir(path).map_or(1, |entries| entries.map(|entry| assert_private(&entry.unwrap().path())).sum())
}

#[test]
fn a_web_page_can_neither_read_nor_change_anything() {
    let server = Server::start("security.allowed_hosts = ['rig-1']");
    let (pause, json) = ("POST /v1/pause HTTP/1.1\nHost: localhost:5572", "Content-Type: application/json");
    for (request, answer) in [
        ("GET /v1/status HTTP/1.1\nHost: pages.example:5572".into(), "forbidden_host"),
        ("GET /metrics HTTP/1.1\nHost: 127.0.0.1.pages.example".into(), "forbidden_host"),
        ("GET /v1/status HTTP/1.0".into(), "forbidden_host"),
        ("GET /v1/live HTTP/1.1\nHost: localhost\nOrigin: https://pages.example".into(), "forbidden_origin"),
        (format!("{pause}\n{json}\nOrigin: http://localhost:8000"), "forbidden_origin"),
        (format!("{pause}\n{json}\nOrigin: null"), "forbidden_origin"),
        (format!("{pause}\nContent-Type: text/plain"), "unsupported_content_type"),
        (pause.into(), "unsupported_content_type"),
        ("GET /v1/pause HTTP/1.1\nHost: [::1]:5572".into(), "wrong_method"),
        ("GET /v1/nothing HTTP/1.1\nHost: RIG-1:5572".into(), "unknown_route"),
    ] {
        let response = server.raw_http(&request);
        assert!(response.contains(answer) && !response.contains("access-control"), "{request}\n{response}");
    }
    assert!(!server.status().paused);
    server.raw_http(&format!("{pause}\n{json}; charset=utf-8\nOrigin: http://localhost:5572"));
    assert!(server.status().paused);
}

#[test]
fn off_loopback_needs_keys_or_a_private_network() {
    let defaults = Config::default();
    assert!(
        defaults.http.ip().is_loopback()
            && [defaults.inputs, defaults.predictions].iter().all(|at| at.contains("//127."))
    );
    let check = |config: &str| {
        let home = home(config);
        keygen(&home.path().join("keys"));
        spikeline(&["serve", "--check", "--config", text(&home.path().join("config.toml"))]).output().unwrap()
    };
    for exposed in [
        "http = '0.0.0.0:5572'",
        "inputs = 'tcp://*:5570'",
        "predictions = 'tcp://[::]:5571'",
        "subscribe = 'tcp://rig:1'",
    ] {
        assert_fails(check(exposed), "off loopback");
        printed(check(&format!("{exposed}\nsecurity.private_network = true")));
        printed(check(&format!("{exposed}\nsecurity.keys = 'keys/daemon.toml'")));
    }
    assert_fails(check("security.keys = 'keys/client.toml'"), "not the right key file");
}

#[test]
fn with_keys_only_their_holders_get_in() {
    let home = home("security.keys = 'keys/daemon.toml'");
    let (keys, directory) = (keygen(&home.path().join("keys")), home.path().join("keys"));
    assert_eq!(assert_private(&directory), 2);
    assert_fails(spikeline(&["keygen", text(&directory)]).output().unwrap(), "exists already");
    // A stranger who knows the daemon's public key, and has a pair of their own.
    let strange = home.path().join("strange");
    keygen(&strange);
    let read = |path: &Path| fs::read_to_string(path).unwrap().parse::<toml::Table>().unwrap();
    let mut stranger = read(&strange.join("client.toml"));
    stranger["server_public_key"] = read(&directory.join("client.toml"))["server_public_key"].clone();
    fs::write(strange.join("client.toml"), stranger.to_string()).unwrap();
    let stranger = ClientKeys::read(&strange.join("client.toml")).unwrap();

    let mut server = Server::start_in(home, |command| _ = command.env("RUST_LOG", "trace"));
    let address = server.endpoints.http.to_string();
    for token in [None, Some(String::new()), Some(stranger.token.clone())] {
        for path in ["/v1/status", "/metrics"] {
            assert_eq!(refusal(Control::new(&address, token.clone()).get(path)), "401 unauthorized");
        }
    }
    assert_eq!(server.get("/healthz")["healthy"], true);
    server.control = Control::new(&address, Some(keys.token.clone()));
    let connect = |keys| Rig::connect(&server.endpoints.inputs, &server.endpoints.predictions, keys).unwrap();
    let frame = |seq| Frame { seq, counts: vec![1; 4], ..Frame::default() };
    for intruder in [None, Some(&stranger)].map(connect) {
        intruder.send(Kind::Frame(frame(1))).unwrap();
        assert!(intruder.await_idle().is_err());
    }
    let rig = connect(Some(&keys));
    eventually(|| rig.await_idle().ok());
    assert_eq!(rig.step(frame(2)).unwrap().seq, 2);
    assert!(server.status().counters.frames == 1 && server.status().dropped_peers >= 4);

    let said = printed(server.command(&["status", "--json", "--keys", text(&directory.join("client.toml"))]));
    for secret in ["token", "secret_key"].map(|name| read(&directory.join("daemon.toml"))[name].clone()) {
        assert!(!(said.clone() + &server.log()).contains(secret.as_str().unwrap()));
    }
    fs::set_permissions(directory.join("daemon.toml"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_fails(serve(server.home.path(), None).output().unwrap(), "chmod 600");
}

#[test]
fn what_is_stored_is_for_its_owner_only() {
    let (server, _) = Server::calibrated("");
    server.recording();
    assert_eq!(assert_private(&server.path("state")), 3);
}

#[test]
fn a_body_past_its_limit_is_refused_unread() {
    let server = Server::start("calibration.max_upload_mb = 1");
    server.limit(rustix::process::Resource::As, Some((server.megabytes("VmSize") + 1024) << 20));
    for (path, kind, bytes) in [
        ("", "json", 1u64 << 40),
        ("", "json", 300_000),
        ("/import", "json", 1 << 30),
        ("/upload", "octet-stream", 2 << 20),
    ] {
        let head = format!("Host: localhost\nContent-Type: application/{kind}\nContent-Length: {bytes}");
        assert!(
            server.raw_http(&format!("POST /v1/calibrations{path} HTTP/1.1\n{head}")).contains("too_large")
        );
    }
    assert_eq!(server.get("/healthz"), json!({"healthy": true}));
}
