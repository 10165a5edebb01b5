//! Charts over time. They are laid out in percentages, so their text keeps its size at any width.

use maud::{Html, html};
use rust_decimal::Decimal;

use crate::console::language::t;

/// About this many points are named along the bottom, which a phone has room for.
const TICKS: usize = 5;
/// How much of its slot a bar fills.
const BAR_WIDTH: f64 = 0.7;

pub struct Point {
    /// Its short name, for the axis.
    pub tick: String,
    /// All that is known of it, shown while it is pointed at.
    pub readout: String,
    pub value: Option<Decimal>,
}

/// `label` is what a screen reader says in place of the picture.
pub fn bar_chart(label: &str, points: &[Point]) -> Html {
    let top = ceiling(points.iter().filter_map(|point| point.value).max());
    let plot = Plot { points, top };
    let bars = html! {
        @for (index, value) in plot.values().filter(|(_, value)| !value.is_zero()) {
            // The smallest sale must still show beside the largest day.
            @let y = plot.y(value).min(99.0);
            rect.bar x=(percent(plot.x(index) - plot.slot() * BAR_WIDTH / 2.0)) y=(percent(y))
                width=(percent(plot.slot() * BAR_WIDTH)) height=(percent(100.0 - y)) rx="1.5" {}
        }
    };
    plot.around(label, compact, bars)
}

/// For percentages. The line breaks where there is no value.
pub fn rate_chart(label: &str, points: &[Point]) -> Html {
    let top = Decimal::ONE_HUNDRED;
    let plot = Plot { points, top };
    let line = html! {
        @for (index, value) in plot.values() {
            @let (x, y) = (percent(plot.x(index)), percent(plot.y(value)));
            @if let Some(next) = points.get(index + 1).and_then(|next| next.value) {
                line.trend x1=(x) y1=(y) x2=(percent(plot.x(index + 1))) y2=(percent(plot.y(next))) {}
            }
            circle cx=(x) cy=(y) r="2.5" {}
        }
    };
    plot.around(label, |level| format!("{}%", level.normalize()), line)
}

struct Plot<'a> {
    points: &'a [Point],
    top: Decimal,
}

impl Plot<'_> {
    fn values(&self) -> impl Iterator<Item = (usize, Decimal)> {
        let points = self.points.iter().enumerate();
        points.filter_map(|(index, point)| Some((index, point.value?)))
    }

    fn slot(&self) -> f64 {
        100.0 / self.points.len() as f64
    }

    fn x(&self, index: usize) -> f64 {
        (index as f64 + 0.5) * self.slot()
    }

    fn y(&self, value: Decimal) -> f64 {
        let share = f64::try_from(value / self.top).unwrap_or_default();
        100.0 * (1.0 - share.clamp(0.0, 1.0))
    }

    fn around(&self, label: &str, level_name: fn(Decimal) -> String, marks: Html) -> Html {
        let points = || self.points.iter().enumerate();
        html! {
            div.chart { svg role="img" aria-label=(label) {
                @for level in [Decimal::ZERO, self.top / Decimal::TWO, self.top] {
                    @let y = percent(self.y(level));
                    line.grid x1="0" y1=(y) x2="100%" y2=(y) {}
                    text.level x="-8" y=(y) dy="4" { (level_name(level)) }
                }
                @for (index, point) in points().rev().step_by(self.points.len().div_ceil(TICKS).max(1)) {
                    text.tick x=(percent(self.x(index))) y="100%" dy="17" { (point.tick) }
                }
                (marks)
                @for (index, point) in points() {
                    g.slot {
                        rect x=(percent(index as f64 * self.slot())) width=(percent(self.slot())) height="100%" {}
                        text x="100%" y="-12" { (point.readout) }
                    }
                }
            } }
        }
    }
}

fn percent(share: f64) -> String {
    format!("{share:.2}%")
}

/// A round number, with a round half, that is no less than `most`.
fn ceiling(most: Option<Decimal>) -> Decimal {
    let most = most.unwrap_or_default();
    let powers = std::iter::successors(Some(Decimal::ONE), |power| power.checked_mul(Decimal::TEN));
    let mut steps = powers
        .flat_map(|power| [1, 2, 3, 4, 6, 8].map(|step| power.saturating_mul(Decimal::from(step))));
    steps.find(|step| *step >= most).unwrap_or(most)
}

/// Such as `1.5M`, or `150万`.
fn compact(number: Decimal) -> String {
    let units: &[(i64, &str)] = t(
        &[
            (1_000_000_000_000, "T"),
            (1_000_000_000, "B"),
            (1_000_000, "M"),
            (1000, "K"),
        ],
        &[
            (1_000_000_000_000, "万亿"),
            (100_000_000, "亿"),
            (10_000, "万"),
            (1, ""),
        ],
    );
    let fitting = units
        .iter()
        .find(|(size, _)| number >= Decimal::from(*size));
    let (size, unit) = fitting.unwrap_or(&(1, ""));
    format!("{}{unit}", (number / Decimal::from(*size)).normalize())
}
