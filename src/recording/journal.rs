//! The daemon's own recordings: append-only MCAP files of all that came in and went out.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, BufWriter, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use mcap::{
    McapError,
    records::{MessageHeader, Metadata, Record},
    sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions},
};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{
    MAX_UNITS, Recording,
    history::{self, Capacity, History, Layout, Place},
};
use crate::wire::{self, input::Kind};

pub const MAGIC: &[u8] = mcap::MAGIC;
const VERSION: &str = "1";
const METADATA: &str = "spikeline";
const MAX_RECORD_BYTES: usize = 64 << 20;
const SCHEMA: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/wire.descriptors"));

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("MCAP: {0}")]
    Mcap(#[from] McapError),
    #[error("damaged message: {0}")]
    Message(#[from] prost::DecodeError),
    #[error("damaged JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("not a recording of spikeline's")]
    Foreign,
    #[error("the recording has format version {0:?}, and this release reads version {VERSION}")]
    Version(String),
    #[error("the recording holds no frames")]
    Empty,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub subject: String,
    pub bin_us: u32,
    pub directions: usize,
    pub model_checksum: String,
    pub started: jiff::Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Inputs,
    Predictions,
    Changes,
}

impl Topic {
    const ALL: [Self; 3] = [Self::Inputs, Self::Predictions, Self::Changes];

    fn name(self) -> &'static str {
        ["/inputs", "/predictions", "/changes"][self as usize]
    }
}

pub struct Writer {
    mcap: mcap::Writer<BufWriter<File>>,
    channels: [u16; 3],
    sequence: u32,
}

impl Writer {
    pub fn new(file: File, header: &Header) -> Result<Self, JournalError> {
        // Without chunks a crash tears one message at most, and the writer keeps no index in memory.
        let options = mcap::WriteOptions::new().use_chunks(false).library("spikeline");
        let mut mcap = options.create(BufWriter::with_capacity(1 << 16, file))?;
        let fields = [("version", VERSION.to_owned()), ("header", serde_json::to_string(header)?)];
        let metadata = fields.map(|(key, value)| (key.to_owned(), value)).into();
        mcap.write_metadata(&Metadata { name: METADATA.into(), metadata })?;
        let mut channels = [0; 3];
        for (topic, message) in Topic::ALL.into_iter().zip([Some("Input"), Some("Prediction"), None]) {
            let (schema, encoding) = match message {
                Some(name) => {
                    (mcap.add_schema(&format!("spikeline.v1.{name}"), "protobuf", SCHEMA)?, "protobuf")
                }
                None => (0, "json"),
            };
            channels[topic as usize] = mcap.add_channel(schema, topic.name(), encoding, &BTreeMap::new())?;
        }
        Ok(Self { mcap, channels, sequence: 0 })
    }

    pub fn write(&mut self, topic: Topic, unix_ns: u64, message: &[u8]) -> Result<(), JournalError> {
        self.sequence = self.sequence.wrapping_add(1);
        let (channel_id, sequence) = (self.channels[topic as usize], self.sequence);
        let header = MessageHeader { channel_id, sequence, log_time: unix_ns, publish_time: unix_ns };
        Ok(self.mcap.write_to_known_channel(&header, message)?)
    }

    pub fn flush(&mut self) -> Result<(), JournalError> {
        Ok(self.mcap.flush()?)
    }

