//! The status, as Prometheus reads it.

use std::sync::atomic::AtomicU64;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};

use super::{monitor::Percentiles, status::Status};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Label = [(&'static str, &'static str); 1];

pub fn render(status: &Status, latency: Histogram) -> String {
    let mut registry = Registry::with_prefix("spikeline");
    let Status { counters, timings, recording, drift, .. } = status;

    let predictions = Family::<Label, Counter>::default();
    for (name, count) in [
        ("ok", counters.ok),
        ("degraded", counters.degraded),
        ("uncalibrated", counters.uncalibrated),
        ("rejected", counters.rejected),
        ("paused", counters.paused),
        ("stale", counters.stale),
    ] {
        predictions.get_or_create(&[("status", name)]).inc_by(count);
    }
    registry.register("predictions", "Answers to frames, by status", predictions);

    for (name, help, count) in [
        ("frames", "Frames received", counters.frames),
        ("gaps", "Jumps in seq", counters.gaps),
        ("filled_bins", "Lost bins that were filled in", counters.filled_bins),
        ("artefact_bins", "Bins blanked as array-wide artefacts", counters.artefact_bins),
        ("limited_bins", "Bins whose output met the speed limit", counters.limited_bins),
        ("labels", "Behavior messages taken", counters.labels),
        ("trials", "Trial messages taken", counters.trials),
        ("ignored_messages", "Labels and trials that could not be used", counters.ignored),
        ("malformed_messages", "Messages that were not an Input", status.malformed_messages),
        ("missed_deadlines", "Frames that were stale or answered over a bin late", status.missed_deadlines),
        ("dropped_peers", "ZeroMQ peers turned away or cut off", status.dropped_peers),
        ("recording_lost_messages", "Messages that are in no recording", recording.lost_messages),
        ("unobserved_messages", "Messages missing from the latency figures", timings.unobserved),
    ] {
        registry.register(name, help, ConstCounter::new(count));
    }

    let (flag, calibration) = (f64::from, status.calibration.as_ref());
    let units = |count: Option<usize>| count.unwrap_or(0) as f64;
    let age = calibration.map(|live| live.created.duration_until(jiff::Timestamp::now()).as_secs_f64());
    let drift = drift.as_ref();
    for (name, help, value) in [
        ("uptime_seconds", "Time since the start", status.uptime_s),
        ("bin_seconds", "The bin width", f64::from(status.bin_us) / 1e6),
        ("flowing", "1 while frames arrive", flag(status.flowing)),
        ("paused", "1 while the output is paused", flag(status.paused)),
        ("calibrated", "1 while the live calibration fits the frames", flag(status.calibrated)),
        ("calibration_id", "The live calibration; 0 is none", status.calibration_id as f64),
        ("calibration_r2", "Its cross-validated R squared", calibration.map_or(0.0, |live| live.r2.into())),
        ("calibration_age_seconds", "Time since it was computed", age.unwrap_or(0.0)),
        ("units", "Units in the frames", units(status.stream.as_ref().map(|stream| stream.units))),
        ("masked_units", "Units masked by the operator", status.masked_units.len() as f64),
        ("history_bins", "Bins in the history", status.history_bins as f64),
        ("history_trials", "Trials in the history", status.history_trials as f64),
        ("drift_score", "Change in the pattern of rates", drift.map_or(0.0, |drift| drift.score.into())),
        ("dead_units", "Units that fell silent", units(drift.map(|drift| drift.dead_units.len()))),
        ("runaway_units", "Units whose rate ran away", units(drift.map(|drift| drift.runaway_units.len()))),
        (
            "recalibrate_advised",
            "1 when drift calls for it",
            flag(drift.is_some_and(|drift| drift.recalibrate)),
        ),
        ("recording_enabled", "1 if recording is configured", flag(recording.enabled)),
        ("recording", "1 while a recording is being written", flag(recording.path.is_some())),
        ("recording_free_bytes", "Free space for recordings", recording.free_bytes.unwrap_or(0) as f64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }

    registry.register("decode_seconds", "From receiving a frame to handing its prediction over", latency);
    for (name, help, Percentiles { p50_us, p99_us, max_us }) in [
        ("latency_seconds", "Quantiles of decode time since the start", timings.latency),
        ("recent_latency_seconds", "The same over the last 500 frames", timings.recent_latency),
        ("frame_jitter_seconds", "Distance of the last 500 frame intervals from a bin", timings.jitter),
    ] {
        let quantiles = Family::<Label, Gauge<f64, AtomicU64>>::default();
        for (percentile, microseconds) in [("50", p50_us), ("99", p99_us), ("100", max_us)] {
            quantiles.get_or_create(&[("percentile", percentile)]).set(microseconds / 1e6);
        }
        registry.register(name, help, quantiles);
    }

    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    text
}
