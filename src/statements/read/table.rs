//! Follows one file or sheet through its titles, header, rows and closing totals.

use csv::ByteRecord;
use strum::EnumCount;

use super::{
    Cause, Format, ReadError,
    layout::{Field, Layout, plain_name, plain_names},
    reading::Reading,
    record::Record,
    text::DELIMITERS,
    totals::{Sums, WECHAT_COUNT},
    values,
};

pub const MAX_TITLE_LINES: usize = 50;
const CUT_INSIDE_LINE: Cause =
    Cause::Truncated("it seems to stop inside this line; if it is whole, end it with a line break");
const TOTAL_LABELS: [&str; 7] = [
    "total",
    "totals",
    "grandtotal",
    "sum",
    "合计",
    "总计",
    "汇总",
];

/// What follows a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Present,
    /// The text stops here, perhaps in the middle of a cell.
    Missing,
    /// A sheet's row, which leaves out its empty last cells.
    Sheet,
}

pub struct Table<'a, 'r> {
    name: &'a str,
    reading: &'a mut Reading<'r>,
    last_line: u64,
    titles: usize,
    body: Option<(Layout, Body)>,
}

#[derive(Default)]
struct Body {
    sums: Sums,
    /// The number of cells in the first row.
    width: Option<usize>,
    /// Where each cell of the current line begins, once commas in free text are stepped over.
    starts: Vec<usize>,
    /// The least that a row has had in the last column: characters, or an amount's decimals.
    shortest_last_cell: Option<usize>,
    wechat_totals: Option<Vec<String>>,
    /// Whether the totals of payments, and of refunds, have been checked.
    closed: [bool; 2],
}

fn text(cell: &[u8]) -> &str {
    values::bare(str::from_utf8(cell).unwrap_or("\u{fffd}"))
}

impl<'a, 'r> Table<'a, 'r> {
    pub fn new(name: &'a str, reading: &'a mut Reading<'r>) -> Self {
        Self {
            name,
            reading,
            last_line: 0,
            titles: 0,
            body: None,
        }
    }

    pub fn line(&mut self, line: u64, cells: &ByteRecord, ending: Ending) -> Result<(), ReadError> {
        let Some(first) = cells.iter().map(text).find(|cell| !cell.is_empty()) else {
            return Ok(());
        };
        self.last_line = line;
        match &mut self.body {
            Some((layout, body)) => body.line(layout, self.reading, line, first, cells, ending),
            None => self.before_rows(first, cells, ending),
        }
        .map_err(|cause| match cause {
            Cause::NoHeader => cause.into(),
            cause => cause.at(line),
        })
    }

    fn before_rows(
        &mut self,
        first: &str,
        cells: &ByteRecord,
        ending: Ending,
    ) -> Result<(), Cause> {
        let Some(layout) = Layout::recognize(cells)? else {
            self.titles += 1;
            if self.titles > MAX_TITLE_LINES {
                return Err(Cause::NoHeader);
            }
            return self.reading.title(first);
        };
        if ending == Ending::Missing {
            return Err(CUT_INSIDE_LINE);
        }
        let tally = &mut self.reading.tally;
        tally.begin(self.name, layout.format, layout.coverage())?;
        let named_day = self
            .name
            .split_once('_')
            .and_then(|(day, _)| values::day(day).ok());
        if let (Format::Huifu, Some(day)) = (layout.format, named_day) {
            tally.stated_days.insert((day, day));
        }
        self.body = Some((layout, Body::default()));
        Ok(())
    }

    pub fn finish(self) -> Result<(), ReadError> {
        let (layout, body) = self.body.ok_or(Cause::NoHeader)?;
        if matches!(layout.format, Format::Wechat | Format::Alipay) && body.closed != [true; 2] {
            return Err(Cause::Truncated("its closing totals are missing").at(self.last_line));
        }
        Ok(())
    }
}

impl Body {
    fn line(
        &mut self,
        layout: &Layout,
        reading: &mut Reading,
        line: u64,
        first: &str,
        cells: &ByteRecord,
        ending: Ending,
    ) -> Result<(), Cause> {
        if let Some(names) = self.wechat_totals.take() {
            self.closed = [true; 2];
            return self.sums.check_wechat(&names, cells.iter().map(text));
        }
        let record = self.record(layout, cells);
        let kind = record.kind();
        if kind.is_none() && self.is_no_row(&record, first, cells)? {
            return Ok(());
        }
        if self.closed != [false; 2] {
            return Err(Cause::AfterTotals);
        }
        if ending != Ending::Sheet {
            self.check_width(layout, cells)?;
            self.check_last_cell(&record, ending)?;
        }
        self.sums.add(&record, kind.map(|(kind, _)| kind))?;
        let Some(kind) = kind else {
            // Only these two list other business among their payments and refunds.
            return match (layout.format, record.number(Field::Type)?) {
                (Format::Stripe | Format::Huifu, Some(word)) => reading.tally.skip(word),
                _ => Err(record.bad(Field::Type, "names neither a payment nor a refund")),
            };
        };
        reading.row(&record, kind, line)
    }

