//! The statistics and the host-side method that every suite shares.

use anyhow::Result;

const HOST_BATCHES: usize = 21;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// Runs the sides in turn, so that drift touches them alike, and gives each one's median.
///
/// A side runs one batch and returns its time for one operation. The first round only warms up.
pub fn alternate(sides: &mut [&mut dyn FnMut() -> Result<f64>]) -> Result<Vec<f64>> {
    let mut times = vec![Vec::new(); sides.len()];
    for _ in 0..=HOST_BATCHES {
        for (side, times) in sides.iter_mut().zip(&mut times) {
            times.push(side()?);
        }
    }
    Ok(times.into_iter().map(|mut times| median(times.split_off(1))).collect())
}
