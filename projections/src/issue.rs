//! `payment_reconciliation_issue`.

use chrono::{DateTime, Utc};
use counterfoil_aggregates::issue::{Issue, IssueStatus, IssueType, Severity};
use counterfoil_aggregates::{Currency, StreamId};
use rust_decimal::Decimal;
use serde::Serialize;
use utoipa::ToSchema;

use crate::read_models::ReadModel;
use crate::table;

table! {
    "payment_reconciliation_issue", key "id";
    #[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
    #[schema(as = Issue)]
    pub struct IssueRow {
        pub id: String,
        pub r#type: IssueType,
        pub severity: Severity,
        pub status: IssueStatus,
        pub channel: String,
        /// The number of the payment or refund, or whatever else the issue is about.
        pub business_no: String,
        pub payment_no: Option<String>,
        pub order_no: Option<String>,
        pub expected: Option<String>,
        pub actual: Option<String>,
        pub amount: Option<Decimal>,
        #[schema(value_type = Option<String>)]
        pub currency: Option<Currency>,
        pub detail: String,
        pub detected_at: DateTime<Utc>,
        pub updated_at: DateTime<Utc>,
        pub resolved_at: Option<DateTime<Utc>>,
        pub resolved_by: Option<String>,
        /// Why it was resolved or ignored.
        pub note: Option<String>,
        pub version: i64,
        /// Of the event that first opened it.
        pub position: i64,
    }
}

impl IssueRow {
    pub fn of(issue: &Issue, id: StreamId, position: i64) -> Self {
        let (subject, finding) = (&issue.subject, &issue.finding);
        let (resolved_at, note) = issue.conclusion.clone().unzip();
        let (resolved_by, note) = note.map(|note| (note.by, note.note)).unzip();
        Self {
            id: id.to_string(),
            r#type: finding.kind,
            severity: finding.kind.severity(),
            status: issue.status,
            channel: subject.channel.clone(),
            business_no: subject.business_no.clone(),
            payment_no: subject.payment_no.clone(),
            order_no: subject.order_no.clone(),
            expected: finding.expected.clone(),
            actual: finding.actual.clone(),
            amount: finding.money.map(|money| money.amount),
            currency: finding.money.map(|money| money.currency),
            detail: finding.detail.clone(),
            detected_at: issue.detected_at,
            updated_at: issue.updated_at,
            resolved_at,
            resolved_by,
            note,
            version: issue.version as i64,
            position,
        }
    }
}

impl ReadModel for IssueRow {
    fn key(&self) -> &str {
        &self.id
    }

    fn position(&self) -> i64 {
        self.position
    }
}
