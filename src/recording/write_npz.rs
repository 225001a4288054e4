//! A gap-free recording as NumPy arrays, under the names that `open` reads.

use std::io::{self, Seek, Write};

use npyz::{AutoSerialize, WriterBuilder, npz::NpzWriter};

use super::{Recording, Trial};

fn put<T: AutoSerialize + Copy>(
    archive: &mut NpzWriter<impl Write + Seek>,
    name: &str,
    columns: &[usize],
    values: &[T],
) -> io::Result<()> {
    let rows = values.len() / columns.iter().product::<usize>();
    let shape: Vec<u64> = [rows].iter().chain(columns).map(|&size| size as u64).collect();
    let mut array = archive.array(name, Default::default())?.default_dtype().shape(&shape).begin_nd()?;
    array.extend(values.iter().copied())?;
    array.finish()
}

pub fn write_npz(recording: &Recording, file: impl Write + Seek) -> io::Result<()> {
    let archive = &mut NpzWriter::new(file);
    put(archive, "counts", &[recording.units], &recording.counts)?;
    put(archive, "behavior", &[recording.outputs], &recording.behavior)?;
    put(archive, "bin_ms", &[], &[f64::from(recording.bin_us) / 1e3])?;
    let seconds = |bin: usize| bin as f64 * f64::from(recording.bin_us) / 1e6;
    let mut column = |name: &str, of: &dyn Fn(&Trial) -> f64| {
        put(archive, name, &[], &recording.trials.iter().map(of).collect::<Vec<_>>())
    };
    column("trial_start_time", &|trial| seconds(trial.first))?;
    column("trial_go_cue_time", &|trial| seconds(trial.go))?;
    column("trial_stop_time", &|trial| seconds(trial.end))?;
    column("trial_target_dir", &|trial| trial.direction.map_or(f64::NAN, f64::from))?;
    column("trial_success", &|trial| f64::from(!trial.failed))?;
    archive.zip_writer().finish()?.flush()
}
