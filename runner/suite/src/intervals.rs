//! Intervals at 95% for scores over tasks.

use fastrand::Rng;

const DRAWS: usize = 2000;
/// The normal quantile.
const Z: f64 = 1.959_964;

/// Wilson's, for a mean of `count` values from 0 to 1.
pub fn wilson(rate: f64, count: usize) -> [f64; 2] {
    let count = count as f64;
    let (middle, scale) = (rate + Z * Z / (2.0 * count), 1.0 + Z * Z / count);
    let spread = Z * (rate * (1.0 - rate) / count + Z * Z / (4.0 * count * count)).sqrt();
    [middle - spread, middle + spread].map(|end| (end / scale).clamp(0.0, 1.0))
}

/// The mean of values with weights, and its bootstrap. The seed is fixed, so the same trials give the same report.
pub fn bootstrap(weighted: &[(f64, f64)]) -> (f64, [f64; 2]) {
    let mean = |all: &mut dyn Iterator<Item = (f64, f64)>| {
        let (sum, total) =
            all.fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + value * weight, total + weight));
        sum / total
    };
    let mut rng = Rng::with_seed(0);
    let mut means = Vec::from_iter(
        (0..DRAWS).map(|_| mean(&mut weighted.iter().map(|_| weighted[rng.usize(..weighted.len())]))),
    );
    means.sort_by(f64::total_cmp);
    (mean(&mut weighted.iter().copied()), [means[DRAWS / 40], means[DRAWS - 1 - DRAWS / 40]])
}