    fn record<'a>(&mut self, layout: &'a Layout, cells: &'a ByteRecord) -> Record<'a> {
        self.starts.clear();
        self.starts.extend(0..cells.len());
        let surplus = cells.len().saturating_sub(layout.width);
        // Neither WeChat nor Alipay quotes a product's name that has commas in it.
        if surplus > 0 && layout.format == Format::Wechat && cells[0].starts_with(b"`") {
            self.starts
                .retain(|at| matches!(cells[*at], [b'`', ..] | [b'"', b'`', ..]));
        } else if surplus > 0
            && let (Some(product), Some(amount)) =
                (layout.column(Field::Product), layout.column(Field::Amount))
            && values::millionths(text(&cells[amount.index])).is_err()
        {
            self.starts
                .drain(product.index + 1..=product.index + surplus);
        }
        let mut record = Record {
            layout,
            cells: [""; Field::COUNT],
        };
        for column in layout
            .columns
            .iter()
            .filter(|column| column.field != Field::Product)
        {
            if let Some(at) = self.starts.get(column.index) {
                record.cells[column.field as usize] = text(&cells[*at]);
            }
        }
        record
    }

    /// Deals with comments, notes, rules, totals and a repeated header.
    fn is_no_row(
        &mut self,
        record: &Record,
        first: &str,
        cells: &ByteRecord,
    ) -> Result<bool, Cause> {
        let layout = record.layout;
        let is_rule = |cell: &[u8]| cell.iter().all(|byte| b"-=_* \r".contains(byte));
        // A row can begin with a number such as #1001, but then it has an amount too.
        if first.starts_with('#') && ["", first].contains(&record.text(Field::Amount)) {
            if layout.format == Format::Alipay
                && let Some(kind) = self.sums.check_alipay(first)?
            {
                self.closed[kind as usize] = true;
            }
        } else if layout.format == Format::Wechat
            && cells.iter().any(|cell| text(cell) == WECHAT_COUNT)
        {
            self.wechat_totals = Some(plain_names(cells));
        } else if TOTAL_LABELS.contains(&plain_name(first).trim_end_matches([':', '：'])) {
            self.sums.check_added(record)?;
        } else {
            let mut columns = layout
                .columns
                .iter()
                .filter(|column| column.field != Field::Product);
            let is_header = columns
                .all(|column| plain_name(record.text(column.field)) == plain_name(column.name));
            return Ok(is_header || cells.iter().all(is_rule) || is_note(first, cells));
        }
        Ok(true)
    }

    fn check_width(&mut self, layout: &Layout, cells: &ByteRecord) -> Result<(), Cause> {
        let found = self.starts.len();
        let mut beyond = self.starts.iter().skip(layout.width);
        let fits = found >= layout.width && beyond.all(|at| text(&cells[*at]).is_empty());
        let expected = if fits {
            *self.width.get_or_insert(found)
        } else {
            layout.width
        };
        if found != expected && found != layout.width {
            return Err(Cause::CellCount { found, expected });
        }
        Ok(())
    }

    /// With no closing totals and no last line end, a cut shows only as a last cell that is
    /// shorter than all those above it.
    fn check_last_cell(&mut self, record: &Record, ending: Ending) -> Result<(), Cause> {
        let layout = record.layout;
        let last = layout
            .columns
            .iter()
            .find(|column| column.index + 1 == layout.width);
        let length = match last.map(|column| (column.field, record.text(column.field))) {
            // A word that is cut is no longer a known word.
            None | Some((Field::Type | Field::State | Field::CurrencyCode, _)) => return Ok(()),
            Some((Field::Amount | Field::Fee, cell)) if !cell.is_empty() => {
                1 + cell.rfind(['.', ',']).map_or(0, |point| cell.len() - point)
            }
            Some((_, cell)) => cell.len(),
        };
        let shortest = self.shortest_last_cell.unwrap_or(length);
        if ending == Ending::Missing && length < shortest {
            return Err(CUT_INSIDE_LINE);
        }
        self.shortest_last_cell = Some(shortest.min(length));
        Ok(())
    }
}

/// A remark alone on its line, such as `Exported: 9 March`.
fn is_note(first: &str, cells: &ByteRecord) -> bool {
    cells.iter().filter(|cell| !text(cell).is_empty()).count() == 1
        && first.starts_with(char::is_alphabetic)
        && first.contains([' ', ':', '：'])
        && !first.bytes().any(|byte| DELIMITERS.contains(&byte))
}
