//! The real binary over real sockets on loopback, and the decoder inside it.

mod calibrating;
mod commands;
mod decoder;
mod demo;
mod faults;
mod frames;
mod harness;
mod models;
mod output;
mod peers;
mod security;
mod sources;
mod storage;
