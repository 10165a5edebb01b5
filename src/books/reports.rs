//! The daily report and the balances: what can be asked, and what is answered.

use std::cmp::Reverse;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::NaiveDate;
use counterfoil_aggregates::{Currency, TenantId};
use counterfoil_projections::list::MAX_PAGE;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::figures::Measure::*;
use super::figures::{ACCOUNTS, Cell, Figures, Measure, TAKINGS, day_of, shown};
use super::sheet::{Scope, Sheet};
pub use super::snapshot::Reflected;
use crate::ledger::Ledger;
use crate::ledger::input::{AsOf, CurrencyCode, Day, Limit, Name, Point, owned};
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReportFilter {
    /// Only what was recorded up to this position or RFC 3339 time. A date means its start, in UTC.
    #[arg(long, env = "COUNTERFOIL_AS_OF")]
    #[param(value_type = Option<String>)]
    pub as_of: Option<AsOf>,
    /// The first day, in each channel's time zone. Not for balances.
    #[arg(long, env = "COUNTERFOIL_FROM")]
    #[param(inline)]
    pub from: Option<Day>,
    /// The last day, which is included. Not for balances.
    #[arg(long, env = "COUNTERFOIL_TO")]
    #[param(inline)]
    pub to: Option<Day>,
    /// Only this channel.
    #[arg(long, env = "COUNTERFOIL_CHANNEL")]
    pub channel: Option<Name>,
    /// Only this merchant.
    #[arg(long, env = "COUNTERFOIL_MERCHANT_ID")]
    pub merchant_id: Option<Name>,
    /// Only this currency.
    #[arg(long, env = "COUNTERFOIL_CURRENCY")]
    #[param(inline)]
    pub currency: Option<CurrencyCode>,
}

impl ReportFilter {
    pub(super) fn point(&self) -> Option<Point> {
        self.as_of.as_deref().copied()
    }

    pub(super) fn scope(&self) -> Result<Scope> {
        let [from, to] = [&self.from, &self.to].map(|day| day.as_deref().copied());
        if from.zip(to).is_some_and(|(from, to)| to < from) {
            return Err(Error::invalid("to", "must not be before from"));
        }
        Ok(Scope {
            from,
            to,
            channel: owned(&self.channel),
            merchant_id: owned(&self.merchant_id),
            currency: self.currency.as_deref().copied(),
        })
    }

    pub(super) fn sheet<L: Line>(&self) -> Result<Sheet> {
        if !L::BY_DAY && (self.from.is_some() || self.to.is_some()) {
            let field = if self.from.is_some() { "from" } else { "to" };
            let problem = "does not apply to balances; as_of gives earlier ones";
            return Err(Error::invalid(field, problem));
        }
        Ok(Sheet::new(L::MEASURES, L::BY_DAY, self.scope()?))
    }
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReportPaging {
    /// Rows in a page: 500 unless told.
    #[param(value_type = Option<i64>, minimum = 1, maximum = 500)]
    pub limit: Option<Limit>,
    /// The `next` of the page before. Every page reflects the position of the first.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = Books)]
pub struct Report<L> {
    #[serde(flatten)]
    pub reflected: Reflected,
    /// Newest day first, then by channel, merchant and currency. Rows of zeros are left out.
    pub data: Vec<Row<L>>,
    pub next: Option<String>,
    /// Of every page.
    pub totals: Vec<Total<L>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = BooksRow)]
pub struct Row<L> {
    /// In the daily report only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<NaiveDate>,
    pub channel: String,
    pub merchant_id: Option<String>,
    #[schema(value_type = String)]
    pub currency: Currency,
    #[serde(flatten)]
    pub figures: L,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = BooksTotal)]
pub struct Total<L> {
    #[schema(value_type = String)]
    pub currency: Currency,
    #[serde(flatten)]
    pub figures: L,
}

/// The figures in one line of a report.
pub trait Line: Serialize {
    const MEASURES: &'static [Measure];
    const BY_DAY: bool;
    /// The figures' names, for a table's header.
    const COLUMNS: &'static [&'static str];

    fn of(figures: &Figures, currency: Currency) -> Self;

    /// The figures, in the order of [`Line::COLUMNS`].
    fn cells(&self) -> Vec<String>;
}

