//! Binned counts with their behaviour and trials, and the files that hold them.

mod binned;
pub mod export;
mod files;
pub mod history;
pub mod journal;

mod write_npz;

pub use binned::{MAX_UNITS, Recording, Trial};
pub use files::{
    AngleUnit, Contents, MAX_ARRAY_BYTES, ReadError, ReadOptions, open, open_with_contents, survey,
};
pub use write_npz::write_npz;
