"""Writes fixtures/: tiny sessions in the layouts of public data sets, and with common faults.

Run it by hand after changing it, and commit what it writes. Needs pynwb.
"""

import warnings
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np
from pynwb import NWBHDF5IO, H5DataIO, NWBFile, TimeSeries
from pynwb.behavior import BehavioralTimeSeries

FOLDER = Path(__file__).parent / "fixtures"
nan = np.nan
# Unit 0 fires 5 ms into every 20 ms bin of two seconds, and unit 1 in every other.
SPIKES = [np.arange(100) * 0.02 + 0.005, np.arange(50) * 0.04 + 0.005]
COUNTS = np.stack([np.ones(100), np.arange(100) % 2 == 0], 1).astype("u1")
BINS = np.arange(100) * 0.02
TRIALS = {"start_time": [0.0, 0.5, 1.0, 1.5], "stop_time": [0.4, 0.9, 1.4, 1.9]}
GO = [0.1, 0.6, 1.1, 1.6]


@contextmanager
def nwb(name, spikes=SPIKES, trials=None, areas=(), **unit_columns):
    file = NWBFile(name, name, datetime(2020, 1, 1, tzinfo=UTC))
    for area, electrodes in areas:
        device = file.create_device(area)
        group = file.create_electrode_group(f"electrode_group_{area}", "array", "motor cortex", device)
        for _ in range(electrodes):
            file.add_electrode(group=group, location=f"{area} cortex")
    if "heldout" in unit_columns:
        file.add_unit_column("heldout", "held out")
    for unit, times in enumerate(spikes):
        file.add_unit(spike_times=times, **{key: values[unit] for key, values in unit_columns.items()})
    if trials is not None:
        for column in trials:
            file.add_trial_column(column, column)
        for row in range(4):
            file.add_trial(**{key: values[row] for key, values in {**TRIALS, **trials}.items()})
    yield file
    with NWBHDF5IO(FOLDER / f"{name}.nwb", "w") as io:
        io.write(file, cache_spec=False)


def ramp(times):
    """Behaviour that tells when it was sampled."""
    return np.stack([times, -2 * times], 1)


def series(name, data, unit="cm/s", **timing):
    return TimeSeries(name=name, data=H5DataIO(np.asarray(data), compression="gzip"), unit=unit, **timing)


def behavior(file, *members):
    file.create_processing_module("behavior", "behaviour").add(list(members))


def replace(name, path, data):
    with h5py.File(FOLDER / f"{name}.nwb", "r+") as file:
        attributes = dict(file[path].attrs)
        del file[path]
        file[path] = data
        if isinstance(data, np.ndarray):
            file[path].attrs.update(attributes)


def dandi_000688():
    times = np.insert(np.arange(200) * 0.01, 150, 1.5)  # one timestamp repeats
    trials = {
        "go_cue_time": [0.1, nan, 1.1, 1.6],
        "target_dir": [1.5, 0.0, -3.0, nan],
        "result": list("RRFR"),
    }
    with nwb("dandi_000688", trials=trials, areas=[("M1", 1), ("PMd", 1)], electrodes=[[0], [1]]) as file:
        clock = series("cursor_pos", 0 * ramp(times), timestamps=times)
        behavior(
            file,
            BehavioralTimeSeries(clock, "Position"),
            BehavioralTimeSeries(series("cursor_vel", ramp(times), timestamps=clock), "Velocity"),
            BehavioralTimeSeries(series("cursor_acc", 0 * ramp(times), timestamps=clock), "Acceleration"),
        )
    trials = {"go_cue_time_array": [[go, go + 0.1, go + 0.2, nan] for go in GO], "result": list("RAIR")}
    with nwb("dandi_000688_random_target", trials=trials) as file:
        behavior(file, BehavioralTimeSeries(series("cursor_vel", ramp(times), timestamps=times), "Velocity"))
    replace("dandi_000688_random_target", "units/spike_times_index", np.array([100, 150], "u8"))


