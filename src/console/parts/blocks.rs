//! Cards, notices and lists of facts.

use maud::{Html, ToHtml, html};

use super::Tone;

pub fn card(title: &str, body: Html) -> Html {
    html! { section.card { h2 { (title) } (body) } }
}

pub fn notice(tone: Tone, body: impl ToHtml) -> Html {
    html! { div class={ "notice " (tone.class()) } role="status" { (body) } }
}

/// What stands where there is nothing to list.
pub fn empty(message: impl ToHtml) -> Html {
    html! { p.empty { (message) } }
}

/// Labelled values.
#[derive(Default)]
pub struct Facts(Vec<Html>);

impl Facts {
    pub fn with(mut self, label: &str, value: impl ToHtml) -> Self {
        self.0.push(html! { div { dt { (label) } dd { (value) } } });
        self
    }

    /// Left out if there is no value.
    pub fn maybe(self, label: &str, value: Option<impl ToHtml>) -> Self {
        match value {
            Some(value) => self.with(label, value),
            None => self,
        }
    }
}

impl ToHtml for Facts {
    fn append_html_to(&self, output: &mut maud::Output) {
        output.push(html! { dl.facts { @for fact in &self.0 { (fact) } } });
    }
}
