//! The parts of an HDF5 file that NWB keeps data in, with every size checked before it is read.

use std::{collections::BTreeMap, ops::Range, path::Path};

use anyhow::{Context, Result, ensure};
use rust_hdf5::{DatatypeMessage, H5Dataset, H5File, H5Group, LinkClass, StorageLayout};

use super::{
    ReadOptions,
    arrays::{Arrays, Matrix},
};

const ROOTS: [&str; 5] = ["acquisition", "processing", "units", "intervals", "general"];
const MAX_DEPTH: usize = 6;
const MAX_OBJECTS: usize = 100_000;
/// Deflate packs at most 1,032 bytes into one.
const MAX_EXPANSION: u64 = 1100;

pub struct Hdf5<'a> {
    file: H5File,
    file_bytes: u64,
    /// Each dataset's name, and the name it is stored under. Only these are ever opened, so that a
    /// file cannot make the reader follow a link to another file.
    datasets: BTreeMap<String, String>,
    options: &'a ReadOptions,
}

impl<'a> Hdf5<'a> {
    pub fn open(path: &Path, options: &'a ReadOptions) -> Result<Self> {
        let file = H5File::options().best_effort_locking().open(path);
        let file = file.context("not an NWB, .npz or spikeline recording, or damaged")?;
        let (mut datasets, mut links, mut objects) = (BTreeMap::new(), Vec::new(), 0);
        let mut groups = vec![(String::new(), file.root_group())];
        while let Some((prefix, group)) = groups.pop() {
            for name in group.link_names()? {
                objects += 1;
                ensure!(objects <= MAX_OBJECTS, "more than {MAX_OBJECTS} HDF5 objects");
                let path = format!("{prefix}{name}");
                let wanted = !prefix.is_empty() || ROOTS.contains(&name.as_str());
                if !wanted || name.contains('/') || path.matches('/').count() > MAX_DEPTH {
                    continue;
                }
                match group.link_class(&name)? {
                    LinkClass::Hard => match group.group(&name) {
                        Ok(child) => groups.push((path + "/", child)),
                        Err(_) => drop(datasets.insert(path.clone(), path)),
                    },
                    LinkClass::Soft { path: target } => links.push((path, target)),
                    _ => {}
                }
            }
        }
        for (path, target) in links {
            if let Some(stored) = datasets.get(target.trim_start_matches('/')) {
                datasets.insert(path, stored.clone());
            }
        }
        Ok(Self { file, file_bytes: path.metadata()?.len(), datasets, options })
    }

    /// A dataset with its rows and columns, if what it declares could be true of this file.
    fn dataset(&self, name: &str) -> Result<(H5Dataset, [usize; 2])> {
        let dataset =
            self.file.dataset(self.datasets.get(name).with_context(|| format!("{name} is missing"))?);
        let dataset = dataset.with_context(|| format!("cannot read {name}"))?;
        let elsewhere =
            dataset.storage_layout()? == StorageLayout::Virtual || !dataset.external_files()?.is_empty();
        ensure!(!elsewhere, "{name} is stored in another file");
        let shape = dataset.shape()?;
        let product = |lengths: &[u64]| lengths.iter().fold(1u64, |all, &one| all.saturating_mul(one));
        for lengths in [&shape, &dataset.chunk_dims().unwrap_or_default()] {
            let bytes = product(lengths).saturating_mul(dataset.element_size() as u64);
            ensure!(
                bytes / MAX_EXPANSION <= self.file_bytes,
                "{name} declares more data than the file holds"
            );
        }
        let chunk = product(&dataset.chunk_dims().unwrap_or_default()) as usize;
        self.options.admit(name, &[chunk], dataset.element_size())?;
        let (rows, rest) = shape.split_first().unwrap_or((&1, &[]));
        Ok((dataset, [*rows as usize, product(rest) as usize]))
    }

    pub fn shape(&self, name: &str) -> Result<[usize; 2]> {
        Ok(self.dataset(name)?.1)
    }

