//! The daemon's peers: the operator's side of HTTP, a rig's side of ZeroMQ, and what is built on both.

mod control;
pub mod demo;
pub mod replay;
mod rig;
pub mod soak;

pub use control::Control;
pub use rig::Rig;
