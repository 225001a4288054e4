//! Latencies and the last seconds of traffic, kept off the decoding thread.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use hdrhistogram::Histogram;
use prometheus_client::metrics::histogram::{Histogram as Buckets, exponential_buckets};
use prost::Message;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::events::{Event, Inbox, Timing, Traffic};
use crate::wire::{Input, Prediction, Status, input::Kind};

const RECENT_FRAMES: usize = 500;
const TRAFFIC_MESSAGES: usize = 1024;
const TRAFFIC_BYTES: usize = 2 << 20;

/// Microseconds; all 0 before the first frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Percentiles {
    pub p50_us: f64,
    pub p99_us: f64,
    pub max_us: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Timings {
    /// From taking a frame off the socket to handing its prediction over, since the start.
    pub latency: Percentiles,
    /// The same over the last 500 frames.
    pub recent_latency: Percentiles,
    /// How far the time between the last 500 frames was from the bin width.
    pub jitter: Percentiles,
    /// Messages that these figures and the live feed missed under overload.
    pub unobserved: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LiveFeed {
    /// Pass this as `after` to get only what is newer.
    pub cursor: u64,
    pub bins: Vec<LiveBin>,
    /// A label follows its bin, and may come in a later reply.
    pub labels: Vec<LiveLabel>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LiveBin {
    pub seq: u64,
    /// Arrival, in seconds since the daemon started.
    pub time_s: f64,
    pub counts: Vec<u32>,
    /// A prediction's status in lower case, such as `ok`.
    pub status: String,
    pub cause: String,
    pub values: Vec<f32>,
    pub direction_probabilities: Vec<f32>,
    pub calibration_id: u64,
    pub decode_us: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LiveLabel {
    pub seq: u64,
    pub values: Vec<f32>,
}

pub fn status_name(status: Status) -> String {
    status.as_str_name().trim_start_matches("STATUS_").to_lowercase()
}

pub struct Monitor {
    inbox: Inbox,
    bin: Duration,
    latency: Histogram<u64>,
    pub latency_buckets: Buckets,
    recent: VecDeque<Timing>,
    traffic: VecDeque<Arc<Traffic>>,
    traffic_bytes: usize,
    cursor: u64,
}

fn nanoseconds() -> Histogram<u64> {
    Histogram::new_with_max(60_000_000_000, 2).expect("the bounds are valid")
}

impl Percentiles {
    fn of(histogram: &Histogram<u64>) -> Self {
        let [p50_us, p99_us, max_us] =
            [0.5, 0.99, 1.0].map(|share| histogram.value_at_quantile(share) as f64 / 1e3);
        Self { p50_us, p99_us, max_us }
    }

    pub fn among(values: impl Iterator<Item = u64>) -> Self {
        let mut histogram = nanoseconds();
        values.for_each(|value| histogram.saturating_record(value));
        Self::of(&histogram)
    }
}

impl Monitor {
    pub fn new(inbox: Inbox, bin: Duration) -> Self {
        let (latency, latency_buckets) = (nanoseconds(), Buckets::new(exponential_buckets(1e-5, 2.0, 14)));
        let (recent, traffic) = Default::default();
        Self { inbox, bin, latency, latency_buckets, recent, traffic, traffic_bytes: 0, cursor: 0 }
    }

    pub fn catch_up(&mut self) {
        for (_, event) in self.inbox.drain() {
            let Event::Traffic(traffic) = event else { continue };
            if let Some(timing) = traffic.timing {
                self.latency.saturating_record(timing.decode_ns);
                self.latency_buckets.observe(timing.decode_ns as f64 / 1e9);
                self.recent.push_front(timing);
                self.recent.truncate(RECENT_FRAMES);
            }
            self.cursor += 1;
            self.traffic_bytes += traffic.input.len();
            self.traffic.push_back(traffic);
            while self.traffic.len() > TRAFFIC_MESSAGES || self.traffic_bytes > TRAFFIC_BYTES {
                self.traffic_bytes -= self.traffic.pop_front().map_or(0, |oldest| oldest.input.len());
            }
        }
    }

    pub fn timings(&mut self) -> Timings {
        self.catch_up();
        let intervals = self.recent.iter().filter_map(|timing| timing.interval);
        Timings {
            latency: Percentiles::of(&self.latency),
            recent_latency: Percentiles::among(self.recent.iter().map(|timing| timing.decode_ns)),
            jitter: Percentiles::among(
                intervals.map(|interval| interval.abs_diff(self.bin).as_nanos() as u64),
            ),
            unobserved: self.inbox.overflow(),
        }
    }

    /// A cursor from before a restart, which may lie ahead, gets all that is held.
    pub fn feed(&mut self, after: u64) -> LiveFeed {
        self.catch_up();
        let newer = self.cursor.checked_sub(after).map_or(usize::MAX, |newer| newer as usize);
        let mut feed = LiveFeed { cursor: self.cursor, ..LiveFeed::default() };
        for traffic in self.traffic.range(self.traffic.len().saturating_sub(newer)..) {
            match (Input::decode(&traffic.input[..]).unwrap_or_default().kind, traffic.timing) {
                (Some(Kind::Frame(frame)), Some(timing)) => {
                    let prediction = Prediction::decode(&traffic.prediction[..]).unwrap_or_default();
                    feed.bins.push(LiveBin {
                        seq: frame.seq,
                        time_s: timing.arrived.as_secs_f64(),
                        counts: frame.counts,
                        status: status_name(prediction.status()),
                        cause: prediction.cause,
                        values: prediction.values,
                        direction_probabilities: prediction.direction_probabilities,
                        calibration_id: prediction.calibration_id,
                        decode_us: timing.decode_ns as f64 / 1e3,
                    });
                }
                (Some(Kind::Behavior(label)), _) if label.values.iter().all(|value| value.is_finite()) => {
                    feed.labels.push(LiveLabel { seq: label.seq, values: label.values });
                }
                _ => {}
            }
        }
        feed
    }
}
