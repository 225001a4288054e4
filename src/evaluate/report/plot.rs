//! Plots as inline SVG, so that a report needs no script.

use std::ops::RangeInclusive;

/// Room for the axes: left, right, top, bottom.
const MARGINS: [f32; 4] = [46.0, 14.0, 22.0, 36.0];

pub struct Plot {
    size: [f32; 2],
    x: RangeInclusive<f32>,
    y: RangeInclusive<f32>,
    marks: String,
}

/// The finite values' range, widened to hold `least` and never empty.
pub fn extent(values: impl IntoIterator<Item = f32>, least: RangeInclusive<f32>) -> RangeInclusive<f32> {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let (low, high) = finite.fold(least.into_inner(), |(low, high), value| (low.min(value), high.max(value)));
    low..=if high > low { high } else { low + 1.0 }
}

/// A few round numbers within a range, with their texts.
pub fn ticks(range: &RangeInclusive<f32>) -> Vec<(f32, String)> {
    let rough = (range.end() - range.start()) / 5.5;
    let power = rough.log10().floor();
    let steps = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * 10f32.powf(power));
    let step = steps.into_iter().find(|&step| step >= rough).unwrap_or(rough);
    let decimals = (-step.log10() - 1e-3).ceil().max(0.0) as usize;
    let places = (range.start() / step).ceil() as i32..=(range.end() / step + 1e-3).floor() as i32;
    places.map(|place| place as f32 * step).map(|value| (value, format!("{value:.decimals$}"))).collect()
}

impl Plot {
    pub fn new(size: [f32; 2], x: RangeInclusive<f32>, y: RangeInclusive<f32>) -> Self {
        Self { size, x, y, marks: String::new() }
    }

    fn place(&self, (x, y): (f32, f32)) -> (f32, f32) {
        let ([left, right, top, bottom], [width, height]) = (MARGINS, self.size);
        let share = |value: f32, of: &RangeInclusive<f32>| (value - of.start()) / (of.end() - of.start());
        (
            left + share(x, &self.x) * (width - left - right),
            height - bottom - share(y, &self.y) * (height - top - bottom),
        )
    }

    /// A point that is not finite breaks the line.
    pub fn line(&mut self, class: &str, points: impl IntoIterator<Item = (f32, f32)>) {
        let (mut path, mut pen) = (String::new(), 'M');
        for (x, y) in points.into_iter().map(|point| self.place(point)) {
            let finite = (x + y).is_finite();
            path.extend(finite.then(|| format!("{pen}{x:.1} {y:.1}")));
            pen = if finite { 'L' } else { 'M' };
        }
        self.marks += &format!(r#"<path class="{class}" d="{path}"/>"#);
    }

    pub fn dots(&mut self, class: &str, points: impl IntoIterator<Item = (f32, f32)>) {
        let placed = points.into_iter().map(|point| self.place(point)).filter(|(x, y)| (x + y).is_finite());
        let dots: String = placed
            .map(|(x, y)| format!(r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="3"/>"#))
            .collect();
        self.marks += &dots;
    }

    /// The titles are markup, so they must not come from a file.
    pub fn finish(self, title: &str, x_title: &str, x_ticks: &[(f32, String)]) -> String {
        let ([left, right, top, bottom], [width, height]) = (MARGINS, self.size);
        let (far, floor) = (width - right, height - bottom);
        let columns = x_ticks.iter().map(|(value, text)| {
            let (x, below) = (self.place((*value, 0.0)).0, floor + 15.0);
            format!(r#"<path d="M{x:.1} {top}V{floor}"/><text x="{x:.1}" y="{below}">{text}</text>"#)
        });
        let rows = ticks(&self.y).into_iter().map(|(value, text)| {
            let (y, beside) = (self.place((0.0, value)).1, left - 6.0);
            format!(
                r#"<path d="M{left} {y:.1}H{far}"/><text class="y" x="{beside}" y="{y:.1}">{text}</text>"#
            )
        });
        let (axes, middle, marks) =
            (columns.chain(rows).collect::<String>(), (left + far) / 2.0, &self.marks);
        format!(
            r#"<svg width="{width}" viewBox="0 0 {width} {height}" role="img" aria-label="{title}">{axes}
<text class="title" x="{left}" y="13">{title}</text><text x="{middle}" y="{}">{x_title}</text>{marks}</svg>"#,
            height - 4.0
        )
    }
}
