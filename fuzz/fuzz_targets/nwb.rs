#![no_main]

use spikeline_fuzz::{fixtures, opens, seed, tolerate_library_panics};

libfuzzer_sys::fuzz_target!(
    init: {
        fixtures("nwb").for_each(|(name, bytes)| seed("nwb", &name, bytes));
        tolerate_library_panics();
    },
    |bytes: &[u8]| {
        opens(bytes);
    }
);
