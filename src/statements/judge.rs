//! What the statements in force say of one payment or refund, against what its events say.

use chrono::NaiveDate;
use chrono_tz::Tz;
use counterfoil_aggregates::issue::IssueType::*;
use counterfoil_aggregates::issue::{Finding, Subject};
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_aggregates::{Money, StreamId};
use counterfoil_projections::{State, Stream};
use rust_decimal::Decimal;

use super::calendar::day_of;
use super::read::{Kind, Status};
use super::rows::StatementRow;
use crate::ledger::consequences::Object;

/// The ledger's side.
pub(super) struct Ours {
    pub id: StreamId,
    pub kind: Kind,
    pub subject: Subject,
    status: &'static str,
    money: Money,
    fee: Option<Decimal>,
    /// When its money moved: by the channel's clock if it told us, else by ours.
    moved_on: Option<NaiveDate>,
}

impl Ours {
    pub fn of(stream: &Stream, zone: Tz) -> Option<Self> {
        let (kind, subject, status, money, receipt, recorded_at) = match &stream.state {
            State::Payment(payment) => (
                Kind::Payment,
                payment.subject(),
                payment.status.into(),
                payment.paid.map_or(payment.terms.money, |paid| paid.money),
                &payment.receipt,
                payment.paid.map(|paid| paid.at),
            ),
            State::Refund(refund) => {
                let transfer = &refund.transfer;
                let succeeded = transfer.status == TransferStatus::Succeeded;
                let amount = if succeeded {
                    transfer.spent
                } else {
                    transfer.money.amount
                };
                (
                    Kind::Refund,
                    refund.subject(),
                    if succeeded && transfer.reversed {
                        "REVERSED"
                    } else {
                        transfer.status.into()
                    },
                    transfer.money.with_amount(amount),
                    &transfer.receipt,
                    transfer
                        .ended_at
                        .filter(|_| succeeded && !transfer.reversed),
                )
            }
            _ => return None,
        };
        Some(Self {
            id: stream.id,
            kind,
            subject,
            status,
            money,
            fee: receipt.fee,
            moved_on: recorded_at.map(|at| day_of(receipt.occurred_at.unwrap_or(at), zone)),
        })
    }
}

/// `rows` are of one kind and number, in order of day.
pub(super) fn findings(rows: &[&StatementRow], ours: Option<&Ours>) -> Vec<Finding> {
    let with = |status| -> Vec<&StatementRow> {
        let listed = rows.iter().filter(|row| row.status == Some(status));
        listed.copied().collect()
    };
    let (succeeded, pending) = (with(Status::Succeeded), with(Status::Pending));
    let (failed, reversed) = (with(Status::Failed), with(Status::Reversed));
    // One day may list as pending what a later one lists as done.
    let claims = if succeeded.is_empty() {
        &pending
    } else {
        &succeeded
    };
    let standing = &claims[reversed.len().min(claims.len())..];
    let mut findings = Vec::from_iter(duplicate(standing));
    let Some(ours) = ours else {
        findings.extend(
            claims
                .first()
                .or(reversed.first())
                .map(|row| statement_only(row)),
        );
        return findings;
    };
    let verdict = match standing.last() {
        Some(row) if row.status == Some(Status::Succeeded) => Some(row),
        row => reversed.last().or(failed.last()).or(row),
    };
    match verdict {
        // Unlike a refund, a payment is listed again once it is done.
        Some(row) if row.kind == Kind::Payment && row.status == Some(Status::Pending) => {
            findings.extend(status(row, ours).or_else(|| ledger_only(rows, ours)))
        }
        Some(row) => findings.extend(status(row, ours)),
        None => findings.extend(ledger_only(rows, ours)),
    }
    findings.extend(standing.iter().find_map(|row| amount(row, ours)));
    findings.extend(standing.iter().find_map(|row| fee(row, ours)));
    findings
}

fn place(row: &StatementRow) -> String {
    format!(
        "Line {} of the statement for {}",
        row.line.unwrap_or_default(),
        row.day
    )
}

fn statement_only(row: &StatementRow) -> Finding {
    let (money, kind) = (row.money(), row.kind);
    let of = row
        .payment_number
        .as_ref()
        .map(|number| format!(" for payment {number}"));
    let detail = format!(
        "{} has a {kind} of {money}{} that the ledger does not have.",
        place(row),
        of.unwrap_or_default()
    );
    Finding::new(StatementOnly, detail).over(money)
}

fn ledger_only(rows: &[&StatementRow], ours: &Ours) -> Option<Finding> {
    let day = rows.iter().find(|row| Some(row.day) == ours.moved_on)?.day;
    let Ours { kind, money, .. } = ours;
    let detail = format!("The ledger has a {kind} of {money} on {day} that no statement lists.");
    Some(Finding::new(LedgerOnly, detail).over(*money))
}

fn duplicate(standing: &[&StatementRow]) -> Option<Finding> {
    let [first, second, ..] = standing else {
        return None;
    };
    let detail = format!(
        "{} repeats the {} on line {} for {}.",
        place(second),
        first.kind,
        first.line?,
        first.day
    );
    let mut surplus = second.money();
    surplus.amount = standing[1..].iter().map(|row| row.amount).sum();
    Some(
        Finding::new(StatementDuplicate, detail)
            .comparing(1, standing.len())
            .over(surplus),
    )
}

fn status(row: &StatementRow, ours: &Ours) -> Option<Finding> {
    let listed = row.status?;
    let differs = match listed {
        Status::Succeeded => ours.moved_on.is_none(),
        Status::Failed | Status::Reversed => ours.moved_on.is_some(),
        // WeChat Pay lists a refund once, as it stood when it was accepted.
        Status::Pending => {
            row.kind == Kind::Payment && ours.moved_on.is_some_and(|day| day <= row.day)
        }
    };
    let detail = format!(
        "{} has the {} as {listed}, and the ledger as {}.",
        place(row),
        row.kind,
        ours.status
    );
    let finding = Finding::new(StatementStatusMismatch, detail).over(row.money());
    differs.then(|| finding.comparing(ours.status, listed.to_string().to_uppercase()))
}

fn amount(row: &StatementRow, ours: &Ours) -> Option<Finding> {
    let (listed, held) = (row.money(), ours.money);
    let detail = format!(
        "{} has the {} at {listed}, and the ledger at {held}.",
        place(row),
        row.kind
    );
    let finding = Finding::new(StatementAmountMismatch, detail).over(held);
    (listed != held).then(|| finding.comparing_money(held, listed))
}

/// A fee that either side lacks, or that was charged in another currency, cannot be compared.
fn fee(row: &StatementRow, ours: &Ours) -> Option<Finding> {
    let (listed, held, currency) = (row.fee?, ours.fee?, ours.money.currency);
    if listed == held || row.fee_currency != Some(currency) || row.status != Some(Status::Succeeded)
    {
        return None;
    }
    let detail = format!(
        "{} has a fee of {listed} {currency} on the {}, and the ledger {held}.",
        place(row),
        row.kind
    );
    let amount = (listed - held).abs();
    Some(
        Finding::new(StatementFeeMismatch, detail)
            .comparing(held, listed)
            .over(Money { amount, currency }),
    )
}
