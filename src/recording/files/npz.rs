//! NumPy's `.npz`, with the arrays that `docs/files.md` lists.

use std::{
    cell::RefCell,
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, Deserialize, NpyFile, Order, TypeChar, npz::NpzArchive};

use super::{
    Contents, ReadOptions,
    arrays::{Arrays, Matrix},
    list,
    series::Series,
    session::{Counts, Session, Spikes},
    trials,
};

/// NumPy refuses longer headers too.
const MAX_HEADER_BYTES: u32 = 10_000;

struct Npz<'a> {
    archive: RefCell<NpzArchive<BufReader<File>>>,
    names: Vec<String>,
    options: &'a ReadOptions,
}

pub fn read(path: &Path, options: &ReadOptions, contents: &mut Contents) -> Result<Session> {
    contents.format = "npz";
    let archive = NpzArchive::open(path).context("the .npz file is damaged")?;
    let mut names: Vec<String> = archive.array_names().map(Into::into).collect();
    names.sort();
    let npz = Npz { archive: archive.into(), names, options };
    let spikes = npz.spikes()?;
    let name = options.behavior.as_deref().unwrap_or("behavior");
    let mut behavior = Vec::new();
    contents.behavior_series = npz.has("behavior").then(|| "behavior".into()).into_iter().collect();
    if npz.has(name) {
        contents.behavior = Some(name.into());
        behavior.push(npz.series(name, &spikes)?);
    } else {
        // A misspelt array must not pass for a file without behaviour.
        let known = ["counts", "bin_ms", "bin_times", "spike_times", "spike_units", "area", "eval_mask"];
        if npz.names.iter().any(|name| !known.contains(&name.as_str()) && !name.starts_with("trial_"))
            || options.behavior.is_some()
        {
            let message = format!(
                "there is no array {name:?}; choose with --behavior (or none) from: {}",
                list(&npz.names)
            );
            contents.undecided.extend((name != "none").then_some(message));
        }
    }
    let areas = if npz.has("area") { npz.labels("area")? } else { Vec::new() };
    Ok(Session {
        areas: areas.into_iter().map(|area| vec![area]).collect(),
        behavior,
        behavior_sets_bins: false,
        scored: npz.has("eval_mask").then(|| npz.series("eval_mask", &spikes)).transpose()?,
        observed: Vec::new(),
        trials: trials::read(&npz, "trial_", options, contents)?,
        spikes,
    })
}

impl Npz<'_> {
    fn spikes(&self) -> Result<Spikes> {
        if self.options.counts.is_none() && self.has("spike_times") {
            let (times, units) = (self.numbers("spike_times")?.values, self.numbers("spike_units")?.values);
            ensure!(times.len() == units.len(), "spike_times and spike_units differ in length");
            let valid = |unit: &f64| unit.fract() == 0.0 && (0.0..65536.0).contains(unit);
            ensure!(units.iter().all(valid), "spike_units must be whole numbers from 0 to 65535");
            let mut spikes: Vec<_> = units.iter().map(|&unit| unit as usize).zip(times).collect();
            spikes.sort_by_key(|&(unit, _)| unit);
            let from = |unit| spikes.partition_point(|spike| spike.0 < unit);
            let listed = if self.has("area") { self.labels("area")?.len() } else { 0 };
            let units = spikes.last().map_or(0, |last| last.0 + 1).max(listed);
            let ranges = (0..units).map(|unit| from(unit)..from(unit + 1)).collect();
            return Ok(Spikes::Times(spikes.iter().map(|spike| spike.1).collect(), ranges));
        }
        let name = self.options.counts.as_deref().unwrap_or("counts");
        ensure!(
            self.has(name),
            "there is neither {name} nor spike_times; the arrays are: {}",
            list(&self.names)
        );
        let matrix = self.numbers(name)?;
        let stated = self.optional("bin_ms")?.and_then(|ms| ms.values.first().map(|ms| ms / 1e3));
        let seconds = match self.optional("bin_times")? {
            Some(times) => times.values,
            None => {
                let width = stated.or(self.options.bin_us.map(|us| f64::from(us) / 1e6));
                let width = width.context("counts need a bin_ms array, or --bin-ms")?;
                (0..matrix.len()).map(|bin| bin as f64 * width).collect()
            }
        };
        let mut counts = Counts::new(matrix.columns, seconds, stated)?;
        counts.extend(&matrix.values)?;
        Ok(Spikes::Binned(counts))
    }

    /// An array at its own times, or else with one row for each bin of counts.
    fn series(&self, name: &str, spikes: &Spikes) -> Result<Series> {
        let samples = self.numbers(name)?;
        ensure!(name != "eval_mask" || samples.columns == 1, "{name} has more than one column");
        match (self.optional(&format!("{name}_times"))?, spikes) {
            (Some(times), _) => Series::new(name, &times.values, samples),
            (None, Spikes::Binned(counts)) => Series::new(name, &counts.seconds, samples),
            (None, Spikes::Times(..)) => bail!("with spike_times, {name} needs {name}_times"),
        }
    }

    /// Hands an array to `read` with its type and size, once the header is known to be harmless.
    fn with<T>(&self, name: &str, read: impl FnOnce(Npy, TypeChar, u64) -> Result<T>) -> Result<T> {
        ensure!(self.has(name), "{name} is missing; the arrays are: {}", list(&self.names));
        let mut archive = self.archive.borrow_mut();
        let checked = || {
            let mut member = archive.zip_archive().by_name(&format!("{name}.npy"))?;
            self.options.admit(name, &[member.size() as usize], 1)?;
            // Reading to the end is what verifies the checksum.
            let (mut bytes, size) = (Vec::new(), member.size());
            member.by_ref().take(size + 1).read_to_end(&mut bytes)?;
            let header = match bytes[..] {
                [_, _, _, _, _, _, 1, _, a, b, ..] => u32::from_le_bytes([a, b, 0, 0]),
                [_, _, _, _, _, _, _, _, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]),
                _ => u32::MAX,
            };
            // The header's parser takes exponential time on nested brackets, which a plain array never has.
            let brackets = bytes.iter().skip(10).take(header as usize).filter(|byte| b"([{".contains(byte));
            ensure!(header <= MAX_HEADER_BYTES && brackets.count() <= 3, "not a plain array");
            let array = NpyFile::new(&bytes[..])?;
            let DType::Plain(kind) = array.dtype() else { bail!("not a plain array") };
            let shape: Vec<_> = array.shape().iter().map(|&length| length as usize).collect();
            ensure!(shape.len() <= 2, "more than two dimensions");
            self.options.admit(name, &shape, kind.num_bytes().unwrap_or(0).max(8))?;
            ensure!(kind.type_char() != TypeChar::Object, "it holds Python objects; save numbers or strings");
            let declared = array.len().saturating_mul(kind.num_bytes().unwrap_or(0).max(1) as u64);
            ensure!(declared <= size, "it declares more data than it holds");
            read(array, kind.type_char(), kind.size_field())
        };
        checked().with_context(|| format!("cannot read {name}"))
    }
}

