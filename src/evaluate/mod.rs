//! The scoring protocol.
