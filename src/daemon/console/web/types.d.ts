// The parts of the daemon's replies that the console reads. /openapi.json describes them in full.

type Level = "good" | "warn" | "bad" | "unknown";
type Point = [number, number];

interface Percentiles { p50_us: number; p99_us: number; max_us: number }

interface Status {
  uptime_s: number;
  bin_us: number;
  directions: number;
  subject: string;
  state: string;
  cause: string;
  flowing: boolean;
  paused: boolean;
  calibrated: boolean;
  stream: { layout: string; units: number } | null;
  calibration_id: number;
  calibration: Summary | null;
  offered_calibration_id: number | null;
  previous_calibration_id: number | null;
  masked_units: number[];
  output: { gain: number; smoothing_ms: number };
  speed_limit: number | null;
  drift: { score: number; threshold: number; recalibrate: boolean; dead_units: number[]; runaway_units: number[] } | null;
  history_trials: number;
  counters: Record<"frames" | "rejected" | "gaps" | "artefact_bins" | "limited_bins" | "trials" | "ignored", number>;
  last_ignored: string | null;
  malformed_messages: number;
  missed_deadlines: number;
  recent_latency: Percentiles;
  jitter: Percentiles;
  recording: { enabled: boolean; path: string | null; error: string | null; bytes: number; lost_messages: number };
  warnings: string[];
}

interface Summary {
  id: number;
  created: string;
  subject: string;
  layout: string;
  units: number;
  peak_speed: number;
  trials: number;
  r2: number;
}

interface Calibration extends Summary {
  linear_r2: number;
  live_r2: number | null;
  trials_dropped: { id: number; reason: string }[];
  masked_units: { unit: number; reason: string }[];
  profiles: { baseline_hz: number; modulation_hz: number; preferred_direction_rad: number }[];
  warnings: string[];
}

interface Trial { id: number; go_seq: number; direction_rad: number | null; failed: boolean; complete: boolean }

interface Bin { seq: number; counts: number[]; status: string; values: number[]; direction_probabilities: number[] }

interface Feed { cursor: number; bins: Bin[]; labels: { seq: number; values: number[] }[] }

interface Scene { caption: string; cursor: Point; goal: Point; radius: number; hits: number; trials: number }