macro_rules! report_line {
    ($(#[$meta:meta])* $name:ident, $measures:ident, by day: $by_day:literal, |$figures:ident, $currency:ident| {
        $($(#[$field_meta:meta])* $field:ident: $kind:ident = $value:expr,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
        pub struct $name { $($(#[$field_meta])* pub $field: $kind,)* }

        impl Line for $name {
            const MEASURES: &'static [Measure] = $measures;
            const BY_DAY: bool = $by_day;
            const COLUMNS: &'static [&'static str] = &[$(stringify!($field)),*];

            fn of($figures: &Figures, $currency: Currency) -> Self {
                Self { $($field: $value,)* }
            }

            fn cells(&self) -> Vec<String> {
                vec![$(self.$field.to_string()),*]
            }
        }
    };
}

report_line!(
    /// What moved through a channel.
    Takings, TAKINGS, by day: true, |figures, currency| {
        /// How many payers paid.
        payments: i64 = figures.count(Payments),
        /// All that the channel took, stranded and mismatched money included.
        paid: Decimal = figures.amount(Paid, currency),
        refunds: i64 = figures.count(Refunds),
        refunded: Decimal = figures.amount(Refunded, currency),
        /// Charged, less given back.
        fees: Decimal = figures.amount(Fees, currency),
        /// `paid` less `refunded` and `fees`.
        net: Decimal = shown(figures[Paid] - figures[Refunded] - figures[Fees], currency),
        /// The part of `paid` that came too late or twice.
        stranded: Decimal = figures.amount(PaidStranded, currency),
        /// The part of `paid` that did not fit its payment.
        mismatched: Decimal = figures.amount(PaidMismatched, currency),
    }
);

report_line!(
    /// Debits are positive and credits negative, so these sum to zero.
    Balances, ACCOUNTS, by day: false, |figures, currency| {
        /// Taken by the channel and not held, less refunds and fees.
        at_channel: Decimal = figures.amount(AtChannel, currency),
        /// Delayed settlements that wait for their confirm.
        held_for_confirmation: Decimal = figures.amount(HeldForConfirmation, currency),
        /// Refunded beyond what was paid.
        over_refunded: Decimal = figures.amount(OverRefunded, currency),
        fees: Decimal = figures.amount(Fees, currency),
        /// Succeeded payments less their refunds, before fees.
        owed_to_merchant: Decimal = figures.amount(OwedToMerchant, currency),
        refunds_in_flight: Decimal = figures.amount(RefundsInFlight, currency),
        /// Stranded money that no refund is returning.
        stranded: Decimal = figures.amount(Stranded, currency),
        /// Mismatched money that no refund is returning.
        mismatched: Decimal = figures.amount(Mismatched, currency),
    }
);

impl<L: Line> Report<L> {
    pub(super) fn of(mut sheet: Sheet, reflected: Reflected, limit: usize) -> Self {
        sheet.rows.retain(|_, row| row.has_any(L::MEASURES));
        sheet.totals.retain(|_, total| total.has_any(L::MEASURES));
        let last = sheet.rows.keys().nth(limit - 1);
        let last = last.filter(|_| sheet.rows.len() > limit);
        let next = last.map(|cell| write_cursor(reflected.position, cell));
        let row = |(cell, figures): (Cell, Figures)| Row {
            day: L::BY_DAY.then(|| day_of(cell.period.0)),
            channel: cell.channel,
            merchant_id: Some(cell.merchant_id).filter(|id| !id.is_empty()),
            currency: cell.currency,
            figures: L::of(&figures, cell.currency),
        };
        let total = |(currency, figures)| Total {
            currency,
            figures: L::of(&figures, currency),
        };
        Self {
            reflected,
            next,
            data: sheet.rows.into_iter().take(limit).map(row).collect(),
            totals: sheet.totals.into_iter().map(total).collect(),
        }
    }
}

fn write_cursor(position: i64, cell: &Cell) -> String {
    let merchant_id = Some(&cell.merchant_id).filter(|id| !id.is_empty());
    let fields = (
        position,
        cell.period.0,
        &cell.channel,
        merchant_id,
        cell.currency,
    );
    URL_SAFE_NO_PAD.encode(serde_json::to_vec(&fields).expect("plain values serialize"))
}

fn read_cursor(cursor: &str) -> Option<(i64, Cell)> {
    let (position, period, channel, merchant_id, currency): (u64, i32, Name, Option<Name>, _) =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    let cell = Cell {
        period: Reverse(period.into()),
        channel: channel.to_string(),
        merchant_id: owned(&merchant_id).unwrap_or_default(),
        currency,
    };
    Some((position.try_into().ok()?, cell))
}

impl Ledger {
    /// A page of the daily report ([`Takings`]) or of the [`Balances`].
    pub async fn report<L: Line>(
        &self,
        tenant: TenantId,
        filter: &ReportFilter,
        paging: &ReportPaging,
    ) -> Result<Report<L>> {
        let (mut sheet, mut as_of) = (filter.sheet::<L>()?, filter.point());
        if let Some(cursor) = &paging.cursor {
            let foreign = || Error::invalid("cursor", "must be the `next` of an earlier page");
            let (position, cell) = read_cursor(cursor).ok_or_else(foreign)?;
            (as_of, sheet.after) = (Some(Point::Position(position)), Some(cell));
        }
        let limit = paging
            .limit
            .map_or(MAX_PAGE, |it| Limit::or_default(Some(it)));
        self.fill(tenant, as_of, sheet, limit).await
    }

    /// Every row at once, so it takes memory in proportion to them.
    pub async fn whole_report<L: Line>(
        &self,
        tenant: TenantId,
        filter: &ReportFilter,
    ) -> Result<Report<L>> {
        self.fill(tenant, filter.point(), filter.sheet::<L>()?, usize::MAX)
            .await
    }

    async fn fill<L: Line>(
        &self,
        tenant: TenantId,
        as_of: Option<Point>,
        mut sheet: Sheet,
        limit: usize,
    ) -> Result<Report<L>> {
        let mut snapshot = self.snapshot(tenant, as_of).await?;
        let reflected = snapshot.reflected;
        // Each event after the mark can empty two stored rows, and one more tells whether a page follows.
        let spare = 2 * (reflected.position - snapshot.mark.position) + 1;
        let wanted = i64::try_from(limit).map_or(i64::MAX, |limit| limit + spare);
        snapshot.add_rows(&mut sheet, wanted).await?;
        snapshot.add_totals(&mut sheet).await?;
        let sheet = self.top_up(snapshot, sheet).await?;
        Ok(Report::of(sheet, reflected, limit))
    }
}
