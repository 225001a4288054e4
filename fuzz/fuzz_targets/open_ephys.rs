//! An input is the plugin's message headers, one a line.
#![no_main]

use serde_json::json;
use spikeline::daemon::open_ephys::Binner;
use spikeline_fuzz::{BIN_US, seed};

/// The number of frames.
fn play(headers: &[u8], sorted_units: usize) -> usize {
    let source = json!({"sample_rate": 30000, "electrodes": 2, "sorted_units": sorted_units});
    let (mut binner, mut frames) = (Binner::new(serde_json::from_value(source).unwrap(), BIN_US), 0);
    for header in headers.split(|&byte| byte == b'\n') {
        binner.hear(header);
        let burst: Vec<_> = std::iter::from_fn(|| binner.finished()).take(100).collect();
        assert!(burst.len() < 100, "a jump of the clock became two seconds of frames");
        assert!(burst.windows(2).all(|pair| pair[1].seq == pair[0].seq + 1));
        assert!(burst.iter().all(|frame| frame.counts.len() == 2 * sorted_units.max(1)));
        frames += burst.len();
    }
    frames
}

libfuzzer_sys::fuzz_target!(
    init: {
        let block = |block: u64| {
            let spike = json!({"electrode": "Electrode 1", "sample_num": 900 * block + 70, "sorted_id": 1});
            let content = json!({"sample_num": 900 * block, "num_samples": 900, "sample_rate": 30000.0});
            let spike = json!({"message_num": 2 * block, "spike": spike});
            format!("{spike}\n{}\n", json!({"message_num": 2 * block + 1, "content": content}))
        };
        let headers: String = (0..4).map(block).collect();
        assert!(play(headers.as_bytes(), 0) > 0);
        seed("open_ephys", "blocks", headers);
    },
    |bytes: &[u8]| for sorted_units in [0, 2] {
        play(bytes, sorted_units);
    }
);
