//! Ridge regression that shares its heavy products among folds and penalties.

use std::ops::Range;

use faer::{
    Accum, Mat, MatRef, Par, Side,
    linalg::{
        matmul::triangular::{BlockStructure, matmul},
        solvers::Solve,
    },
};
use rayon::prelude::*;

/// Samples are columns, in both the features and the targets.
pub struct Ridge<'a> {
    features: MatRef<'a, f32>,
    targets: MatRef<'a, f32>,
    folds: &'a [Range<usize>],
    /// Features by targets, for each fold.
    covariances: Vec<Mat<f32>>,
    products: Products,
}

/// Lower triangles only.
enum Products {
    /// Features by features, for each fold.
    Primal(Vec<Mat<f32>>),
    /// Samples by samples, where those are fewer.
    Dual(Mat<f32>),
}

fn times_own_transpose(matrix: MatRef<f32>) -> Mat<f32> {
    let mut product = Mat::zeros(matrix.nrows(), matrix.nrows());
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(&mut product, lower, Accum::Replace, matrix, full, matrix.transpose(), full, 1.0, Par::Seq);
    product
}

/// Solves `(matrix + penalty) x = right`, reading the lower triangle.
pub fn solve_penalised(mut matrix: Mat<f32>, penalty: f32, right: Mat<f32>) -> Mat<f32> {
    matrix.diagonal_mut().column_vector_mut().iter_mut().for_each(|value| *value += penalty);
    // Rounding can defeat a tiny penalty. Zero weights then lose the cross-validation.
    matrix
        .llt(Side::Lower)
        .map_or_else(|_| Mat::zeros(right.nrows(), right.ncols()), |factors| factors.solve(&right))
}

impl<'a> Ridge<'a> {
    pub fn new(features: MatRef<'a, f32>, targets: MatRef<'a, f32>, folds: &'a [Range<usize>]) -> Self {
        let products = if features.nrows() <= features.ncols() {
            Products::Primal(
                folds.iter().map(|fold| times_own_transpose(features.get(.., fold.clone()))).collect(),
            )
        } else {
            Products::Dual(times_own_transpose(features.transpose()))
        };
        let covariance =
            |fold: &Range<usize>| features.get(.., fold.clone()) * targets.get(.., fold.clone()).transpose();
        Self { features, targets, folds, covariances: folds.iter().map(covariance).collect(), products }
    }

    /// `[features, targets]`: their summed products over all folds but one.
    pub fn covariance(&self, without: Option<usize>) -> Mat<f32> {
        let mut sum = Mat::zeros(self.features.nrows(), self.targets.nrows());
        self.others(without).for_each(|fold| sum += &self.covariances[fold]);
        sum
    }

    /// `[features, targets]`: the weights that fit all folds but one.
    pub fn fit(&self, without: Option<usize>, penalty: f32) -> Mat<f32> {
        match &self.products {
            Products::Primal(grams) => {
                let size = self.features.nrows();
                let mut gram = Mat::zeros(size, size);
                for column in 0..size {
                    for fold in self.others(without) {
                        let part = &grams[fold].col_as_slice(column)[column..];
                        gram.col_as_slice_mut(column)[column..]
                            .iter_mut()
                            .zip(part)
                            .for_each(|(sum, part)| *sum += part);
                    }
                }
                solve_penalised(gram, penalty, self.covariance(without))
            }
            Products::Dual(kernel) => {
                let used: Vec<usize> =
                    self.others(without).flat_map(|fold| self.folds[fold].clone()).collect();
                let part =
                    Mat::from_fn(used.len(), used.len(), |row, column| kernel[(used[row], used[column])]);
                let targets = Mat::from_fn(used.len(), self.targets.nrows(), |row, target| {
                    self.targets[(target, used[row])]
                });
                let solved = solve_penalised(part, penalty, targets);
                let mut shares = Mat::zeros(self.features.ncols(), self.targets.nrows());
                used.iter()
                    .enumerate()
                    .for_each(|(row, &sample)| shares.row_mut(sample).copy_from(solved.row(row)));
                self.features * shares
            }
        }
    }

    /// `[targets, samples]`: each fold predicted by a fit to the others.
    pub fn cross_validate(&self, penalty: f32) -> Mat<f32> {
        let weights: Vec<_> =
            (0..self.folds.len()).into_par_iter().map(|fold| self.fit(Some(fold), penalty)).collect();
        self.predict_folds(&weights)
    }

    /// `[targets, samples]`: each fold predicted by its own weights, given in the folds' order.
    pub fn predict_folds<'w>(&self, weights: impl IntoIterator<Item = &'w Mat<f32>>) -> Mat<f32> {
        let mut predicted = Mat::zeros(self.targets.nrows(), self.targets.ncols());
        for (fold, weights) in self.folds.iter().zip(weights) {
            predicted
                .get_mut(.., fold.clone())
                .copy_from(weights.transpose() * self.features.get(.., fold.clone()));
        }
        predicted
    }

    fn others(&self, without: Option<usize>) -> impl Iterator<Item = usize> + use<> {
        (0..self.folds.len()).filter(move |&fold| Some(fold) != without)
    }
}

/// Subtracts each row's mean, and returns the means.
pub fn centre_rows(matrix: &mut Mat<f32>) -> Vec<f32> {
    let mut means = vec![0.0; matrix.nrows()];
    let share = 1.0 / matrix.ncols() as f32;
    for column in 0..matrix.ncols() {
        means.iter_mut().zip(matrix.col_as_slice(column)).for_each(|(mean, value)| *mean += share * value);
    }
    for column in 0..matrix.ncols() {
        matrix.col_as_slice_mut(column).iter_mut().zip(&means).for_each(|(value, mean)| *value -= mean);
    }
    means
}

/// What to multiply each unit by to standardise it. The floor keeps a unit that hardly fires from
/// being blown up.
pub fn standardising_scales(spreads: &[f32]) -> Vec<f32> {
    let floor = 0.3 * spreads.iter().sum::<f32>() / spreads.len() as f32;
    spreads.iter().map(|spread| 1.0 / (spread + floor).max(1e-6)).collect()
}

pub fn scale_rows(matrix: &mut Mat<f32>, scales: &[f32]) {
    for column in 0..matrix.ncols() {
        matrix.col_as_slice_mut(column).iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_solve_the_normal_equations() {
        for size in [5, 40] {
            let features =
                Mat::from_fn(size, 24, |row, column| ((row * 31 + column * column * 7) % 11) as f32 - 5.0);
            let targets = Mat::from_fn(2, 24, |row, column| (column as f32 + row as f32).sin());
            let weights =
                Ridge::new(features.as_ref(), targets.as_ref(), &[0..8, 8..16, 16..24]).fit(Some(0), 3.0);
            let (x, y) = (features.get(.., 8..), targets.get(.., 8..));
            let gradient = x * (x.transpose() * &weights - y.transpose()) + faer::Scale(3.0f32) * &weights;
            assert!(weights.norm_max() > 1e-3 && gradient.norm_max() < 1e-3, "{size} features");
        }
    }
}
