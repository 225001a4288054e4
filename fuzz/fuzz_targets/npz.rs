//! An input is a zip file, or members to put in one, whose mutations its checksums then do not stop.
#![no_main]

use std::io::Cursor;

use npyz::zip::{CompressionMethod, ZipArchive, ZipWriter, write::FileOptions};
use prost::Message;
use spikeline_fuzz::{fixtures, opens, seed, tolerate_library_panics};

#[derive(Message)]
struct Members(#[prost(btree_map = "string, bytes", tag = "1")] std::collections::BTreeMap<String, Vec<u8>>);

fn unpack(file: &[u8]) -> Vec<u8> {
    let mut zip = ZipArchive::new(Cursor::new(file)).unwrap();
    let count = zip.len();
    let member = |at| {
        let (mut member, mut bytes) = (zip.by_index(at).unwrap(), Vec::new());
        std::io::copy(&mut member, &mut bytes).unwrap();
        (member.name().to_owned(), bytes)
    };
    Members((0..count).map(member).collect()).encode_to_vec()
}

fn pack(members: &[u8]) -> Option<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in Members::decode(members).ok()?.0 {
        zip.start_file(name, FileOptions::default().compression_method(CompressionMethod::Stored)).ok()?;
        std::io::copy(&mut &bytes[..], &mut zip).ok()?;
    }
    Some(zip.finish().ok()?.into_inner())
}

libfuzzer_sys::fuzz_target!(
    init: {
        for (name, file) in fixtures("npz") {
            assert_eq!(opens(&pack(&unpack(&file)).unwrap()), opens(&file));
            seed("npz", &format!("{name}.members"), unpack(&file));
            seed("npz", &name, file);
        }
        tolerate_library_panics();
    },
    |bytes: &[u8]| {
        opens(pack(bytes).as_deref().unwrap_or(bytes));
    }
);
