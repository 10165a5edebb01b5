//! Fields, the forms that post them, and the filters that put them in the address.

use maud::{Html, ToHtml, html};
use strum::VariantArray;

use super::Worded;
use crate::console::guard::CSRF_FIELD;
use crate::console::language::t;
use crate::console::visit;
use crate::ledger::input::MAX_TEXT;

/// A labelled control. In a [`Form`] it is required, unless it says otherwise.
#[derive(Clone)]
pub struct Field {
    name: &'static str,
    label: String,
    control: Control,
    value: Option<String>,
    hint: Option<String>,
    autocomplete: &'static str,
    required: bool,
}

#[derive(Clone)]
enum Control {
    /// With its `type`.
    Input(&'static str),
    Lines,
    /// Each value, and its label.
    Select(Vec<(String, String)>),
}

impl Field {
    fn new(name: &'static str, label: &str, control: Control) -> Self {
        Self {
            name,
            label: label.to_owned(),
            control,
            value: None,
            hint: None,
            autocomplete: "off",
            required: true,
        }
    }

    pub fn text(name: &'static str, label: &str) -> Self {
        Self::input("text", name, label)
    }

    /// `kind` is an input's `type`: `date`, `password`, `file` and so on.
    pub fn input(kind: &'static str, name: &'static str, label: &str) -> Self {
        Self::new(name, label, Control::Input(kind))
    }

    /// For text with line breaks, such as a PEM key.
    pub fn lines(name: &'static str, label: &str) -> Self {
        Self::new(name, label, Control::Lines)
    }

    /// `options` are values with their labels.
    pub fn select(
        name: &'static str,
        label: &str,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let options = options.into_iter();
        let options = options.map(|(value, label)| (value.into(), label.into()));
        Self::new(name, label, Control::Select(options.collect()))
    }

    /// One of an enum's values.
    pub fn choice<W: Worded + VariantArray>(name: &'static str, label: &str) -> Self {
        let option = |word: &W| (Into::<&str>::into(*word), word.words());
        Self::select(name, label, W::VARIANTS.iter().map(option))
    }

    pub fn yes_or_no(name: &'static str, label: &str, value: bool) -> Self {
        let options = [("true", t("Yes", "是")), ("false", t("No", "否"))];
        Self::select(name, label, options).value(value)
    }

    /// With [`Field::until`], a range of days that [`Filters`](crate::console::extract::Filters) reads.
    pub fn since() -> Self {
        Self::input("date", "since", t("From", "开始日期"))
    }

    pub fn until() -> Self {
        Self::input("date", "until", t("To", "结束日期"))
    }

    pub fn value(self, value: impl ToString) -> Self {
        let value = Some(value.to_string());
        Self { value, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        let hint = Some(hint.into());
        Self { hint, ..self }
    }

    pub fn autocomplete(self, autocomplete: &'static str) -> Self {
        Self {
            autocomplete,
            ..self
        }
    }

    pub fn optional(self) -> Self {
        let required = false;
        Self { required, ..self }
    }

    /// `blank` is the label of an optional select's empty choice.
    fn markup(&self, blank: &str) -> Html {
        let (name, value, required) = (self.name, self.value.as_deref(), self.required);
        html! {
            label.field {
                span { (self.label) }
                @match &self.control {
                    Control::Input(kind) => {
                        input type=(kind) name=(name) value=[value] required[required]
                            maxlength=(MAX_TEXT) autocomplete=(self.autocomplete) autocapitalize="none";
                    }
                    Control::Lines => {
                        textarea name=(name) rows="4" required[required] autocomplete="off" spellcheck="false" { (value.unwrap_or_default()) }
                    }
                    Control::Select(options) => {
                        select name=(name) {
                            @if !required { option value="" { (blank) } }
                            @for (option, label) in options {
                                option value=(option) selected[value == Some(option.as_str())] { (label) }
                            }
                        }
                    }
                }
                @if let Some(hint) = &self.hint { small { (hint) } }
            }
        }
    }
}

/// A form that posts. The script shows a refusal within it, and blocks a second click.
pub struct Form {
    action: String,
    submit: String,
    class: Option<&'static str>,
    is_upload: bool,
    parts: Vec<Html>,
}

impl Form {
    pub fn new(action: impl Into<String>, submit: impl Into<String>) -> Self {
        Self {
            action: action.into(),
            submit: submit.into(),
            class: None,
            is_upload: false,
            parts: Vec::new(),
        }
    }

