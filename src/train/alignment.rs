//! Losses that draw two sets of features, each `[samples, width]`, towards one distribution.

use burn::tensor::Tensor;

/// Multiples of the bandwidth. Several kernels make its exact choice matter little.
const KERNEL_WIDTHS: [f32; 3] = [0.5, 1.0, 2.0];

/// Squared maximum mean discrepancy, biased, with the mean of Gaussian kernels `exp(-d² / width)`.
/// The bandwidth is the mean squared distance between two different samples.
pub fn mmd(source: Tensor<2>, target: Tensor<2>) -> Tensor<1> {
    let (sources, targets) = (source.dims()[0], target.dims()[0]);
    let all = Tensor::cat(vec![source, target], 0);
    let norms = (all.clone() * all.clone()).sum_dim(1);
    let distances = norms.clone() + norms.transpose() - all.clone().matmul(all.transpose()) * 2.0;
    let pairs = ((sources + targets) * (sources + targets - 1)) as f32;
    let relative = distances.clone() / (distances.detach().sum() / pairs + 1e-12).unsqueeze();
    let [narrow, middle, wide] = KERNEL_WIDTHS.map(|width| (relative.clone() / -width).exp());
    let kernel = (narrow + middle + wide) / KERNEL_WIDTHS.len() as f32;
    let mean = |(row, rows), (column, columns)| {
        kernel.clone().narrow(0, row, rows).narrow(1, column, columns).mean()
    };
    let (source, target) = ((0, sources), (sources, targets));
    mean(source, source) + mean(target, target) - mean(source, target) * 2.0
}

/// The squared Frobenius distance between the two sample covariances, over `4 × width²`.
pub fn coral(source: Tensor<2>, target: Tensor<2>) -> Tensor<1> {
    let width = source.dims()[1];
    let [source, target] = [source, target].map(|features| {
        let (samples, centred) = (features.dims()[0], features.clone() - features.mean_dim(0));
        centred.clone().transpose().matmul(centred) / (samples - 1) as f32
    });
    let difference = source - target;
    (difference.clone() * difference).sum() / (4 * width * width) as f32
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;
    use crate::model::layers::{floats, tensor};

    fn points(values: &[f32]) -> Tensor<2> {
        tensor(values.to_vec(), [values.len() / 2, 2], &Device::flex())
    }

    #[test]
    fn mmd_matches_a_worked_example() {
        // Two coincident source points and one target at distance 5. Four of the six ordered pairs have
        // d² = 25, so the bandwidth is 50/3 and d²/bandwidth is 1.5. Within each set the kernel is 1,
        // and across them it is (e^-3 + e^-1.5 + e^-0.75) / 3 = 0.248428. So 1 + 1 - 2 × 0.248428.
        let value = floats(mmd(points(&[0.0, 0.0, 0.0, 0.0]), points(&[3.0, 4.0])))[0];
        assert!((value - 1.503_144).abs() < 1e-5, "{value}");
        let same = [1.0, 2.0, -3.0, 0.5];
        assert!(floats(mmd(points(&same), points(&same)))[0].abs() < 1e-6);
    }

    #[test]
    fn coral_matches_a_worked_example() {
        // The covariances are [[2, 2], [2, 2]] and [[0, 0], [0, 4]]: (4 + 4 + 4 + 4) / (4 × 2²).
        let value = floats(coral(points(&[0.0, 0.0, 2.0, 2.0]), points(&[7.0, 0.0, 7.0, 2.0, 7.0, 4.0])))[0];
        assert!((value - 1.0).abs() < 1e-6, "{value}");
    }
}
