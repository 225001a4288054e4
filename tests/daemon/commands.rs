//! Configuration files, starts that must fail, and the command line's habits.

use std::{fs, path::Path};

use spikeline::daemon::Config;

use crate::harness::*;

fn check(config: &str) -> std::process::Output {
    serve(home(config).path(), None).arg("--check").output().unwrap()
}

#[test]
fn a_config_reads_the_same_however_windows_saves_it() {
    let clean = "# bins of 30000 µs\nbin_ms = 30\nmodel = 'modèle.safetensors'\n[output]\ngain = 0.5\n";
    let (home, windows) = (home(clean), format!("\u{feff}{}", clean.replace('\n', "\r\n")));
    let path = home.path().join("config.toml");
    let expected = Config::read(&path).unwrap();
    assert_eq!((expected.bin_ms, &expected.model), (30.0, &Some(home.path().join("modèle.safetensors"))));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for bytes in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(Config::read(&path).unwrap(), expected);
    }
    fs::write(&path, clean.chars().map(|letter| letter as u8).collect::<Vec<_>>()).unwrap();
    assert!(Config::read(&path).unwrap_err().to_string().contains("save the file as UTF-8"));
}

#[test]
fn a_wrong_config_is_named() {
    for (config, cause) in [
        ("bin_sm = 20", "unknown field `bin_sm`"),
        ("[output]\nspeed_limt = 20", "unknown field `speed_limt`"),
        ("history_minutes = 1e9", "history_minutes is 1000000000"),
        ("bin_ms = nan", "bin_ms is NaN"),
        ("bin_ms = 200", "200"),
        ("output.gain = -1", "output.gain is -1"),
        ("subscribe = '127.0.0.1:5'", "is not an endpoint"),
        ("model = 'config.toml'", "config.toml"),
        ("open_ephys = { sample_rate = 30, electrodes = 4 }", "sample_rate is in hertz"),
    ] {
        assert_fails(check(config), cause);
    }
}

#[test]
fn the_example_configs_are_valid_and_one_spells_out_the_defaults() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("configs");
    assert_eq!(Config::read(&examples.join("default.toml")).unwrap(), Config::default());
    for example in fs::read_dir(examples).unwrap() {
        Config::read(&example.unwrap().path()).unwrap().check().unwrap();
    }
}

#[test]
fn flags_override_the_file_and_check_starts_nothing() {
    let home = home("bin_ms = 30\ndirections = 4");
    printed(serve(home.path(), None).arg("--check").output().unwrap());
    assert!(!home.path().join("state").exists());
    let status = Server::start_in(home, |command| _ = command.args(["--bin-ms", "10"])).status();
    assert_eq!((status.bin_us, status.directions), (10_000, 4));
}

#[test]
fn a_busy_port_stops_the_start() {
    let server = Server::start("");
    assert_fails(serve(home("").path(), Some(&server.endpoints)).output().unwrap(), "http: cannot listen on");
    let mut endpoints = server.endpoints.clone();
    endpoints.http.set_port(0);
    let cause = format!("inputs: cannot listen on {}", endpoints.inputs);
    assert_fails(serve(home("").path(), Some(&endpoints)).output().unwrap(), &cause);
}

#[test]
fn the_operators_commands_print_for_people_and_for_programs() {
    let (mut server, _) = Server::calibrated("");
    assert!(
        printed(server.command(&["calibrate", "--last-trials", "12"])).contains("on 12 trials of 96 units")
    );
    assert!(printed(server.command(&["status"])).contains("calibration  2 (live)"));
    let status: serde_json::Value =
        serde_json::from_str(&printed(server.command(&["status", "--json"]))).unwrap();
    assert_eq!(status["calibration_id"], 2);
    assert_fails(server.command(&["calibrate", "--last-trials", "1"]), "too few usable trials");
    assert_eq!(server.command(&["calibrate", "--list", "--preview"]).status.code(), Some(2));
    server.kill();
    assert_fails(server.command(&["status"]), "no answer from a daemon");
    assert!(printed(spikeline(&["completions", "bash"]).output().unwrap()).contains("--last-trials"));
}

#[test]
fn every_route_in_the_openapi_description_is_served() {
    let server = Server::start("");
    let description = server.get("/openapi.json");
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.len() >= 15);
    for (path, methods) in paths {
        let kind = if path.ends_with("upload") { "octet-stream" } else { "json" };
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let line = format!("{method} {} HTTP/1.1", path.replace("{id}", "1"));
            let response =
                server.raw_http(&format!("{line}\nHost: localhost\nContent-Type: application/{kind}"));
            assert!(!response.contains("unknown_route") && !response.contains("wrong_method"), "{line}");
        }
    }
    for reference in description.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(description["components"]["schemas"][name].is_object(), "{name} is not described");
    }
}
