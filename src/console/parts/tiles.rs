//! A row of headline figures.

use maud::{Html, ToHtml, html};

use super::Tone;

pub struct Tile {
    label: &'static str,
    value: Html,
    note: Option<Html>,
    address: Option<String>,
    tone: Option<Tone>,
}

impl Tile {
    pub fn new(label: &'static str, value: impl ToHtml) -> Self {
        Self {
            label,
            value: value.to_html(),
            note: None,
            address: None,
            tone: None,
        }
    }

    /// A line beneath the figure.
    pub fn note(self, note: impl ToHtml) -> Self {
        let note = Some(note.to_html());
        Self { note, ..self }
    }

    /// Where the records behind the figure are listed.
    pub fn link(self, address: String) -> Self {
        let address = Some(address);
        Self { address, ..self }
    }

    /// Colours the figure while it needs a person.
    pub fn alarm(self, tone: Tone, is_raised: bool) -> Self {
        let tone = is_raised.then_some(tone);
        Self { tone, ..self }
    }
}

pub fn tiles(tiles: impl IntoIterator<Item = Tile>) -> Html {
    html! {
        dl.tiles {
            @for tile in tiles {
                div class=[tile.tone.map(Tone::class)] {
                    dt { @if let Some(address) = tile.address { a href=(address) { (tile.label) } } @else { (tile.label) } }
                    dd.figure { (tile.value) }
                    @if let Some(note) = tile.note { dd.faint { (note) } }
                }
            }
        }
    }
}