def falcon():
    """Bins start 7 ms off the 20 ms grid, and a lone spike falls in the one that starts at 0.207 s."""
    starts, spikes, mask = BINS + 0.007, [[0.21], BINS + 0.01], np.arange(100) >= 10
    trials = {"gocue_time": GO, "move_onset_time": np.add(GO, 0.2), "result": list("RRRF")}
    with nwb("falcon_m1", spikes, {**trials, "tgt_loc": [0.0, 45.0, 180.0, 270.0]}) as file:
        ends = starts + 0.02 + 0.1 * (np.arange(100) >= 90)
        muscles = [series(f"muscle{m:02}", np.arange(100.0) + m, timestamps=ends) for m in range(16)]
        file.add_acquisition(BehavioralTimeSeries(muscles, "preprocessed_emg"))
        file.add_acquisition(series("eval_mask", mask, timestamps=ends))
    with nwb("falcon_m2", spikes, {"tgt_loc": [[0.5, 0.9], [0.5, 0.5], [0.1, 0.5], [0.7, 0.7]]}) as file:
        fingers = [
            series(name, np.arange(100.0) + m, timestamps=starts) for m, name in enumerate(["index", "mrs"])
        ]
        file.add_acquisition(BehavioralTimeSeries(fingers, "finger_vel"))
        file.add_acquisition(series("eval_mask", mask, timestamps=starts))
    for name, column, values in [("falcon_h1", "eval_mask", mask), ("falcon_h1_old", "Blacklist", ~mask)]:
        with nwb(name, spikes) as file:
            file.add_acquisition(series("OpenLoopKinematics", np.zeros((100, 7)), rate=0.02, offset=0.027))
            velocity = np.arange(100.0)[:, None] + np.arange(7)
            file.add_acquisition(series("OpenLoopKinematicsVelocity", velocity, rate=0.02))
            file.add_acquisition(series("TrialNum", np.arange(100) // 40 + 1, rate=0.02))
            file.add_acquisition(series(column, values, rate=0.02))


def nlb():
    observed = np.transpose(list(TRIALS.values()))
    times = np.concatenate([start + np.arange(400) / 1000 for start in TRIALS["start_time"]])
    units = {
        "obs_intervals": [observed] * 2,
        "heldout": [False, True],
        "electrodes": [[0], [0]],
        "id": [1011, 2011],
    }
    trials = {"move_onset_time": GO, "split": ["train"] * 4}
    with nwb("mc_maze", trials=trials, areas=[("PMd", 96), ("M1", 96)], **units) as file:
        velocity = series("hand_vel", ramp(times), "mm/s", timestamps=times)
        behavior(file, velocity, series("hand_pos", 0 * ramp(times), timestamps=velocity))
    with nwb("mc_rtt", trials={"split": ["train"] * 4}) as file:
        data = ramp(np.arange(2000) / 1000)
        behavior(
            file, series("finger_vel", data, "mm/s", rate=1000.0), series("finger_pos", 0 * data, rate=1000.0)
        )


def faults():
    edges = np.arange(50) * 0.02
    with nwb("edges", [edges, [1.0], [nan, 0.5, 0.1, nan, 0.3, nan], [], np.full(300, 0.01)]):
        pass
    with nwb("missing_behavior", [SPIKES[0][(BINS < 1.19) | (BINS > 1.59)]]) as file:
        kept = np.r_[0:40, 60:120, 160:200]
        data = ramp(np.arange(200) * 0.01)
        data[20, 1] = nan
        behavior(file, series("cursor_vel", data[kept], timestamps=kept * 0.01))
    with nwb("sparse_behavior", SPIKES[:1]) as file:
        times = np.r_[0:10, 15:40] * 0.05 + 0.025
        behavior(file, series("cursor_vel", ramp(times), timestamps=times))
    trials = {"go_time": GO, "target_angle": [0, 90, 180, 315], "success": [True, False, True, True]}
    with nwb("binned", [], trials) as file:
        file.add_acquisition(series("binned_spikes", COUNTS, "spikes", starting_time=0.2, rate=40.0))
        data = np.arange(160, dtype="i2").reshape(80, 2)
        behavior(file, series("cursor_vel", data, starting_time=0.7, rate=40.0, conversion=0.5, offset=10.0))
    trials = {
        "beep": GO,
        "theta": [0.0, 3.0, 6.0, 9.0],
        "target_dir": [1, 2, 3, 4],
        "outcome": ["won", "lost"] * 2,
    }
    with nwb("unusual_names", [], trials) as file:
        file.add_acquisition(series("tx", COUNTS, "n/a", timestamps=BINS))
        file.add_acquisition(series("rates", COUNTS * 0.3, "spikes/s", timestamps=BINS))
        behavior(file, *(series(name, ramp(BINS), timestamps=BINS) for name in ["hand_vel", "cursor_vel"]))


def hostile():
    for name in ["linked", "oversized", "bad_index"]:
        with nwb(name):
            pass
    replace("linked", "units/spike_times", h5py.ExternalLink("mc_rtt.nwb", "units/spike_times"))
    replace("bad_index", "units/spike_times_index", np.array([100, 9000], "u4"))
    with h5py.File(FOLDER / "oversized.nwb", "r+") as file:
        del file["units/spike_times"]
        file.create_dataset("units/spike_times", (10**12,), "f8", chunks=(1024,))
    with nwb("endless", [[0.0, 1e9]]):
        pass


def region_index():
    """Early NWB 2 files cut the spike times with region references."""
    with nwb("region_index"):
        pass
    with h5py.File(FOLDER / "region_index.nwb", "r+") as file:
        times = file["units/spike_times"]
        del file["units/spike_times_index"]
        regions = [times.regionref[:100], times.regionref[100:]]
        file.create_dataset("units/spike_times_index", data=regions, dtype=h5py.regionref_dtype)


def npz():
    columns = {**TRIALS, "go_time": GO, "direction": [0.0, 1.5, 3.0, nan], "result": list("RFRR")}
    common = {"area": ["M1", "PMd"], **{f"trial_{name}": values for name, values in columns.items()}}
    velocity = ramp(BINS).astype(">f4")
    np.savez(FOLDER / "counts.npz", counts=np.asfortranarray(COUNTS), bin_ms=20, behavior=velocity, **common)
    order = np.argsort(np.concatenate(SPIKES))
    spikes = {
        "spike_times": np.concatenate(SPIKES)[order],
        "spike_units": np.repeat([0, 1], [100, 50])[order],
    }
    np.savez_compressed(
        FOLDER / "spike_times.npz", behavior=velocity, behavior_times=BINS, **spikes, **common
    )
    np.savez(FOLDER / "misnamed.npz", counts=COUNTS.astype("f8"), behaviour=velocity)
    np.savez(FOLDER / "pickled.npz", counts=np.array([[1], [1, 2]], object), bin_ms=20)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Timestamps")
    for write in (dandi_000688, falcon, nlb, faults, hostile, region_index, npz):
        write()
