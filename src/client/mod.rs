//! The daemon's peers.
