//! Every message of a recording as it came, including those that the bins leave out.

use anyhow::Result;
use rust_hdf5::H5Group;

use super::nwb::{self, Table};
use crate::{
    recording::{
        history::{self, Place},
        journal::Entry,
    },
    wire,
};

const RECEIVED: &str = "The daemon's clock, in nanoseconds since 1970";
const SENT: &str = "As it was sent";

pub struct Answered {
    pub unix_ns: u64,
    pub place: Option<Place>,
    /// Its row in the binned series.
    pub bin: Option<usize>,
    pub prediction: wire::Prediction,
    /// Without its counts if `small` holds them exactly: they are most of a recording.
    frame: wire::Frame,
    small: Vec<u8>,
}

#[derive(Default)]
pub struct Messages {
    pub frames: Vec<Answered>,
    labels: Vec<(u64, wire::Behavior)>,
    marks: Vec<(u64, wire::Trial)>,
    changes: Vec<(u64, String)>,
}

impl Messages {
    pub fn push(&mut self, unix_ns: u64, entry: Entry, place: Option<Place>) {
        match entry {
            Entry::Frame(mut frame, prediction) => {
                let (mut small, prediction) = (Vec::new(), prediction.unwrap_or_default());
                if frame.counts.iter().all(|&count| count <= 255) {
                    history::saturate(&std::mem::take(&mut frame.counts), &mut small);
                }
                self.frames.push(Answered { unix_ns, place, bin: None, prediction, frame, small });
            }
            Entry::Behavior(label) => self.labels.push((unix_ns, label)),
            Entry::Trial(trial) => self.marks.push((unix_ns, trial)),
            Entry::Change(change) => self.changes.push((unix_ns, change.to_string())),
        }
    }

    pub fn write(mut self, module: &H5Group) -> Result<()> {
        for row in self.frames.iter_mut().filter(|row| row.bin.is_none()) {
            row.frame.counts.extend(row.small.iter().map(|&count| u32::from(count)));
        }
        let table = |name, about| nwb::group(module, name, "DynamicTable", about);
        Table::new(table("frames", "Every frame, with the prediction that answered it")?, &self.frames)
            .numbers("received_ns", RECEIVED, |row| row.unix_ns)?
            .numbers("bin", "The row of binned_spikes, or -1", |row| row.bin.map_or(-1, |bin| bin as i64))?
            .numbers("stream_id", SENT, |row| row.frame.stream_id)?
            .numbers("seq", SENT, |row| row.frame.seq)?
            .numbers("time_ns", "The sender's clock", |row| row.frame.time_ns)?
            .numbers("bin_us", SENT, |row| row.frame.bin_us)?
            .texts("layout", SENT, |row| &row.frame.layout)?
            .lists("counts", "Empty where binned_spikes holds them exactly", |row| &row.frame.counts)?
            .texts("status", "UNSPECIFIED if a crash cut off the answer", |row| {
                row.prediction.status().as_str_name().trim_start_matches("STATUS_")
            })?
            .texts("cause", "Why the status is not OK", |row| &row.prediction.cause)?
            .lists("prediction", "The values that were published", |row| &row.prediction.values)?
            .lists("direction_probabilities", "Counter-clockwise from +x", |row| {
                &row.prediction.direction_probabilities
            })?
            .numbers("calibration_id", "0 is none", |row| row.prediction.calibration_id)?
            .numbers("decode_ns", "How long the answer took", |row| row.prediction.decode_ns)?
            .finish(0..)?;
        if !self.labels.is_empty() {
            Table::new(table("labels", "Every Behavior message")?, &self.labels)
                .numbers("received_ns", RECEIVED, |row| row.0)?
                .numbers("stream_id", SENT, |row| row.1.stream_id)?
                .numbers("seq", SENT, |row| row.1.seq)?
                .lists("behavior", SENT, |row| &row.1.values)?
                .finish(0..)?;
        }
        if !self.marks.is_empty() {
            Table::new(table("trial_marks", "Every Trial message")?, &self.marks)
                .numbers("received_ns", RECEIVED, |row| row.0)?
                .numbers("stream_id", SENT, |row| row.1.stream_id)?
                .numbers("first_seq", SENT, |row| row.1.first_seq)?
                .numbers("go_seq", SENT, |row| row.1.go_seq)?
                .numbers("end_seq", SENT, |row| row.1.end_seq)?
                .numbers("direction_rad", "NaN if there was none", |row| {
                    row.1.direction_rad.unwrap_or(f32::NAN)
                })?
                .numbers("failed", SENT, |row| rust_hdf5::HBool::from(row.1.failed))?
                .finish(0..)?;
        }
        if !self.changes.is_empty() {
            Table::new(
                table("changes", "Every change of calibration, output settings and pause")?,
                &self.changes,
            )
            .numbers("received_ns", RECEIVED, |row| row.0)?
            .texts("change", "JSON", |row| &row.1)?
            .finish(0..)?;
        }
        Ok(())
    }
}
