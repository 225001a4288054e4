//! The state of a training under way, kept so that an interruption costs little.

use std::{
    fs, io,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use prost::Message;
use sha2::{Digest, Sha256};

use super::TrainError;
use crate::{model::write_atomically, recording::Recording};

pub struct Checkpoint {
    path: PathBuf,
    /// Of everything that decides the result, so that only the same training resumes.
    job: Vec<u8>,
    every: Duration,
    written: Mutex<Instant>,
}

/// The file is this, then the SHA-256 of the job and of this.
#[derive(Message)]
pub struct Saved {
    #[prost(uint64, tag = 1)]
    pub done: u64,
    #[prost(float, repeated, tag = 2)]
    pub weights: Vec<f32>,
    #[prost(float, repeated, tag = 3)]
    pub average: Vec<f32>,
    #[prost(bytes, tag = 4)]
    pub optimiser: Vec<u8>,
}

impl Checkpoint {
    /// `settings` spells out all that decides the result besides the recordings.
    pub fn new(path: PathBuf, every: Duration, settings: &str, recordings: &[Recording]) -> Self {
        let mut job = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION")).chain_update(settings);
        for recording in recordings {
            job.update(&recording.counts);
            job.update(bytemuck::cast_slice(&recording.behavior));
            job.update(format!("{:?}", (recording.bin_us, &recording.run_starts, &recording.trials)));
        }
        Self { path, job: job.finalize().to_vec(), every, written: Instant::now().into() }
    }

    pub(super) fn is_due(&self) -> bool {
        let mut written = self.written.lock().expect("nothing panics with the lock");
        let due = written.elapsed() >= self.every;
        if due {
            *written = Instant::now();
        }
        due
    }

    fn seal(&self, state: &[u8]) -> [u8; 32] {
        Sha256::new_with_prefix(&self.job).chain_update(state).finalize().into()
    }

    fn error(&self, cause: impl ToString) -> TrainError {
        TrainError::Checkpoint(format!("{}: {}", self.path.display(), cause.to_string()))
    }

    pub(super) fn read(&self) -> Result<Option<Saved>, TrainError> {
        let bytes = match fs::read(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| self.error(cause))?,
        };
        let state = bytes.split_last_chunk().filter(|(state, seal)| self.seal(state) == **seal);
        let saved = state.and_then(|(state, _)| Saved::decode(state).ok());
        saved.map(Some).ok_or_else(|| {
            self.error("it is damaged, or of another training; repeat that command, or delete it")
        })
    }

    pub(super) fn write(&self, saved: &Saved) -> Result<(), TrainError> {
        let mut bytes = saved.encode_to_vec();
        bytes.extend(self.seal(&bytes));
        write_atomically(&self.path, &bytes).map_err(|cause| self.error(cause))
    }

    /// Once the model is safely written.
    pub fn remove(self) {
        // A short training never wrote one.
        let _ = fs::remove_file(self.path);
    }
}