    /// Some rows of a dataset that may be too large to hold as `f64` all at once.
    pub fn rows(&self, name: &str, rows: Range<usize>) -> Result<Vec<f64>> {
        let (dataset, [_, columns]) = self.dataset(name)?;
        self.options.admit(name, &[rows.len(), columns], 8)?;
        let mut lengths = dataset.shape()?;
        let mut starts = vec![0; lengths.len()];
        ensure!(!lengths.is_empty(), "{name} is a single value");
        (starts[0], lengths[0]) = (rows.start as u64, rows.len() as u64);
        let values = match is_float(&dataset)? {
            true => dataset.read_numeric_slice_as(&starts, &lengths),
            false => dataset.read_numeric_slice_as(&starts, &lengths).map(widen),
        };
        values.with_context(|| format!("cannot read {name}"))
    }

    pub fn number_attribute(&self, name: &str, attribute: &str) -> Result<Option<f64>> {
        let dataset = self.dataset(name)?.0;
        if !dataset.attr_names()?.iter().any(|name| name == attribute) {
            return Ok(None);
        }
        let found = dataset.attr(attribute)?;
        let values = found.read_numeric_as::<f64>().or_else(|_| found.read_numeric_as().map(widen));
        Ok(values.with_context(|| format!("cannot read the {attribute} of {name}"))?.first().copied())
    }

    pub fn text_attribute(&self, name: &str, attribute: &str) -> Option<String> {
        let found = match self.has(name) {
            true => self.dataset(name).ok()?.0.attr(attribute),
            false => self.group(name)?.attr(attribute),
        };
        found.ok()?.read_strings_lossy().ok()?.into_iter().next()
    }

    fn group(&self, name: &str) -> Option<H5Group> {
        self.file.root_group().group(name).ok()
    }
}

fn is_float(dataset: &H5Dataset) -> Result<bool> {
    Ok(matches!(dataset.datatype()?, DatatypeMessage::FloatingPoint { .. }))
}

fn widen(integers: Vec<i64>) -> Vec<f64> {
    integers.into_iter().map(|integer| integer as f64).collect()
}

impl Arrays for Hdf5<'_> {
    fn names(&self, prefix: &str) -> Vec<String> {
        let names = self.datasets.range(prefix.to_owned()..).map_while(|(name, _)| name.strip_prefix(prefix));
        names.map(Into::into).collect()
    }

    fn has(&self, name: &str) -> bool {
        self.datasets.contains_key(name)
    }

    fn numbers(&self, name: &str) -> Result<Matrix> {
        let (dataset, [rows, columns]) = self.dataset(name)?;
        self.options.admit(name, &[rows, columns], dataset.element_size().max(8))?;
        let values = match dataset.datatype()? {
            DatatypeMessage::FloatingPoint { .. } => dataset.read_numeric_as(),
            // Before NWB 2.0 was final, an index held a region reference for each row.
            DatatypeMessage::Reference { .. } => dataset.read_references().map(|regions| {
                let last =
                    regions.iter().map(|region| region.bounds().and_then(|(_, last)| last.first().copied()));
                let ends = last.scan(0.0, |end, last| {
                    *end = last.map_or(*end, |last| last as f64 + 1.0);
                    Some(*end)
                });
                ends.collect()
            }),
            _ => dataset.read_numeric_as().map(widen),
        };
        Ok(Matrix { columns, values: values.with_context(|| format!("cannot read {name}"))? })
    }

    fn strings(&self, name: &str) -> Result<Option<Vec<String>>> {
        let (dataset, shape) = self.dataset(name)?;
        self.options.admit(name, &shape, dataset.element_size().max(256))?;
        match dataset.datatype()? {
            DatatypeMessage::FixedString { .. } => {}
            DatatypeMessage::VarLenString { .. } => {
                // Each element starts with its length, and all of them may point to one long string.
                let elements = dataset.read_raw_bytes()?;
                let lengths = elements.chunks(dataset.element_size().max(4)).filter_map(<[u8]>::first_chunk);
                self.options.admit(
                    name,
                    &[lengths.map(|&word| u32::from_le_bytes(word) as usize).sum()],
                    1,
                )?;
            }
            _ => return Ok(None),
        }
        dataset.read_strings_lossy().map(Some).with_context(|| format!("cannot read {name}"))
    }
}