    /// A `file` field makes the form multipart.
    pub fn field(mut self, field: Field) -> Self {
        self.is_upload |= matches!(field.control, Control::Input("file"));
        self.parts.push(field.markup("—"));
        self
    }

    pub fn hidden(mut self, name: &str, value: impl ToHtml) -> Self {
        self.parts.push(hidden(name, value));
        self
    }

    /// Each of `options` is a value, and whether it is ticked.
    pub fn ticks<'a>(
        mut self,
        name: &str,
        legend: &str,
        options: impl Iterator<Item = (&'a str, bool)>,
    ) -> Self {
        self.parts.push(html! {
            fieldset.ticks {
                legend { (legend) }
                @for (value, ticked) in options {
                    label { input type="checkbox" name=(name) value=(value) checked[ticked]; code { (value) } }
                }
            }
        });
        self
    }

    /// A paragraph that says what sending it will do.
    pub fn explain(mut self, explanation: impl ToHtml) -> Self {
        self.parts.push(html! { p { (explanation) } });
        self
    }

    /// Marks the page's main action.
    pub fn primary(self) -> Self {
        let class = Some("primary");
        Self { class, ..self }
    }

    /// Marks an action that is hard to undo.
    pub fn dangerous(self) -> Self {
        let class = Some("danger");
        Self { class, ..self }
    }

    /// Only its button, for a form with nothing to fill in.
    pub fn button(&self) -> Html {
        self.around(
            "lone",
            html! { button class=[self.class] { (self.submit) } },
        )
    }

    /// A button that opens the form over the page.
    pub fn dialog(&self, title: &str) -> Html {
        let buttons = html! {
            div.buttons {
                button type="button" data-closes { (t("Cancel", "取消")) }
                button class=(self.class.unwrap_or("primary")) { (self.submit) }
            }
        };
        html! {
            button type="button" class=[self.class.filter(|class| *class == "primary")] aria-haspopup="dialog" { (title) }
            dialog aria-label=(title) { h2 { (title) } (self.around("stack", buttons)) }
        }
    }

    fn around(&self, class: &str, buttons: Html) -> Html {
        let encoding = self.is_upload.then_some("multipart/form-data");
        html! {
            form class=(class) method="post" action=(self.action) enctype=[encoding] {
                @if let Some(token) = visit::current().csrf_token() { (hidden(CSRF_FIELD, token)) }
                @for part in &self.parts { (part) }
                (buttons)
            }
        }
    }
}

/// In place, on the page.
impl ToHtml for Form {
    fn append_html_to(&self, output: &mut maud::Output) {
        let button = html! { div.buttons { button class=[self.class] { (self.submit) } } };
        output.push(self.around("stack", button));
    }
}

fn hidden(name: &str, value: impl ToHtml) -> Html {
    html! { input type="hidden" name=(name) value=(value); }
}

/// A list's filters. Each shows its value from the address.
pub fn filters(fields: impl IntoIterator<Item = Field>) -> Html {
    let visit = visit::current();
    let fields: Vec<Field> = fields.into_iter().collect();
    let is_shown = |name: &str| name == "cursor" || fields.iter().any(|field| field.name == name);
    let mut unshown = visit.query.clone();
    unshown.retain(|(name, _)| !is_shown(name));
    html! {
        form.filters action=(visit.path) aria-label=(t("Filters", "筛选条件")) {
            @for (name, value) in &unshown { (hidden(name, value)) }
            @for field in fields {
                @let value = visit.parameter(field.name).map(str::to_owned).or(field.value.clone());
                (Field { value, required: false, ..field }.markup(t("Any", "全部")))
            }
            div.buttons {
                button { (t("Filter", "筛选")) }
                @if visit.query.iter().any(|(name, _)| name != "cursor") {
                    a href=(visit.path) { (t("Clear", "清除")) }
                }
            }
        }
    }
}
