//! Cards, notices and lists of facts.

use maud::{Markup, Render, html};

use super::Tone;

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

pub fn notice(tone: Tone, body: impl Render) -> Markup {
    html! { div class={ "notice " (tone.class()) } role="status" { (body) } }
}

/// What stands where there is nothing to list.
pub fn empty(message: impl Render) -> Markup {
    html! { p.empty { (message) } }
}

/// Labelled values.
#[derive(Default)]
pub struct Facts(String);

impl Facts {
    pub fn with(mut self, label: &str, value: impl Render) -> Self {
        html! { div { dt { (label) } dd { (value) } } }.render_to(&mut self.0);
        self
    }

    /// Left out if there is no value.
    pub fn maybe(self, label: &str, value: Option<impl Render>) -> Self {
        match value {
            Some(value) => self.with(label, value),
            None => self,
        }
    }
}

impl Render for Facts {
    fn render(&self) -> Markup {
        html! { dl.facts { (maud::PreEscaped(&self.0)) } }
    }
}
