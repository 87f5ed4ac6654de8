//! The measure by which the suites check a result before timing it.

/// ‖got − exact‖ ÷ ‖exact‖ over pairs of (got, exact).
pub fn relative_error(pairs: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let add = |(error, size), (got, exact): (f64, f64)| {
        (error + (got - exact).powi(2), size + exact * exact)
    };
    let (error, size): (f64, f64) = pairs.into_iter().fold((0.0, 0.0), add);
    (error / size).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unwritten_element_is_within_no_tolerance() {
        assert!((relative_error([(3.0, 3.0), (4.5, 4.0)]) - 0.1).abs() < 1e-15);
        assert!(relative_error([(3.0, 3.0), (f64::NAN, 4.0)]).is_nan());
    }
}
