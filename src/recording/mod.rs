//! Binned counts with their behaviour and trials, and the files that hold them.

mod binned;

pub use binned::{MAX_UNITS, Recording, Trial};
