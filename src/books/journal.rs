//! Every posting, in the order of the log and in hledger's format.

use std::fmt::Write;

use chrono::Datelike;
use counterfoil_aggregates::TenantId;
use counterfoil_projections::State;
use futures::stream::{self, BoxStream, StreamExt};

use super::figures::{ACCOUNTS, Measure};
use super::keeper::{Book, Booking, Keeper};
use super::reports::ReportFilter;
use super::sheet::Scope;
use crate::Result;
use crate::audit::export::turn;
use crate::ledger::Ledger;

/// Without the directive, `1.500 KWD` could be read as fifteen hundred.
const HEADER: &str =
    "; Counterfoil's journal. Each code is the position of an event.\ndecimal-mark .\n";

pub(super) struct Journal {
    scope: Scope,
    /// Written, and not yet taken.
    pub text: String,
}

impl Journal {
    pub fn new(filter: &ReportFilter) -> Result<Self> {
        Ok(Self {
            scope: filter.scope()?,
            text: HEADER.to_owned(),
        })
    }

    /// A journal without this line was cut short.
    pub fn end(&mut self, position: i64) {
        let _ = writeln!(self.text, "\n; Complete to position {position}.");
    }
}

impl Book for Journal {
    fn enter(&mut self, booking: &Booking) {
        let (entry, text) = (&booking.entry, &mut self.text);
        if !entry.figures.has_any(ACCOUNTS) || !self.scope.admits(booking) {
            return;
        }
        let (payment_no, refund_no, note) = match booking.state {
            State::Payment(it) => (&it.terms.payment_no, None, Some(&it.terms.description)),
            State::Refund(it) => {
                let terms = &it.terms;
                (
                    &terms.payment_no,
                    Some(&terms.refund_no),
                    terms.reason.as_ref(),
                )
            }
            _ => return,
        };
        let (day, event) = (entry.day, booking.event);
        let _ = write!(text, "\n{}-{:02}-{:02}", day.year(), day.month(), day.day());
        let _ = write!(text, " ({}) ", event.position);
        text.extend(prose(event.event_type));
        if let Some(note) = note.filter(|note| !note.trim().is_empty()) {
            text.push_str(" | ");
            text.extend(prose(note));
        }
        text.push_str("  ; payment:");
        text.extend(name(payment_no));
        if let Some(refund_no) = refund_no {
            text.push_str(", refund:");
            text.extend(name(refund_no));
        }
        for account in ACCOUNTS.iter().filter(|it| entry.figures.has_any(&[**it])) {
            let _ = write!(text, "\n    {}:{}", class(*account), <&str>::from(account));
            for part in [booking.channel, booking.merchant_id] {
                text.extend((!part.is_empty()).then_some(':'));
                text.extend(name(part));
            }
            let amount = entry.figures.amount(*account, entry.currency);
            let _ = write!(text, "  {amount} {}", entry.currency);
        }
        text.push('\n');
    }
}

/// hledger tells an account's type by these names.
fn class(account: Measure) -> &'static str {
    match account {
        Measure::AtChannel | Measure::HeldForConfirmation | Measure::OverRefunded => "assets",
        Measure::Fees => "expenses",
        _ => "liabilities",
    }
}

/// The format has no escapes. A semicolon would begin a comment with tags, and a line break a posting.
fn prose(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|letter| match letter {
        ';' => '；',
        _ if letter.is_control() || letter.is_whitespace() => ' ',
        _ => letter,
    })
}

/// The API takes no other letters in a name, but an export can come from anywhere.
fn name(text: &str) -> impl Iterator<Item = char> {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    text.chars().map(move |it| if plain(it) { it } else { '_' })
}

impl Ledger {
    /// The journal's text, a page of the log at a time, up to a position that is fixed before it begins.
    pub async fn journal(
        &self,
        tenant: TenantId,
        filter: &ReportFilter,
    ) -> Result<BoxStream<'static, Result<String>>> {
        let start = (self.clone(), Keeper::default(), Journal::new(filter)?);
        let turn = turn(tenant)?;
        let until = self.reflected(tenant, filter.point()).await?.position;
        let pages = stream::try_unfold(Some(start), move |state| async move {
            let Some((ledger, keeper, journal)) = state else {
                return Ok(None);
            };
            let (keeper, mut journal) = ledger.post_page(tenant, keeper, until, journal).await?;
            let goes_on = keeper.position < until;
            if !goes_on {
                journal.end(until);
            }
            let text = std::mem::take(&mut journal.text);
            Ok(Some((text, goes_on.then_some((ledger, keeper, journal)))))
        });
        Ok(pages
            .inspect(move |_| {
                let _held = &turn;
            })
            .boxed())
    }
}
