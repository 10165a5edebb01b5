//! What the payer needs in order to pay. A channel gives it once, and it stays out of the log.

use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::table::{Statement, Table, Working};
use counterfoil_projections::{Tracked, table};
use uuid::Uuid;

use super::Ledger;
use super::views::PaymentView;
use crate::Result;
use crate::channels::Checkout;
use crate::store::timely;

table! {
    "checkout", key "aggregate_id";
    pub struct CheckoutRow {
        pub aggregate_id: Uuid,
        pub qr_code: Option<String>,
        pub pay_info: Option<String>,
    }
}

impl CheckoutRow {
    pub(super) fn of(payment: StreamId, checkout: Checkout) -> Self {
        let (qr_code, pay_info) = match checkout {
            Checkout::QrCode(link) => (Some(link), None),
            Checkout::PayInfo(parameters) => (None, Some(parameters)),
        };
        Self {
            aggregate_id: payment.0,
            qr_code,
            pay_info,
        }
    }

    fn checkout(self) -> Option<Checkout> {
        let link = self.qr_code.map(Checkout::QrCode);
        link.or(self.pay_info.map(Checkout::PayInfo))
    }
}

impl Working for CheckoutRow {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.upsert_latest(rows, |row| row.aggregate_id);
    }
}

/// Once a payment is paid or being closed, nobody should be asked to pay it.
pub(super) fn view(payment: Tracked<Payment>, checkout: Option<Checkout>) -> PaymentView {
    PaymentView {
        checkout: checkout.filter(|_| payment.status.is_open()),
        ..payment.into()
    }
}

impl Ledger {
    /// A payment with its stored checkout.
    pub async fn show_payment(
        &self,
        tenant: TenantId,
        payment: Tracked<Payment>,
    ) -> Result<PaymentView> {
        if !(payment.status.is_open() && payment.acknowledged && payment.terms.method.is_some()) {
            return Ok(payment.into());
        }
        let sql = CheckoutRow::select("WHERE aggregate_id = $2 AND tenant_id = $1");
        let query = sqlx::query(&sql).bind(tenant.0).bind(payment.id.0);
        let query = query.try_map(|row| CheckoutRow::read(&row));
        let row = timely(async { Ok(query.fetch_optional(self.store.pool()).await?) }).await?;
        Ok(view(payment, row.and_then(CheckoutRow::checkout)))
    }
}
