#![no_main]

use spikeline::{daemon::Config, decoder::Decoder};
use spikeline_fuzz::{file_of, seed};

const EVERY_TABLE: &str = r#"model = "reach.safetensors"
bin_ms = 20
directions = 8
history_minutes = 0.5
inputs = "tcp://127.0.0.1:5570"
predictions = "ipc:///run/predictions"
subscribe = "tcp://[::1]:5573"
http = "127.0.0.1:5572"
calibration = { peak_speed = 20.0, max_age_hours = 12.0, max_upload_mb = 64 }
output = { gain = 1.0, smoothing_ms = 40.0, headroom = 1.5, speed_limit = 30.0 }
recording = { enabled = true, directory = "recordings", min_free_mb = 256 }
security = { private_network = false, allowed_hosts = ["rig"] }
realtime = { spin_percent = 6.0, cpu = 1, fifo_priority = 50 }
open_ephys = { endpoint = "tcp://localhost:5556", sample_rate = 30000, electrodes = 4, sorted_units = 2 }
"#;

fn init() {
    Config::read(file_of(EVERY_TABLE.as_bytes()).path()).unwrap().check().unwrap();
    seed("config", "every-table", EVERY_TABLE);
}

libfuzzer_sys::fuzz_target!(init: init(), |bytes: &[u8]| {
    // Nothing here opens the files or the endpoints that a configuration names.
    if let Ok(config) = Config::read(file_of(bytes).path())
        && config.check().is_ok()
    {
        assert!(!config.max_calibration_age().is_zero());
        Decoder::new(config.decoder()).feed(0, &[1]);
        let Config { http, security, .. } = config;
        assert!(http.ip().is_loopback() || security.keys.is_some() || security.private_network);
    }
});
