//! Tables, and the links between a list's pages.

use maud::{Html, ToHtml, html};

use super::empty;
use crate::console::language::t;
use crate::console::visit;

/// Built a column at a time. On a phone, each row becomes a block of labelled values.
pub struct Table<'a, R> {
    rows: &'a [R],
    columns: Vec<Column<'a>>,
}

struct Column<'a> {
    heading: &'a str,
    class: Option<&'static str>,
    cells: Vec<Html>,
}

impl<'a, R> Table<'a, R> {
    pub fn of(rows: &'a [R]) -> Self {
        let columns = Vec::new();
        Self { rows, columns }
    }

    /// Short values, kept on one line.
    pub fn column<V: ToHtml>(self, heading: &'a str, cell: impl Fn(&'a R) -> V) -> Self {
        self.push(heading, None, cell)
    }

    /// Amounts and counts, aligned right.
    pub fn number<V: ToHtml>(self, heading: &'a str, cell: impl Fn(&'a R) -> V) -> Self {
        self.push(heading, Some("number"), cell)
    }

    /// Free text, which wraps.
    pub fn prose<V: ToHtml>(self, heading: &'a str, cell: impl Fn(&'a R) -> V) -> Self {
        self.push(heading, Some("prose"), cell)
    }

    /// The table, or `message` if it has no rows.
    pub fn or_empty(self, message: impl ToHtml) -> Html {
        if self.rows.is_empty() {
            empty(message)
        } else {
            self.to_html()
        }
    }

    fn push<V: ToHtml>(
        mut self,
        heading: &'a str,
        class: Option<&'static str>,
        cell: impl Fn(&'a R) -> V,
    ) -> Self {
        let cells = self.rows.iter().map(|row| cell(row).to_html()).collect();
        self.columns.push(Column {
            heading,
            class,
            cells,
        });
        self
    }
}

impl<R> ToHtml for Table<'_, R> {
    fn append_html_to(&self, output: &mut maud::Output) {
        output.push(maud::html_lazy! {
            div.table { table {
                thead { tr {
                    @for column in &self.columns { th scope="col" class=[column.class] { (column.heading) } }
                } }
                tbody {
                    @for row in 0..self.rows.len() { tr {
                        @for column in &self.columns {
                            td class=[column.class] data-label=(column.heading) { (column.cells[row]) }
                        }
                    } }
                }
            } }
        });
    }
}

/// `next` is the cursor of the following page, if there is one.
pub fn pager(next: Option<&str>) -> Html {
    let visit = visit::current();
    let page = |cursor| visit.refiltered(&visit.path, &[("cursor", cursor)]);
    html! {
        nav.pager aria-label=(t("Pages", "分页")) {
            @if visit.parameter("cursor").is_some() {
                a.button href=(page("")) { (t("First page", "第一页")) }
            }
            @if let Some(next) = next {
                a.button rel="next" href=(page(next)) { (t("Next page", "下一页")) }
            }
        }
    }
}

/// Downloads what the page's filters select, from `path`.
pub fn export_button(path: &str) -> Html {
    let address = visit::current().refiltered(path, &[]);
    html! { a.button href=(address) download { (t("Export CSV", "导出 CSV")) } }
}
