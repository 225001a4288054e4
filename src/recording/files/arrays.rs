//! Named arrays, which is all that HDF5 and `.npz` need to have in common.

use std::ops::Range;

use anyhow::{Result, ensure};

/// Rows of numbers. A one-dimensional array has one column.
#[derive(Clone, Default)]
pub struct Matrix {
    pub columns: usize,
    pub values: Vec<f64>,
}

impl Matrix {
    pub fn len(&self) -> usize {
        self.values.len() / self.columns.max(1)
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(self.columns.max(1))
    }
}

pub trait Arrays {
    /// The names that start with a prefix, without it.
    fn names(&self, prefix: &str) -> Vec<String>;
    fn has(&self, name: &str) -> bool;
    fn numbers(&self, name: &str) -> Result<Matrix>;
    /// `None` if the array is not text.
    fn strings(&self, name: &str) -> Result<Option<Vec<String>>>;

    /// Text, or numbers as text.
    fn labels(&self, name: &str) -> Result<Vec<String>> {
        match self.strings(name)? {
            Some(texts) => Ok(texts.iter().map(|text| text.trim().into()).collect()),
            None => Ok(self.numbers(name)?.values.iter().map(f64::to_string).collect()),
        }
    }

    fn optional(&self, name: &str) -> Result<Option<Matrix>> {
        self.has(name).then(|| self.numbers(name)).transpose()
    }

    /// A table's column, and the values of each row: a column with an `_index` is ragged.
    fn column(&self, name: &str) -> Result<(Vec<f64>, Vec<Range<usize>>)> {
        let matrix = self.numbers(name)?;
        let ends = match self.optional(&format!("{name}_index"))? {
            Some(index) => index.values.iter().map(|&end| end as usize).collect(),
            None => Vec::from_iter(1..=matrix.len()),
        };
        ensure!(ends.is_sorted() && ends.last() <= Some(&matrix.len()), "{name}_index does not fit {name}");
        let starts = [0].iter().chain(&ends);
        let rows = starts.zip(&ends).map(|(start, end)| start * matrix.columns..end * matrix.columns);
        Ok((matrix.values, rows.collect()))
    }
}