    pub fn finish(mut self) -> Result<(), JournalError> {
        self.mcap.finish()?;
        Ok(io::Write::flush(&mut self.mcap.into_inner())?)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// A frame with its answer, which only a crash can have cut off.
    Frame(wire::Frame, Option<wire::Prediction>),
    Behavior(wire::Behavior),
    Trial(wire::Trial),
    /// A change of calibration, output settings or pause.
    Change(serde_json::Value),
}

/// Yields each entry with the daemon's Unix time in nanoseconds. A file cut short ends where it was cut.
pub struct Reader {
    records: Records,
    header: Header,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        let options = LinearReaderOptions::default()
            .with_record_length_limit(MAX_RECORD_BYTES)
            .with_validate_chunk_crcs(true)
            .with_validate_data_section_crc(true);
        let (file, mut tail) = (File::open(path)?, [0; 8]);
        let finished =
            file.read_exact_at(&mut tail, file.metadata()?.len().saturating_sub(8)).is_ok() && tail == MAGIC;
        let (file, mcap) = (BufReader::new(file), LinearReader::new_with_options(options));
        let mut records =
            Records { file, mcap, topics: BTreeMap::new(), peeked: None, finished, ended: false };
        match records.next()? {
            Some(Item::Header(header)) if header.bin_us > 0 => Ok(Self { records, header }),
            _ => Err(JournalError::Foreign),
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    fn entry(&mut self) -> Result<Option<(u64, Entry)>, JournalError> {
        while let Some(item) = self.records.next()? {
            let Item::Message(topic, time, data) = item else { continue };
            let entry = match topic {
                Topic::Predictions => continue,
                Topic::Changes => Entry::Change(serde_json::from_slice(&data)?),
                Topic::Inputs => match wire::Input::decode(&data[..])?.kind {
                    Some(Kind::Frame(frame)) => Entry::Frame(frame, self.records.prediction()?),
                    Some(Kind::Behavior(label)) => Entry::Behavior(label),
                    Some(Kind::Trial(trial)) => Entry::Trial(trial),
                    None => continue,
                },
            };
            return Ok(Some((time, entry)));
        }
        Ok(None)
    }
}

impl Iterator for Reader {
    type Item = Result<(u64, Entry), JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.entry();
        self.records.ended |= entry.is_err();
        // After a loss of power, the last message can be torn, with zeros where the rest was never written.
        if entry.is_err()
            && !self.records.finished
            && self.records.file.by_ref().bytes().all(|byte| matches!(byte, Ok(0)))
        {
            return None;
        }
        entry.transpose()
    }
}

enum Item {
    Header(Header),
    Message(Topic, u64, Vec<u8>),
}

struct Records {
    file: BufReader<File>,
    mcap: LinearReader,
    topics: BTreeMap<u16, Topic>,
    peeked: Option<Item>,
    /// The file was closed in good order, so a record that runs past its end is damaged, not cut off.
    finished: bool,
    ended: bool,
}

impl Records {
    fn prediction(&mut self) -> Result<Option<wire::Prediction>, JournalError> {
        match self.next()? {
            Some(Item::Message(Topic::Predictions, _, data)) => Ok(Some(Message::decode(&data[..])?)),
            other => {
                self.peeked = other;
                Ok(None)
            }
        }
    }

    fn next(&mut self) -> Result<Option<Item>, JournalError> {
        while self.peeked.is_none() && !self.ended {
            match self.mcap.next_event() {
                None => self.ended = true,
                Some(Err(McapError::UnexpectedEof)) if !self.finished => self.ended = true,
                Some(event) => match event? {
                    LinearReadEvent::ReadRequest(wanted) => {
                        let read = self.file.read(self.mcap.insert(wanted))?;
                        self.mcap.notify_read(read);
                    }
                    LinearReadEvent::Record { opcode, data } => {
                        self.peeked = interpret(mcap::parse_record(opcode, data)?, &mut self.topics)?;
                    }
                },
            }
        }
        Ok(self.peeked.take())
    }
}

fn interpret(record: Record, topics: &mut BTreeMap<u16, Topic>) -> Result<Option<Item>, JournalError> {
    Ok(match record {
        Record::Metadata(Metadata { name, metadata }) if name == METADATA => {
            let field = |key| metadata.get(key).ok_or(JournalError::Foreign);
            if field("version")? != VERSION {
                return Err(JournalError::Version(field("version")?.clone()));
            }
            Some(Item::Header(serde_json::from_str(field("header")?)?))
        }
        Record::Channel(channel) => {
            let topic = Topic::ALL.into_iter().find(|topic| topic.name() == channel.topic);
            topics.extend(topic.map(|topic| (channel.id, topic)));
            None
        }
        Record::Message { header, data } => topics
            .get(&header.channel_id)
            .map(|&topic| Item::Message(topic, header.log_time, data.into_owned())),
        _ => None,
    })
}

/// The bins, labels and trials of a recording's commonest layout, as the daemon understood them.
pub fn read(path: &Path) -> Result<Recording, JournalError> {
    Ok(replay(path, |_, _, _| {})?.2)
}

/// Like `read`, and shows `each` every entry, with its place if it is a frame that was kept.
pub fn replay(
    path: &Path,
    mut each: impl FnMut(u64, Entry, Option<Place>),
) -> Result<(Header, Layout, Recording), JournalError> {
    let mut reader = Reader::open(path)?;
    let (mut history, mut counts) = (History::new(Capacity::UNLIMITED), Vec::new());
    for entry in &mut reader {
        let ((unix_ns, entry), mut kept) = (entry?, None);
        // What the daemon ignored is ignored again.
        match &entry {
            Entry::Frame(frame, Some(answer)) if answer.status() != wire::Status::Rejected => {
                if (1..=MAX_UNITS).contains(&frame.counts.len())
                    && let Some(place) = history.place(frame)
                {
                    history::saturate(&frame.counts, &mut counts);
                    history.push(&place, &counts, &[]);
                    kept = Some(place);
                }
            }
            Entry::Behavior(label) => _ = history.label(label),
            Entry::Trial(trial) => _ = history.trial(trial),
            Entry::Frame(..) | Entry::Change(_) => {}
        }
        each(unix_ns, entry, kept);
    }
    let layout = history.bins().main_layout().ok_or(JournalError::Empty)?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let recording = Recording { name, ..history.bins().excerpt(layout, reader.header.bin_us).recording };
    Ok((reader.header, layout.clone(), recording))
}
