//! The rows of the outbox.

use std::collections::BTreeMap;

use counterfoil_aggregates::webhooks::MessageType;
use counterfoil_aggregates::{StreamId, Timestamp};
use counterfoil_projections::table::{Statement, Working};
use counterfoil_projections::{table, word_columns};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

table! {
    "webhook_message", key "position";
    pub struct Message {
        pub position: i64,
        pub created_at: Timestamp,
        pub aggregate_id: Uuid,
        pub id: String,
        pub r#type: MessageType,
        pub number: String,
        pub body: String,
    }
}

impl Message {
    /// Not the position: a restored backup gives those to other events, which receivers would drop as repeats.
    pub fn id(object: StreamId, version: u64, kind: MessageType) -> String {
        let (_, outcome) = <&str>::from(kind).split_once('.').unwrap_or_default();
        format!("msg_{object}_{version}_{outcome}")
    }

    pub fn object_of(id: &str) -> Option<Uuid> {
        id.split('_').nth(1)?.parse().ok()
    }
}

impl Working for Message {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.insert(&rows);
    }
}

/// `failed`: its retries have ended, and it is kept for a replay.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}
word_columns!(DeliveryStatus);

table! {
    "webhook_delivery", key "endpoint, position";
    #[derive(Clone, Debug)]
    pub struct Delivery {
        pub endpoint: String,
        pub position: i64,
        pub status: DeliveryStatus,
        pub due_at: Option<Timestamp>,
        pub claimed_at: Option<Timestamp>,
        pub attempts: i64,
        pub failures: i64,
    }
}

impl Delivery {
    pub fn queued(endpoint: &str, position: i64, now: Timestamp) -> Self {
        Self {
            endpoint: endpoint.to_owned(),
            position,
            status: DeliveryStatus::Pending,
            due_at: Some(now),
            claimed_at: None,
            attempts: 0,
            failures: 0,
        }
    }
}

impl Working for Delivery {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.insert(&rows);
    }
}

table! {
    "webhook_due", key "endpoint";
    /// Writing one only ever brings an endpoint's turn forward.
    pub struct Due {
        pub endpoint: String,
        pub due_at: Timestamp,
    }
}

impl Working for Due {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        let distinct: BTreeMap<String, Self> = rows
            .into_iter()
            .map(|row| (row.endpoint.clone(), row))
            .collect();
        statement.insert_with(&Vec::from_iter(distinct.into_values()), || {
            "ON CONFLICT (tenant_id, endpoint) DO UPDATE SET due_at = excluded.due_at
             WHERE webhook_due.due_at IS NULL OR webhook_due.due_at > excluded.due_at"
                .to_owned()
        });
    }
}
