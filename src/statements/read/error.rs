//! Why a file is refused. Messages name a column and do not quote its cell, which may be a payer's.

use std::{fmt, io};

use rust_decimal::Decimal;

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The only cause, with `Stopped`, that is not the file's fault.
    #[error("the file cannot be read from disk: {0}")]
    Io(io::Error),
    #[error("reading was stopped")]
    Stopped,
    #[error("past the limit of {0}")]
    TooLarge(&'static str),
    #[error("the file is damaged or cut short: {0}")]
    Damaged(String),
    #[error("the file is cut short: {0}")]
    Truncated(&'static str),
    #[error(
        "no statement header found: expected a Huifu, WeChat Pay, Alipay or Stripe itemized \
         statement, or CSV or XLSX with the columns type, amount, currency and trace_no"
    )]
    NoHeader,
    #[error("this is {0}")]
    WrongReport(&'static str),
    #[error("this bill is for merchant {0}, which is not one of this channel's")]
    OtherMerchant(String),
    #[error("the header has no column {0}")]
    MissingColumn(&'static str),
    #[error("the header has the column {0} twice")]
    RepeatedColumn(&'static str),
    #[error("statements of different formats are packed together; import them one at a time")]
    MixedFormats,
    #[error("the statements packed together leave out {0}; import them one at a time")]
    MissingDay(chrono::NaiveDate),
    #[error(
        "expected {expected} cells and found {found}: the line is cut short, \
         or a cell holds an unquoted separator"
    )]
    CellCount { found: usize, expected: usize },
    #[error(
        "a spreadsheet has rounded the number in {0} (as in 4.2E+27); \
         import the file as it was downloaded"
    )]
    RuinedNumber(String),
    #[error("{column} {problem}")]
    BadCell {
        column: String,
        problem: &'static str,
    },
    #[error("the row has no number, serial or reference to match it by")]
    Unidentified,
    #[error("more lines follow the closing totals; import one bill at a time")]
    AfterTotals,
    #[error("the file gives {total} as {stated}, but its rows come to {counted}")]
    TotalDisagrees {
        total: String,
        stated: Decimal,
        counted: Decimal,
    },
}

impl Cause {
    pub(super) fn damaged(error: impl fmt::Display) -> Self {
        Self::Damaged(error.to_string())
    }

    pub(super) fn at(self, line: u64) -> ReadError {
        ReadError {
            line: Some(line),
            ..self.into()
        }
    }
}

/// A limit that is passed inside a stream comes out of the libraries as an I/O error.
impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(cause) => cause,
            Err(error) if error.raw_os_error().is_some() => Self::Io(error),
            Err(error) => Self::damaged(error),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub struct ReadError {
    /// The archive member or the sheet.
    pub part: Option<String>,
    pub line: Option<u64>,
    pub cause: Cause,
}

impl From<Cause> for ReadError {
    fn from(cause: Cause) -> Self {
        Self {
            part: None,
            line: None,
            cause,
        }
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Cause::from(error).into()
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(part) = &self.part {
            write!(f, "{part}: ")?;
        }
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        write!(f, "{}", self.cause)
    }
}
