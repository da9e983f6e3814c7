//! Results as people read them.

/// `number` to three significant digits, or to whole units if it has more.
pub fn rounded(number: f64) -> String {
    let decimals = if number == 0.0 { 0.0 } else { (2.0 - number.abs().log10().floor()).clamp(0.0, 4.0) };
    format!("{number:.*}", decimals as usize)
}
