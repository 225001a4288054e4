//! Frame in, prediction out. No I/O, no clock.
