//! A damaged file gives an error, never a crash or a huge allocation.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    fs,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

const LIMIT: usize = 4 << 20;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Watched;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

/// Whether the bytes open. Either way the memory stays bounded, and what opens is consistent.
fn opens(bytes: &[u8], case: &str) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    LARGEST.set(0);
    let outcome = recording::open(file.path(), &options(|o| o.max_array_bytes = Some(LIMIT)));
    // One record of the daemon's own format may be 64 MiB.
    let limit = if bytes.starts_with(recording::journal::MAGIC) { 64 << 20 } else { LIMIT };
    assert!(LARGEST.get() <= 4 * limit, "{case} allocated {} bytes at once", LARGEST.get());
    let Ok(recording) = outcome else { return false };
    let bins = recording.bins();
    assert_eq!(recording.behavior.len(), bins * recording.outputs, "{case}");
    assert!([0, bins].contains(&recording.scored.len()), "{case}");
    assert_eq!(recording.runs().map(|run| run.len()).sum::<usize>(), bins, "{case}");
    assert!(spans(&recording).iter().all(|span| span.is_sorted() && span[2] <= bins), "{case}");
    true
}

const FILES: [&str; 6] =
    ["dandi_000688.nwb", "binned.nwb", "falcon_h1.nwb", "region_index.nwb", "counts.npz", "spike_times.npz"];

#[test]
fn a_truncated_file_is_refused() {
    for name in FILES {
        let bytes = fs::read(fixture(name)).unwrap();
        assert!(opens(&bytes, name));
        for length in (0..bytes.len()).step_by(bytes.len() / 23).chain([bytes.len() - 1]) {
            let case = format!("{name} cut to {length}");
            assert!(!opens(&bytes[..length], &case), "{case} opened");
        }
    }
}

/// Set `MUTATIONS` for a longer search.
#[test]
fn mutated_files_open_or_are_refused() {
    let mutations = std::env::var("MUTATIONS").map_or(150, |count| count.parse().unwrap());
    let journal = tempfile::NamedTempFile::new().unwrap();
    export::record(journal.path(), 0, 100);
    for path in FILES.map(fixture).into_iter().chain([journal.path().into()]) {
        let (clean, name) = (fs::read(&path).unwrap(), path.display());
        // Most of an HDF5 file is padding.
        let used: Vec<_> =
            (0..clean.len() - 8).filter(|&at| clean[at.saturating_sub(4)..at + 4] != [0; 8]).collect();
        let refused = (0..mutations).filter(|&seed| {
            let (mut bytes, mut random) = (clean.clone(), StdRng::seed_from_u64(seed));
            for _ in 0..random.random_range(1..12) {
                let at = used[random.random_range(0..used.len())];
                match random.random_range(0..4) {
                    0 => bytes[at] ^= 1 << random.random_range(0..8),
                    1 => bytes[at..at + 4].fill(0xff),
                    2 => bytes.copy_within(at..at + 8, used[random.random_range(0..used.len())]),
                    _ => bytes[at] = random.random(),
                }
            }
            !opens(&bytes, &format!("{name} with seed {seed}"))
        });
        assert!(refused.count() > 0, "no mutation of {name} reached the reader");
    }
}

#[test]
fn what_passes_a_limit_is_refused_before_it_is_allocated() {
    assert_refused("oversized.nwb", |_| {}, &["units/spike_times", "more data than the file holds"]);
    assert_refused("endless.nwb", |_| {}, &["1000000000 s", "limit of 1024 MiB"]);
    assert_refused("bad_index.nwb", |_| {}, &["spike_times_index does not fit"]);
    assert!(LARGEST.get() < LIMIT);
}

#[test]
fn a_link_to_another_file_is_not_followed() {
    assert_refused("linked.nwb", |_| {}, &["no units/spike_times"]);
}

#[test]
fn what_is_no_recording_is_named_as_such() {
    assert_refused("../main.rs", |_| {}, &["not an NWB"]);
    assert_refused("absent.nwb", |_| {}, &["No such file"]);
    assert_refused(".", |_| {}, &["not a file"]);
}
