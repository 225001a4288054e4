//! Frames from the spike events of the Open Ephys GUI's ZMQ Interface plugin.
//!
//! Bins are cut on the acquisition's sample clock. The plugin also sends every continuous channel, which
//! is why this runs on a thread of its own.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::zmq::{Curve, Role, Socket};
use crate::{recording::MAX_UNITS, wire::Frame};

/// The GUI works in blocks of up to about 43 ms, within which spikes come in no order.
const SPIKE_DISORDER_US: u64 = 50_000;
/// A longer jump of the clock is a gap, not silence.
const LONGEST_SILENCE_US: u64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenEphys {
    #[serde(default = "default_endpoint")]
    pub endpoint: String,
    /// In hertz. Spike events do not carry it.
    pub sample_rate: u32,
    pub electrodes: Electrodes,
    /// Sorted ids 1 to this are units of their own. With 0, an electrode's spikes all count together.
    #[serde(default)]
    pub sorted_units: usize,
    #[serde(default = "default_layout")]
    pub layout: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a number of electrodes, or a list of their names")]
pub enum Electrodes {
    /// "Electrode 1" and so on, as the Spike Detector names them.
    Numbered(u16),
    Named(Vec<String>),
}

fn default_endpoint() -> String {
    "tcp://127.0.0.1:5556".into()
}

fn default_layout() -> String {
    "open-ephys".into()
}

impl OpenEphys {
    fn positions(&self) -> HashMap<String, usize> {
        match &self.electrodes {
            Electrodes::Numbered(count) => {
                (1..=*count).map(|number| format!("Electrode {number}")).zip(0..).collect()
            }
            Electrodes::Named(names) => names.iter().cloned().zip(0..).collect(),
        }
    }

    fn units(&self) -> usize {
        self.positions().len().saturating_mul(self.sorted_units.max(1))
    }

    /// The plugin listens for heartbeats one port above its data.
    fn heartbeat_endpoint(&self) -> Option<String> {
        let (host, port) = self.endpoint.rsplit_once(':')?;
        Some(format!("{host}:{}", port.parse::<u16>().ok()?.checked_add(1)?))
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.sample_rate >= 1000, "sample_rate is in hertz, and must be at least 1000");
        ensure!((1..=MAX_UNITS).contains(&self.units()), "there must be 1 to {MAX_UNITS} units");
        let repeated =
            matches!(&self.electrodes, Electrodes::Named(names) if names.len() > self.positions().len());
        ensure!(!repeated, "an electrode is listed twice");
        self.heartbeat_endpoint().map(drop).context("the endpoint needs a TCP port")
    }

    /// Runs until the receiver of the frames is gone.
    pub async fn run(self, bin_us: u32, frames: mpsc::Sender<Frame>) -> Result<()> {
        let events = Socket::connect(Role::Subscribe, &self.endpoint, &Curve::default()).await?;
        tokio::spawn(keep_beating(self.heartbeat_endpoint().unwrap_or_default()));
        let mut binner = Binner::new(self, bin_us);
        loop {
            let message = tokio::select! {
                message = events.receive() => message?,
                () = frames.closed() => return Ok(()),
            };
            binner.hear(message.part_slice(1).unwrap_or_default());
            while let Some(frame) = binner.finished() {
                if frames.send(frame).await.is_err() {
                    return Ok(());
                }
            }
        }
    }
}

