//! The protobuf types of `proto/wire.proto`.

include!(concat!(env!("OUT_DIR"), "/spikeline.v1.rs"));
