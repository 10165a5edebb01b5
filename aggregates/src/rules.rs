//! The shape that every aggregate shares: decide without changing anything, then evolve.

use std::fmt::Debug;

use cqrs_es::{Aggregate, DomainEvent};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::issue::{Finding, IssueType};
use crate::schedule::Action;
use crate::{Policy, Refusal, Timestamp};

/// Something that happened to an aggregate.
pub trait Fact: Serialize + DeserializeOwned + Clone + PartialEq + Debug + Send + Sync {
    /// Unique across aggregates, such as `payment.created`.
    fn event_type(&self) -> String;

    /// Raise this, and add an upcaster, when the stored shape of a fact changes.
    fn event_version(&self) -> &'static str {
        "1.0.0"
    }
}

/// The stored payload. It carries its own time because cqrs-es applies payloads alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event<F> {
    pub at: Timestamp,
    pub fact: F,
}

impl<F: Fact> DomainEvent for Event<F> {
    fn event_type(&self) -> String {
        self.fact.event_type()
    }

    fn event_version(&self) -> String {
        self.fact.event_version().to_owned()
    }
}

/// All that follows from one command. The ledger carries out the parts that reach other aggregates.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict<F> {
    pub facts: Vec<F>,
    /// Issues to open.
    pub findings: Vec<Finding>,
    /// Issues to resolve if they are open, each with the reason.
    pub cleared: Vec<(IssueType, &'static str)>,
    /// A query that is due at once, whatever the state needs.
    pub query_now: Option<Action>,
    /// A query that is repeated in its own time, though the state has concluded.
    pub query_again: Option<Action>,
}

impl<F> Verdict<F> {
    pub fn no_change() -> Self {
        Self {
            facts: Vec::new(),
            findings: Vec::new(),
            cleared: Vec::new(),
            query_now: None,
            query_again: None,
        }
    }

    pub fn record(fact: F) -> Self {
        Self {
            facts: vec![fact],
            ..Self::no_change()
        }
    }

    pub fn record_if(changed: bool, fact: F) -> Self {
        if changed {
            Self::record(fact)
        } else {
            Self::no_change()
        }
    }

    pub(crate) fn clear(&mut self, types: &[IssueType], reason: &'static str) {
        self.cleared
            .extend(types.iter().map(|kind| (*kind, reason)));
    }
}

/// An aggregate whose decisions are plain functions, so that a batch can run them on scratch copies.
pub trait Rules: Aggregate<Event = Event<Self::Fact>> + Clone + 'static {
    type Fact: Fact;
    type Intent;

    fn decide(
        &self,
        intent: Self::Intent,
        now: Timestamp,
        policy: &Policy,
    ) -> Result<Verdict<Self::Fact>, Refusal>;

    fn evolve(&mut self, at: Timestamp, fact: Self::Fact);

    /// A broken invariant, if any. Checked before each append, and again in replay.
    fn violation(&self) -> Option<&'static str> {
        None
    }
}

/// Makes a [`Rules`] type with a `version` field a `cqrs_es::Aggregate`.
macro_rules! aggregate {
    ($aggregate:ty, $name:literal) => {
        impl cqrs_es::Aggregate for $aggregate {
            const TYPE: &'static str = $name;
            type Command = ($crate::Timestamp, <Self as $crate::Rules>::Intent);
            type Event = $crate::Event<<Self as $crate::Rules>::Fact>;
            type Error = $crate::Refusal;
            type Services = $crate::Policy;

            async fn handle(
                &mut self,
                (at, intent): Self::Command,
                policy: &$crate::Policy,
                sink: &cqrs_es::event_sink::EventSink<Self>,
            ) -> Result<(), $crate::Refusal> {
                for fact in $crate::Rules::decide(self, intent, at, policy)?.facts {
                    sink.write($crate::Event { at, fact }, self).await;
                }
                Ok(())
            }

            fn apply(&mut self, event: Self::Event) {
                self.version += 1;
                $crate::Rules::evolve(self, event.at, event.fact);
            }
        }

        impl $aggregate {
            pub fn exists(&self) -> bool {
                self.version > 0
            }
        }
    };
    // Also names each fact after its variant: `order.paid`.
    ($aggregate:ty, $name:literal, $fact:ty) => {
        $crate::rules::aggregate!($aggregate, $name);

        impl $crate::Fact for $fact {
            fn event_type(&self) -> String {
                [$name, ".", <&str>::from(self)].concat()
            }
        }
    };
}
pub(crate) use aggregate;

/// Declares an enum that is spelled the same way in JSON, SQL and messages.
macro_rules! words {
    // The case must arrive as a bare token: utoipa overlooks a `literal`, and would document other names.
    ($(#[$meta:meta])* "snake_case" $($rest:tt)*) => { words! { @ "snake_case" $(#[$meta])* $($rest)* } };
    ($(#[$meta:meta])* "kebab-case" $($rest:tt)*) => { words! { @ "kebab-case" $(#[$meta])* $($rest)* } };
    ($(#[$meta:meta])* "SCREAMING_SNAKE_CASE" $($rest:tt)*) => { words! { @ "SCREAMING_SNAKE_CASE" $(#[$meta])* $($rest)* } };
    (@ $case:tt $(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = $case)]
        #[strum(serialize_all = $case)]
        pub enum $name { $($body)* }
    };
}
pub(crate) use words;
