//! A simulated cortex and subject.
