//! Live and reserved memory over time, as SVG.

use ignis_mem::ByteSize;

const COLUMNS: usize = 800;
const HEIGHT: f64 = 300.0;

/// The state after one event.
pub struct Sample {
    pub seconds: Option<f64>,
    pub live: usize,
    pub reserved: usize,
}

/// Where the log's times are missing or all the same, events are spaced evenly instead.
pub fn draw(samples: &[Sample]) -> String {
    let times: Option<Vec<f64>> = samples.iter().map(|sample| sample.seconds).collect();
    let span =
        |times: &[f64]| times.last().zip(times.first()).map_or(0.0, |(end, start)| end - start);
    let (times, end) = match times.filter(|times| span(times) > 0.0) {
        Some(times) => (times.clone(), format!("{:.3} s", span(&times))),
        None => {
            ((0..samples.len()).map(|n| n as f64).collect(), format!("{} events", samples.len()))
        }
    };
    let (live, reserved) = crate::peaks(samples);
    let top = live.max(reserved).max(1);
    let area = |colour: &str, bytes: fn(&Sample) -> usize| {
        // Each column shows its highest value, so that no peak is lost.
        let (mut next, mut level) = (0, 0);
        let column = |x: usize| {
            let mut highest = level;
            while let Some(time) = times.get(next)
                && (time - times[0]) * COLUMNS as f64 <= span(&times) * (x + 1) as f64
            {
                level = bytes(&samples[next]);
                (highest, next) = (highest.max(level), next + 1);
            }
            format!("V{:.1}h1", HEIGHT * (1.0 - highest as f64 / top as f64))
        };
        let outline: String = (0..COLUMNS).map(column).collect();
        format!(r#"<path fill="{colour}" d="M0 {HEIGHT}{outline}V{HEIGHT}z"/>"#)
    };
    let (behind, before) = (area("#bcd3ea", |s| s.reserved), area("#1f5f9e", |s| s.live));
    let [top, live, reserved] = [top, live, reserved].map(ByteSize);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="-90 -40 910 370" font-family="sans-serif" font-size="13">
<title>Live and reserved memory over time</title>
<rect x="-90" y="-40" width="910" height="370" fill="white"/>
{behind}
{before}
<path d="M0 0V{HEIGHT}H{COLUMNS}" fill="none" stroke="#444"/>
<rect y="-28" width="12" height="12" fill="#1f5f9e"/><text x="18" y="-17">live, peak {live}</text>
<rect x="200" y="-28" width="12" height="12" fill="#bcd3ea"/><text x="218" y="-17">reserved, peak {reserved}</text>
<text x="-6" y="5" text-anchor="end">{top}</text><text x="-6" y="{HEIGHT}" text-anchor="end">0</text>
<text y="318">0</text><text x="{COLUMNS}" y="318" text-anchor="end">{end}</text>
</svg>
"##
    )
}
