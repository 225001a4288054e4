//! The protobuf types of `proto/wire.proto`.

include!(concat!(env!("OUT_DIR"), "/spikeline.v1.rs"));

impl Prediction {
    /// Whether a client may act on the values.
    pub fn moves(&self) -> bool {
        matches!(self.status(), Status::Ok | Status::Degraded)
    }
}
