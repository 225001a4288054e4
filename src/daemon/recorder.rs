//! The thread that writes the recording.

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    events::{Change, Event, Inbox, POLL_INTERVAL},
    files, lock,
};
use crate::recording::journal::{Header, Topic, Writer};

const SYNC_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RecordingStatus {
    pub enabled: bool,
    /// The file being written.
    pub path: Option<String>,
    /// Why recording has stopped.
    pub error: Option<String>,
    pub bytes: u64,
    pub free_bytes: Option<u64>,
    /// Messages that are in no recording, because it had stopped or could not keep up.
    pub lost_messages: u64,
}

pub struct Recorder {
    directory: PathBuf,
    min_free_bytes: u64,
    header: Header,
    inbox: Inbox,
    open: Option<(Writer, File)>,
    /// The calibration, output and pause in force, with which every file begins.
    setup: [Option<Vec<u8>>; 3],
    unwritten: u64,
    attend_at: Instant,
    pub status: Arc<Mutex<RecordingStatus>>,
}

impl Recorder {
    pub fn new(directory: PathBuf, min_free_mb: u32, header: Header, inbox: Inbox) -> Self {
        let status = Arc::new(Mutex::new(RecordingStatus { enabled: true, ..RecordingStatus::default() }));
        let (min_free_bytes, setup) = (u64::from(min_free_mb) << 20, Default::default());
        let attend_at = Instant::now();
        Self { directory, min_free_bytes, header, inbox, open: None, setup, unwritten: 0, attend_at, status }
    }

    /// Runs until the sender of `stop` is dropped.
    pub fn run(mut self, stop: &Receiver<()>) {
        let (inbox, mut stopping) = (self.inbox.clone(), false);
        loop {
            if Instant::now() >= self.attend_at {
                self.attempt(Self::attend);
            }
            for (time, event) in inbox.drain() {
                self.attempt(|recorder| recorder.take(time, event));
            }
            self.attempt(|recorder| {
                Ok(recorder.open.iter_mut().try_for_each(|(writer, _)| writer.flush())?)
            });
            lock(&self.status).lost_messages = self.unwritten + inbox.overflow();
            if stopping {
                return self.attempt(Self::close);
            }
            stopping = stop.recv_timeout(POLL_INTERVAL) != Err(RecvTimeoutError::Timeout);
        }
    }

    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        let Err(cause) = step(self) else { return };
        // Dropping the writer ends the file as well as the disk allows.
        (self.open, self.attend_at) = (None, Instant::now() + RETRY_INTERVAL);
        let error = format!("{}: {cause}", self.directory.display());
        tracing::error!("NOT RECORDING: {error}");
        let mut status = lock(&self.status);
        (status.path, status.error) = (None, Some(error));
    }

    /// Watches the free space, and syncs the open file or opens one.
    fn attend(&mut self) -> Result<()> {
        self.attend_at = Instant::now() + SYNC_INTERVAL;
        files::create_directory(&self.directory)?;
        let disk = rustix::fs::statvfs(&self.directory)?;
        let free = disk.f_bavail * disk.f_frsize;
        lock(&self.status).free_bytes = Some(free);
        ensure!(free >= self.min_free_bytes, "the disk is low, with {} MB free", free >> 20);
        let Some((_, file)) = &self.open else { return self.begin() };
        let metadata = file.metadata()?;
        ensure!(std::os::unix::fs::MetadataExt::nlink(&metadata) > 0, "the open recording was deleted");
        if std::mem::replace(&mut lock(&self.status).bytes, metadata.len()) != metadata.len() {
            file.sync_data()?;
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        self.header.started = Timestamp::now();
        let mut name = self.header.started.strftime("%Y%m%dT%H%M%S%.3fZ").to_string();
        if !self.header.subject.is_empty() {
            let safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '-' };
            name.extend(['-'].into_iter().chain(self.header.subject.chars().map(safe)));
        }
        let path = self.directory.join(name + ".mcap");
        let file = files::create(&path)?;
        let mut writer = Writer::new(file.try_clone()?, &self.header)?;
        for change in self.setup.iter().flatten() {
            writer.write(Topic::Changes, unix_ns(SystemTime::now()), change)?;
        }
        writer.flush()?;
        self.open = Some((writer, file));
        tracing::info!("recording to {}", path.display());
        let mut status = lock(&self.status);
        (status.path, status.error, status.bytes) = (Some(path.display().to_string()), None, 0);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some((writer, file)) = self.open.take() else { return Ok(()) };
        writer.finish()?;
        Ok(file.sync_all()?)
    }

    fn take(&mut self, time: SystemTime, event: Event) -> Result<()> {
        match event {
            Event::Traffic(traffic) => {
                self.write(Topic::Inputs, time, &traffic.input)?;
                self.write(Topic::Predictions, time, &traffic.prediction)
            }
            Event::Change(change) => {
                let slot = match change {
                    Change::Calibration(_) | Change::NoCalibration => 0,
                    Change::Output(_) => 1,
                    Change::Pause { .. } => 2,
                };
                let json = serde_json::to_vec(&change)?;
                self.setup[slot] = Some(json.clone());
                self.write(Topic::Changes, time, &json)
            }
            Event::Session(subject, _opened) => {
                (self.header.subject, self.setup[0]) = (subject, None);
                self.attempt(Self::close);
                self.attempt(Self::attend);
                Ok(())
            }
        }
    }

    fn write(&mut self, topic: Topic, time: SystemTime, message: &[u8]) -> Result<()> {
        match &mut self.open {
            _ if message.is_empty() => {}
            Some((writer, _)) => writer.write(topic, unix_ns(time), message)?,
            None => self.unwritten += 1,
        }
        Ok(())
    }
}

fn unix_ns(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