/// Heartbeats only make the plugin list us as connected; it sends its events without them.
async fn keep_beating(endpoint: String) -> Result<()> {
    let uuid = format!("{:032x}", rand::random::<u128>());
    let heartbeat =
        serde_json::json!({"application": "spikeline", "uuid": uuid, "type": "heartbeat"}).to_string();
    loop {
        // A REQ socket whose request goes unanswered can send no other.
        let socket = Socket::connect(Role::Request, &endpoint, &Curve::default()).await?;
        let exchange = async || socket.send(heartbeat.as_bytes()).await.and(socket.receive().await);
        while let Ok(Ok(_)) = tokio::time::timeout(Duration::from_secs(2), exchange()).await {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[derive(Deserialize)]
struct Header {
    message_num: i64,
    spike: Option<Spike>,
    content: Option<Content>,
}

#[derive(Deserialize)]
struct Spike {
    electrode: String,
    sample_num: i64,
    #[serde(default)]
    sorted_id: usize,
}

/// Of a block of continuous data, or with fewer fields of a TTL event.
#[derive(Deserialize)]
struct Content {
    sample_num: Option<i64>,
    num_samples: Option<u32>,
    sample_rate: Option<f64>,
}

pub struct Binner {
    source: OpenEphys,
    positions: HashMap<String, usize>,
    units: usize,
    bin_us: u64,
    last_message: Option<i64>,
    /// The oldest unfinished bin, and the counts of it and of those after it.
    open_seq: Option<u64>,
    open: VecDeque<Vec<u32>>,
    /// The first bin that was seen from its start.
    whole_from: u64,
    /// Every spike before this time has been sent.
    settled_us: u64,
    complaints: HashSet<String>,
}

impl Binner {
    pub fn new(source: OpenEphys, bin_us: u32) -> Self {
        let (positions, units, (open, complaints)) = (source.positions(), source.units(), Default::default());
        let (last_message, open_seq, bin_us) = (None, None, bin_us.into());
        Self {
            source,
            positions,
            units,
            bin_us,
            last_message,
            open_seq,
            open,
            whole_from: 0,
            settled_us: 0,
            complaints,
        }
    }

    /// Takes the JSON header of one of the plugin's messages.
    pub fn hear(&mut self, header: &[u8]) {
        match serde_json::from_slice(header) {
            Ok(header) => self.take(header),
            Err(_) => self.complain("a message is not in the format of ZMQ Interface 0.3 or later".into()),
        }
    }

    fn complain(&mut self, complaint: String) {
        if self.complaints.len() < 32 && self.complaints.insert(complaint.clone()) {
            tracing::warn!("Open Ephys: {complaint}");
        }
    }

    fn microseconds(&self, sample: i64) -> u64 {
        (sample.max(0) as u128 * 1_000_000 / u128::from(self.source.sample_rate)).min(1 << 52) as u64
    }

    fn take(&mut self, header: Header) {
        // Lost messages or a new acquisition: the open bins lack spikes, so they become a gap.
        if self.last_message.replace(header.message_num).map(|last| last.wrapping_add(1))
            != Some(header.message_num)
        {
            self.open_seq = None;
        }
        match (header.spike, header.content) {
            (Some(spike), _) => self.count(&spike),
            (_, Some(Content { sample_num: Some(first), num_samples: Some(samples), sample_rate })) => {
                if let Some(rate) =
                    sample_rate.filter(|rate| (rate / f64::from(self.source.sample_rate) - 1.0).abs() > 1e-3)
                {
                    // Bins of the wrong width would decode to the wrong speed.
                    self.open_seq = None;
                    return self
                        .complain(format!("the sample rate is {rate}, not the configured one; no frames"));
                }
                // A block's spikes are sent before its samples.
                let end = self.microseconds(first.saturating_add(samples.into()));
                self.advance(end, end);
            }
            _ => {}
        }
    }

    fn advance(&mut self, time_us: u64, settled_us: u64) -> u64 {
        let near = |seq: &u64| (seq * self.bin_us).abs_diff(time_us) <= LONGEST_SILENCE_US + self.bin_us;
        let open_seq = self.open_seq.filter(near).unwrap_or_else(|| {
            // The rest of a block that we joined in its middle may be missing.
            self.whole_from = (settled_us + 2 * (time_us - settled_us)).div_ceil(self.bin_us);
            self.open.clear();
            self.settled_us = 0;
            time_us / self.bin_us
        });
        self.settled_us = self.settled_us.max(settled_us);
        *self.open_seq.insert(open_seq)
    }

    fn count(&mut self, spike: &Spike) {
        let time_us = self.microseconds(spike.sample_num);
        let open_seq = self.advance(time_us, time_us.saturating_sub(SPIKE_DISORDER_US));
        let Some(&electrode) = self.positions.get(&spike.electrode) else {
            return self.complain(format!("electrode {:?} is not in the configuration", spike.electrode));
        };
        let unit = match self.source.sorted_units {
            0 => electrode,
            sorted if (1..=sorted).contains(&spike.sorted_id) => electrode * sorted + spike.sorted_id - 1,
            _ => return,
        };
        // A spike that is detected just after its bin has gone out counts in the next.
        let ahead = (time_us / self.bin_us).saturating_sub(open_seq) as usize;
        self.open.resize_with(self.open.len().max(ahead + 1), || vec![0; self.units]);
        self.open[ahead][unit] = self.open[ahead][unit].saturating_add(1);
    }

    pub fn finished(&mut self) -> Option<Frame> {
        loop {
            let seq = self.open_seq.filter(|seq| (seq + 1) * self.bin_us <= self.settled_us)?;
            self.open_seq = Some(seq + 1);
            let counts = self.open.pop_front().unwrap_or_else(|| vec![0; self.units]);
            if seq >= self.whole_from {
                let (time_ns, layout) = ((seq + 1) * self.bin_us * 1000, self.source.layout.clone());
                return Some(Frame {
                    seq,
                    time_ns,
                    counts,
                    stream_id: 0,
                    layout,
                    bin_us: self.bin_us as u32,
                });
            }
        }
    }
}
