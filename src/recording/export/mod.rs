//! One of the daemon's recordings as an NWB file. `docs/files.md` lists what goes where.

mod messages;
mod nwb;

use std::path::Path;

use anyhow::{Context, Result};
use messages::{Answered, Messages};
use nwb::{Clock, Table};
use rust_hdf5::{H5File, H5Group};

use super::{
    Recording,
    history::Layout,
    journal::{self, Header},
};

/// What NWB wants to know of the subject, and a recording does not say.
pub struct Subject {
    pub species: Option<String>,
    pub sex: String,
    pub age: String,
}

/// Writes `out` whole or not at all, readable by its owner only. Returns the bins that it holds.
pub fn export(recording: &Path, out: &Path, subject: &Subject, overwrite: bool) -> Result<Recording> {
    let mut messages = Messages::default();
    let replayed = journal::replay(recording, |unix_ns, entry, place| messages.push(unix_ns, entry, place));
    let (header, layout, binned) = replayed.with_context(|| recording.display().to_string())?;
    let write = || -> Result<()> {
        let draft = tempfile::NamedTempFile::new_in(std::path::absolute(out)?.parent().unwrap_or(out))?;
        let file = H5File::options().best_effort_locking().create(draft.path())?;
        let root = write_session(&file, &header, subject)?;
        let clock = place_frames(&mut messages.frames, &layout, &header);
        let processing = root.create_group("processing")?;
        write_bins(&root, &processing, &binned, &clock)?;
        let about = format!("What the decoder was sent and published. {}", serde_json::to_string(&header)?);
        let module = nwb::group(&processing, "spikeline", "ProcessingModule", &about)?;
        write_predictions(&module, &messages.frames, &clock)?;
        messages.write(&module)?;
        file.close()?;
        if overwrite { draft.persist(out) } else { draft.persist_noclobber(out) }
            .map_err(|failed| failed.error)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", out.display()))?;
    Ok(binned)
}

fn write_session(file: &H5File, header: &Header, subject: &Subject) -> Result<H5Group> {
    for (name, value) in [("neurodata_type", "NWBFile"), ("namespace", "core"), ("nwb_version", "2.7.0")] {
        file.set_attr_string(name, value)?;
    }
    let root = file.root_group();
    let iso = |time: jiff::Timestamp| format!("{:.6}", time.display_with_offset(jiff::tz::Offset::UTC));
    root.write_vlen_strings_ascii("file_create_date", &[&iso(jiff::Timestamp::now())])?;
    nwb::text(&root, "session_start_time", &iso(header.started))?;
    nwb::text(&root, "timestamps_reference_time", &iso(header.started))?;
    nwb::text(&root, "identifier", &format!("spikeline {} {}", header.subject, header.started))?;
    nwb::text(&root, "session_description", "A closed-loop session decoded by spikeline")?;
    root.create_group("analysis")?;
    let stimulus = root.create_group("stimulus")?;
    stimulus.create_group("presentation")?;
    stimulus.create_group("templates")?;
    let group = nwb::group(&root.create_group("general")?, "subject", "Subject", "")?;
    nwb::text(&group, "subject_id", if header.subject.is_empty() { "unnamed" } else { &header.subject })?;
    nwb::text(&group, "sex", &subject.sex)?;
    nwb::text(&group, "age", &subject.age)?;
    subject.species.iter().try_for_each(|species| nwb::text(&group, "species", species))?;
    Ok(root)
}

/// Gives the layout's frames their bins, and the bins their times. Within a run they are evenly spaced; a
/// run starts when the daemon received it, or just after the one before if that was sent faster than real time.
fn place_frames(frames: &mut [Answered], layout: &Layout, header: &Header) -> Clock {
    let (mut starts, mut run) = (Vec::<u64>::new(), None);
    for frame in frames {
        let Some(place) = frame.place.as_ref().filter(|place| *place.layout == *layout) else { continue };
        let mut start = starts.last().map_or(0, |last| last + 1);
        if run.replace(place.run) != Some(place.run) {
            let elapsed_ns = frame.unix_ns.saturating_sub(header.started.as_nanosecond() as u64);
            let received = elapsed_ns / 1000 / u64::from(header.bin_us);
            start = received.saturating_sub(1).max(start + u64::from(!starts.is_empty()));
        }
        starts.extend((start..).take(place.lost() + 1));
        frame.bin = Some(starts.len() - 1);
    }
    Clock { bin_us: header.bin_us, starts }
}

fn write_bins(root: &H5Group, processing: &H5Group, binned: &Recording, clock: &Clock) -> Result<()> {
    let about = "Spike counts up to 255, timed by the start of each bin. A lost bin repeats the next one";
    clock.series(&root.create_group("acquisition")?, ["binned_spikes", "spikes", about], &binned.counts)?;
    if binned.outputs > 0 {
        let module = nwb::group(processing, "behavior", "ProcessingModule", "The rig's labels")?;
        let about = "What the subject did or meant in each bin, in the rig's units; NaN without a label";
        clock.series(&module, ["labels", "a.u.", about], &binned.behavior)?;
    }
    if binned.trials.is_empty() {
        return Ok(());
    }
    // Counted from a trial's first bin, because the bin after its last may lie beyond a gap.
    let time = |first: usize, bin: usize| clock.seconds(clock.starts[first] + (bin - first) as u64);
    let trials = nwb::group(&root.create_group("intervals")?, "trials", "TimeIntervals", "Complete trials")?;
    Table::new(trials, &binned.trials)
        .numbers("start_time", "Seconds", |trial| time(trial.first, trial.first))?
        .numbers("stop_time", "Seconds", |trial| time(trial.first, trial.end))?
        .numbers("go_cue_time", "Seconds", |trial| time(trial.first, trial.go))?
        .numbers("target_dir_rad", "Counter-clockwise from +x", |trial| trial.direction.unwrap_or(f32::NAN))?
        .texts("result", "R is rewarded, F is failed", |trial| if trial.failed { "F" } else { "R" })?
        .finish(binned.trials.iter().map(|trial| trial.id as i64))
}

fn write_predictions(module: &H5Group, frames: &[Answered], clock: &Clock) -> Result<()> {
    let decoded = frames.iter().filter(|frame| frame.prediction.moves());
    let decoded = decoded.filter_map(|frame| Some((frame.bin?, &frame.prediction.values)));
    let outputs = decoded.clone().map(|(_, values)| values.len()).max().unwrap_or(0);
    if !(1..=super::history::MAX_OUTPUTS).contains(&outputs) {
        return Ok(());
    }
    let mut rows = vec![f32::NAN; clock.starts.len() * outputs];
    decoded.for_each(|(bin, values)| rows[bin * outputs..][..values.len()].copy_from_slice(values));
    clock.series(module, ["predictions", "a.u.", "The output in each bin; NaN where none was decoded"], &rows)
}
