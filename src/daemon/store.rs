//! The state directory: what a restart must find as it was left.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{files, lock};
use crate::{calibration::Calibration, decoder::Output, recording::history::Layout};

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// Counts the sessions begun in this directory.
    pub session: u64,
    pub subject: String,
    pub active: Option<Activation>,
    /// The calibration that was active before.
    pub previous_id: Option<u64>,
    pub mask: Option<Mask>,
    pub output: Output,
    /// The configuration's output settings at the time. Editing those overrules the operator's.
    pub configured_output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activation {
    pub id: u64,
    pub time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mask {
    pub layout: Layout,
    pub units: Vec<usize>,
}

impl State {
    pub fn masked(&self, layout: &Layout) -> Vec<usize> {
        self.mask.iter().filter(|mask| mask.layout == *layout).flat_map(|mask| mask.units.clone()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredCalibration {
    pub id: u64,
    pub created: Timestamp,
    pub subject: String,
    pub layout: String,
    pub calibration: Calibration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CalibrationSummary {
    pub id: u64,
    pub active: bool,
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
    pub subject: String,
    pub layout: String,
    pub units: usize,
    pub outputs: usize,
    pub bin_us: u32,
    pub model_checksum: String,
    pub peak_speed: f32,
    pub trials: usize,
    /// Cross-validated.
    pub r2: f32,
}

impl StoredCalibration {
    pub fn read(path: &Path) -> Result<Self> {
        unseal(path, "calibration")
    }

    pub fn layout(&self) -> Layout {
        Layout { name: self.layout.clone(), units: self.calibration.units }
    }

    pub fn summary(&self, active: bool) -> CalibrationSummary {
        let Self { id, created, subject, layout, calibration } = self;
        CalibrationSummary {
            id: *id,
            active,
            created: *created,
            subject: subject.clone(),
            layout: layout.clone(),
            units: calibration.units,
            outputs: calibration.outputs,
            bin_us: calibration.bin_us,
            model_checksum: calibration.model_checksum.clone(),
            peak_speed: calibration.peak_speed,
            trials: calibration.report.trials_used.len(),
            r2: calibration.report.cross_validated_r2,
        }
    }
}

/// Every stored JSON file: a kind, a version, and a checksum of the content's exact text.
#[derive(Serialize, Deserialize)]
struct Sealed {
    spikeline: String,
    version: u32,
    sha256: String,
    content: Box<RawValue>,
}

fn digest(content: &RawValue) -> String {
    Sha256::digest(content.get()).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn seal(path: &Path, kind: &str, content: &impl Serialize) -> io::Result<()> {
    let content = serde_json::value::to_raw_value(content)?;
    let sealed = Sealed { spikeline: kind.into(), version: VERSION, sha256: digest(&content), content };
    files::replace(path, &serde_json::to_vec(&sealed)?)
}

fn unseal<T: DeserializeOwned>(path: &Path, kind: &str) -> Result<T> {
    let read = || {
        ensure!(fs::metadata(path)?.len() <= MAX_FILE_BYTES, "too large for a {kind} file");
        let sealed: Sealed = serde_json::from_slice(&fs::read(path)?).context("the file is damaged")?;
        ensure!(sealed.spikeline == kind, "not a {kind} file");
        ensure!(sealed.version == VERSION, "format version {}; this release reads {VERSION}", sealed.version);
        ensure!(sealed.sha256 == digest(&sealed.content), "the file is damaged: its checksum is wrong");
        Ok(serde_json::from_str(sealed.content.get())?)
    };
    read().with_context(|| path.display().to_string())
}

pub struct Store {
    directory: PathBuf,
    /// Every stored calibration's id, with its summary once that has been read.
    index: Mutex<BTreeMap<u64, Option<CalibrationSummary>>>,
    _lock: File,
}

impl Store {
    pub fn open(directory: &Path) -> Result<Self> {
        let open = || {
            files::create_directory(&directory.join("calibrations"))?;
            let lock = File::open(directory)?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => bail!("another daemon is using it"),
                locked => locked?,
            }
            // Only a crash leaves temporary files behind.
            let folders = ["", "calibrations", "uploads"].map(|folder| fs::read_dir(directory.join(folder)));
            for entry in folders.into_iter().flatten().flatten().flatten() {
                if entry.file_name().to_string_lossy().starts_with(files::TEMPORARY) {
                    let _ = fs::remove_file(entry.path());
                }
            }
            let names =
                fs::read_dir(directory.join("calibrations"))?.flatten().map(|entry| entry.file_name());
            let ids = names.filter_map(|name| name.to_str()?.strip_suffix(".json")?.parse::<u32>().ok());
            let index = Mutex::new(ids.map(|id| (id.into(), None)).collect());
            Ok(Self { directory: directory.into(), index, _lock: lock })
        };
        open().with_context(|| format!("state directory {}", directory.display()))
    }

    pub fn read_state(&self) -> Result<State> {
        let path = self.directory.join("state.json");
        if !path.try_exists()? {
            return Ok(State::default());
        }
        unseal(&path, "state").context("cannot restore the state; move this file away to start without it")
    }

    pub fn write_state(&self, state: &State) -> io::Result<()> {
        seal(&self.directory.join("state.json"), "state", state)
    }

    pub fn is_paused(&self) -> bool {
        self.directory.join("paused").exists()
    }

    /// A pause is an empty file, which even a full disk has room for.
    pub fn set_paused(&self, paused: bool) -> io::Result<()> {
        let path = self.directory.join("paused");
        match (self.is_paused(), paused) {
            (false, true) => files::create(&path).map(drop),
            (true, false) => fs::remove_file(&path).and_then(|()| files::sync_entry(&path)),
            _ => Ok(()),
        }
    }

    pub fn upload_file(&self) -> io::Result<tempfile::NamedTempFile> {
        files::create_directory(&self.directory.join("uploads"))?;
        tempfile::NamedTempFile::with_prefix_in(files::TEMPORARY, self.directory.join("uploads"))
    }

    fn path_of(&self, id: u64) -> PathBuf {
        self.directory.join(format!("calibrations/{id}.json"))
    }

    pub fn has(&self, id: u64) -> bool {
        lock(&self.index).contains_key(&id)
    }

    /// Newest first.
    pub fn ids(&self) -> Vec<u64> {
        lock(&self.index).keys().rev().copied().collect()
    }

    pub fn next_id(&self) -> u64 {
        lock(&self.index).last_key_value().map_or(1, |(id, _)| id + 1)
    }

    pub fn read(&self, id: u64) -> Result<StoredCalibration> {
        // The name decides, so that a file copied in from elsewhere cannot pose as another.
        let stored = StoredCalibration { id, ..StoredCalibration::read(&self.path_of(id))? };
        lock(&self.index).insert(id, Some(stored.summary(false)));
        Ok(stored)
    }

    pub fn write(&self, stored: &StoredCalibration) -> io::Result<()> {
        seal(&self.path_of(stored.id), "calibration", stored)?;
        lock(&self.index).insert(stored.id, Some(stored.summary(false)));
        Ok(())
    }

    pub fn summary(&self, id: u64, active: bool) -> Option<CalibrationSummary> {
        let known = lock(&self.index).get(&id)?.clone();
        let summary = known.or_else(|| Some(self.read(id).ok()?.summary(false)))?;
        Some(CalibrationSummary { active, ..summary })
    }
}
