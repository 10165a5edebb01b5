//! What is needed next, and when. State says whether work is due; a [`Slot`] says when.

use chrono::TimeDelta;

use crate::report::{Outcome, Report};
use crate::rules::words;
use crate::{Policy, Rules, Timestamp};

/// Repeats come at the base interval this many times, then double.
const STEADY_REPEATS: u32 = 10;
/// The longest interval, in base intervals.
const MAX_BACKOFF: i32 = 30;
const LAST_RECHECK: TimeDelta = TimeDelta::days(1);

words! {
    /// A call to make to the channel.
    "snake_case"
    pub enum Action { QueryPayment, ClosePayment, SendRefund, QueryRefund, SendConfirm, QueryConfirm }
}

impl Action {
    /// The query that tells what came of this call.
    pub fn query_twin(self) -> Self {
        match self {
            Self::QueryPayment | Self::ClosePayment => Self::QueryPayment,
            Self::SendRefund | Self::QueryRefund => Self::QueryRefund,
            Self::SendConfirm | Self::QueryConfirm => Self::QueryConfirm,
        }
    }

    pub fn is_query(self) -> bool {
        self == self.query_twin()
    }

    pub fn is_about_refund(self) -> bool {
        self.query_twin() == Self::QueryRefund
    }
}

/// An aggregate that may be waiting on its channel.
pub trait Reconciled: Rules {
    fn channel(&self) -> &str;

    /// What it needs next. The slot only tells it what has been asked already.
    fn need(&self, slot: &Slot, policy: &Policy) -> Option<Need>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    pub action: Action,
    /// When the need arose. Earlier queries do not count towards it.
    pub since: Timestamp,
    pub not_before: Timestamp,
    /// The base interval of repeats.
    pub every: TimeDelta,
    /// A moment that is worth a query of its own, whatever the interval.
    pub also_at: Option<Timestamp>,
}

impl Need {
    pub(crate) fn new(
        action: Action,
        since: Timestamp,
        not_before: Timestamp,
        policy: &Policy,
    ) -> Self {
        Self {
            action,
            since,
            not_before,
            every: policy.timings.retry_every,
            also_at: None,
        }
    }

    /// An ending without money moved is queried twice more, in case the channel changes its mind.
    pub(crate) fn recheck(
        query: Action,
        ended_at: Timestamp,
        slot: &Slot,
        policy: &Policy,
    ) -> Option<Self> {
        [
            ended_at + policy.timings.pending_after,
            ended_at + LAST_RECHECK,
        ]
        .into_iter()
        .find(|due| slot.reconciled_at.is_none_or(|at| at < *due))
        .map(|due| Self::new(query, due, due, policy))
    }
}

pub(crate) fn backoff(every: TimeDelta, repeats: u32) -> TimeDelta {
    every
        * 2_i32
            .saturating_pow(repeats.saturating_sub(STEADY_REPEATS))
            .min(MAX_BACKOFF)
}

/// One payment's or refund's place in the schedule. It is working state, not history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub action: Option<Action>,
    pub due_at: Option<Timestamp>,
    /// The [`Need::since`] that `repeats` counts for.
    pub since: Option<Timestamp>,
    pub repeats: u32,
    /// When the query that is still unanswered was handed out.
    pub claimed_at: Option<Timestamp>,
    /// When a query was last answered, readably or not.
    pub answered_at: Option<Timestamp>,
    /// When a query last had an answer that counted.
    pub reconciled_at: Option<Timestamp>,
    /// A query that is owed whatever the state needs.
    pub prompt: Option<Action>,
    /// When it was prompted, until a query is handed out for it.
    pub prompted_at: Option<Timestamp>,
    /// When it was last prompted. No query from before then can settle it.
    pub owed_since: Option<Timestamp>,
    /// An issue was opened about it, so its conclusion may have one to resolve.
    pub has_issues: bool,
}

impl Slot {
    /// The one function that says what is done next and when, for every reconciler.
    pub fn plan(&mut self, object: &impl Reconciled, policy: &Policy) {
        let need = object.need(self, policy);
        let since = need.map(|need| need.since);
        if since != self.since {
            (self.since, self.repeats) = (since, 0);
        }
        let needed = need.map(|need| {
            let action = if policy.paused {
                need.action.query_twin()
            } else {
                need.action
            };
            (self.due(action, &need, policy), action)
        });
        let prompted = self.prompt.and_then(|query| {
            let due = self
                .prompted_at
                .or(self.next_repeat(policy.timings.retry_every, policy))?;
            Some((due, query))
        });
        let next = prompted
            .into_iter()
            .chain(needed)
            .min_by_key(|(due, _)| *due);
        (self.due_at, self.action) = next.unzip();
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at.is_some_and(|due| due <= now)
    }

    pub fn prompt(&mut self, query: Action, now: Timestamp) {
        // A confirm has no callback, so nothing else would bring its query back.
        let kept = self.prompt.filter(|owed| *owed == Action::QueryConfirm);
        (self.prompt, self.owed_since) = (kept.or(Some(query)), Some(now));
        self.prompted_at.get_or_insert(now);
    }

    pub fn drop_prompt(&mut self) {
        (self.prompt, self.prompted_at, self.owed_since) = (None, None, None);
    }

    /// A query was handed out. Its due time moves forward whatever comes of it.
    pub fn claim(&mut self, query: Action, now: Timestamp) {
        self.claimed_at = Some(now);
        self.repeats = self.repeats.saturating_add(1);
        if self.prompt == Some(query) {
            self.prompted_at = None;
        }
    }

    /// A query's answer came, for an object that was then at `version`.
    pub fn answer(&mut self, query: Action, report: &Report, version: u64, now: Timestamp) {
        let counts = report.outcome != Outcome::Unknown && !report.is_overtaken(version);
        // A query that left before the prompt cannot know what the prompt was about.
        let left_too_early = (self.claimed_at.take().is_some() && self.prompted_at.is_some())
            || self.owed_since.is_some_and(|owed| report.predates(owed));
        self.answered_at = Some(now);
        if counts {
            self.reconciled_at = Some(now);
        }
        if self.prompt == Some(query) && !left_too_early {
            self.prompted_at = None;
            if counts {
                self.drop_prompt();
            }
        }
    }

    /// When a query begun at or after `start` was answered, or will have had its chance.
    pub(crate) fn asked_since(&self, start: Timestamp, policy: &Policy) -> Option<Timestamp> {
        let waited = self
            .claimed_at
            .filter(|at| *at >= start)
            .and(self.next_repeat(policy.timings.retry_every, policy));
        self.answered_at.filter(|at| *at >= start).or(waited)
    }

    fn due(&self, action: Action, need: &Need, policy: &Policy) -> Timestamp {
        if !action.is_query() {
            return need.not_before;
        }
        let asked_at = self
            .claimed_at
            .or(self.answered_at)
            .filter(|at| *at >= need.since);
        let repeat = asked_at.and(self.next_repeat(need.every, policy));
        let due = repeat.map_or(need.not_before, |repeat| repeat.max(need.not_before));
        match need.also_at {
            Some(moment) if asked_at.is_none_or(|at| at < moment) => due.min(moment),
            _ => due,
        }
    }

    fn next_repeat(&self, every: TimeDelta, policy: &Policy) -> Option<Timestamp> {
        let wait = backoff(every, self.repeats);
        match self.claimed_at {
            // Our own query may take this long, and another node should not double it.
            Some(at) if !policy.capabilities.external => {
                Some(at + wait.max(policy.timings.channel_timeout))
            }
            Some(at) => Some(at + wait),
            None => self.answered_at.map(|at| at + wait),
        }
    }
}