type Npy<'a> = NpyFile<&'a [u8]>;

fn converted<T: Deserialize, U>(array: Npy, convert: fn(T) -> U) -> Result<Vec<U>> {
    Ok(array.data()?.map(|value| value.map(convert)).collect::<Result<_, _>>()?)
}

impl Arrays for Npz<'_> {
    fn names(&self, prefix: &str) -> Vec<String> {
        self.names.iter().filter_map(|name| name.strip_prefix(prefix)).map(Into::into).collect()
    }

    fn has(&self, name: &str) -> bool {
        self.names.binary_search_by(|known| known.as_str().cmp(name)).is_ok()
    }

    fn numbers(&self, name: &str) -> Result<Matrix> {
        self.with(name, |array, kind, size| {
            let columns = array.shape().get(1).map_or(1, |&columns| columns as usize);
            let by_column = array.order() == Order::Fortran;
            let mut values = match (kind, size) {
                (TypeChar::Bool, _) => converted::<bool, _>(array, f64::from),
                (TypeChar::Uint, 1) => converted::<u8, _>(array, f64::from),
                (TypeChar::Uint, 2) => converted::<u16, _>(array, f64::from),
                (TypeChar::Uint, 4) => converted::<u32, _>(array, f64::from),
                (TypeChar::Uint, 8) => converted(array, |value: u64| value as f64),
                (TypeChar::Int, 1) => converted::<i8, _>(array, f64::from),
                (TypeChar::Int, 2) => converted::<i16, _>(array, f64::from),
                (TypeChar::Int, 4) => converted::<i32, _>(array, f64::from),
                (TypeChar::Int, 8) => converted(array, |value: i64| value as f64),
                (TypeChar::Float, 4) => converted::<f32, _>(array, f64::from),
                (TypeChar::Float, 8) => converted::<f64, _>(array, f64::from),
                _ => bail!("it must hold integers, float32 or float64"),
            }?;
            if by_column && columns > 1 {
                let rows = values.len() / columns;
                values = (0..values.len()).map(|at| values[at % columns * rows + at / columns]).collect();
            }
            Ok(Matrix { columns, values })
        })
    }

    fn strings(&self, name: &str) -> Result<Option<Vec<String>>> {
        self.with(name, |array, kind, _| {
            self.options.admit(name, &[array.len() as usize], 256)?;
            let text = matches!(kind, TypeChar::UnicodeStr | TypeChar::ByteStr);
            text.then(|| converted::<String, _>(array, String::from)).transpose()
        })
    }
}
