//! Just enough of NWB's types to write series and tables.

use anyhow::Result;
use rust_hdf5::{H5Dataset, H5Group, H5Type, VarLenUnicode};

const CHUNK_VALUES: u64 = 1 << 18;

pub fn group(parent: &H5Group, name: &str, kind: &str, description: &str) -> Result<H5Group> {
    let group = parent.create_group(name)?;
    group.set_attr_string("neurodata_type", kind)?;
    group.set_attr_string("namespace", if kind == "DynamicTable" { "hdmf-common" } else { "core" })?;
    if !description.is_empty() {
        group.set_attr_string("description", description)?;
    }
    Ok(group)
}

pub fn text(parent: &H5Group, name: &str, value: &str) -> Result<()> {
    parent.write_vlen_strings_nd(name, &[&storable(value)], &[])?;
    Ok(())
}

/// HDF5 ends a string at its first NUL.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{2400}")
}

fn array<T: H5Type>(parent: &H5Group, name: &str, shape: &[u64], values: &[T]) -> Result<H5Dataset> {
    let mut builder = parent.new_dataset::<T>().shape(shape);
    if values.len() > 1024 {
        let mut chunk = shape.to_vec();
        chunk[0] = chunk[0].min(CHUNK_VALUES / shape.get(1).unwrap_or(&1));
        builder = builder.chunk(&chunk).shuffle_deflate(4);
    }
    let dataset = builder.create(name)?;
    dataset.write_raw(values)?;
    Ok(dataset)
}

fn annotate(dataset: &H5Dataset, texts: &[(&str, &str)]) -> Result<()> {
    for (name, value) in texts {
        dataset.new_attr::<VarLenUnicode>().shape(()).create(name)?.write_string(value)?;
    }
    Ok(())
}

fn number<T: H5Type + 'static>(dataset: &H5Dataset, name: &str, value: T) -> Result<()> {
    Ok(dataset.new_attr::<T>().shape(()).create(name)?.write_numeric(&value)?)
}

/// When each bin starts, counted in bins from the start of the session.
pub struct Clock {
    pub bin_us: u32,
    pub starts: Vec<u64>,
}

impl Clock {
    pub fn seconds(&self, bins: u64) -> f64 {
        bins as f64 * f64::from(self.bin_us) / 1e6
    }

    /// A TimeSeries with one row for each bin.
    pub fn series<T: H5Type>(
        &self,
        parent: &H5Group,
        [name, unit, about]: [&str; 3],
        values: &[T],
    ) -> Result<()> {
        let (series, bins) = (group(parent, name, "TimeSeries", about)?, self.starts.len() as u64);
        let data = array(&series, "data", &[bins, values.len() as u64 / bins], values)?;
        annotate(&data, &[("unit", unit)])?;
        for (name, value) in [("conversion", 1.0), ("resolution", -1.0), ("bin_width_s", self.seconds(1))] {
            number(&data, name, value)?;
        }
        let times = if self.starts.is_sorted_by(|before, after| before + 1 == *after) {
            let start = series.new_dataset::<f64>().scalar().create("starting_time")?;
            start.write_raw(&[self.seconds(self.starts[0])])?;
            number(&start, "rate", 1.0 / self.seconds(1))?;
            start
        } else {
            let seconds = Vec::from_iter(self.starts.iter().map(|&start| self.seconds(start)));
            let times = array(&series, "timestamps", &[bins], &seconds)?;
            number(&times, "interval", 1i32)?;
            times
        };
        annotate(&times, &[("unit", "seconds")])
    }
}

/// A DynamicTable, written a column at a time.
pub struct Table<'a, Row> {
    group: H5Group,
    rows: &'a [Row],
    columns: Vec<&'static str>,
}

impl<'a, Row> Table<'a, Row> {
    pub fn new(group: H5Group, rows: &'a [Row]) -> Self {
        Self { group, rows, columns: Vec::new() }
    }

    fn add(mut self, name: &'static str, description: &str, dataset: &H5Dataset) -> Result<Self> {
        describe(dataset, "VectorData", description)?;
        self.columns.push(name);
        Ok(self)
    }

    fn vector<T: H5Type>(&self, name: &str, values: impl Iterator<Item = T>) -> Result<H5Dataset> {
        let values = Vec::from_iter(values);
        array(&self.group, name, &[values.len() as u64], &values)
    }

    pub fn numbers<T: H5Type>(self, name: &'static str, about: &str, of: impl Fn(&Row) -> T) -> Result<Self> {
        let dataset = self.vector(name, self.rows.iter().map(of))?;
        self.add(name, about, &dataset)
    }

    pub fn texts(self, name: &'static str, about: &str, of: impl Fn(&Row) -> &str) -> Result<Self> {
        let texts = Vec::from_iter(self.rows.iter().map(|row| storable(of(row))));
        let dataset =
            self.group.write_vlen_strings(name, &Vec::from_iter(texts.iter().map(String::as_str)))?;
        self.add(name, about, &dataset)
    }

    pub fn lists<T: H5Type>(
        self,
        name: &'static str,
        about: &str,
        of: impl Fn(&Row) -> &[T],
    ) -> Result<Self> {
        // NWB's tools stumble over a column without a single value.
        if self.rows.iter().all(|row| of(row).is_empty()) {
            return Ok(self);
        }
        let dataset = self.vector(name, self.rows.iter().flat_map(&of).copied())?;
        let ends = self.rows.iter().scan(0u64, |end, row| {
            *end += of(row).len() as u64;
            Some(*end)
        });
        let index = self.vector(&format!("{name}_index"), ends)?;
        describe(&index, "VectorIndex", &format!("Where each row of {name} ends"))?;
        let target = index.new_attr::<u64>().shape(()).create("target")?;
        target.write_object_references(&[&format!("{}/{name}", self.group.name())])?;
        self.add(name, about, &dataset)
    }

    pub fn finish(self, ids: impl Iterator<Item = i64>) -> Result<()> {
        let ids = self.vector("id", ids.take(self.rows.len()))?;
        annotate(&ids, &[("neurodata_type", "ElementIdentifiers"), ("namespace", "hdmf-common")])?;
        Ok(self.group.set_attr_string_array("colnames", &self.columns)?)
    }
}

fn describe(column: &H5Dataset, kind: &str, description: &str) -> Result<()> {
    annotate(column, &[("neurodata_type", kind), ("namespace", "hdmf-common"), ("description", description)])
}
