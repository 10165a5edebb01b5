//! The one issue that a failing endpoint has, and disabling one that is gone.

use std::collections::BTreeMap;

use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::issue::{Finding, IssueType, SYSTEM, Subject};
use counterfoil_aggregates::webhooks::{WebhookCommand, Webhooks};

use super::endpoints::change;
use super::round::Outcome;
use crate::Result;
use crate::ledger::Ledger;
use crate::ledger::consequences::raise;
use crate::store::{Origin, Stop, Unit, timely};

/// The third failure comes about 35 seconds after the first: later than a restart, and days before the last.
const FAILURES_BEFORE_ISSUE: i64 = 3;
const STILL_FAILING: &str = "
    SELECT EXISTS (SELECT FROM webhook_delivery
                   WHERE tenant_id = $1 AND endpoint = $2 AND status <> 'delivered' AND attempts >= $3)";

/// An endpoint belongs to no channel.
fn subject(name: &str) -> Subject {
    Subject::new("", name)
}

fn is_enabled(unit: &mut Unit, name: &str) -> Result<bool, Stop> {
    let webhooks = unit.get::<Webhooks>(Webhooks::id(unit.tenant))?;
    Ok(webhooks.endpoint(name).is_ok_and(|one| !one.disabled))
}

fn failing(unit: &mut Unit, name: &str, outcome: &str) -> Result<(), Stop> {
    if !is_enabled(unit, name)? {
        return Ok(());
    }
    let detail = format!("The webhook {name} keeps failing ({outcome}); its messages are kept.");
    let finding = Finding::new(IssueType::WebhookUndelivered, detail);
    raise(unit, &subject(name), vec![finding], &[])
}

fn gone(unit: &mut Unit, name: &str, revision: u64) -> Result<(), Stop> {
    if !change(unit, name, WebhookCommand::Disable { revision })? {
        return Ok(());
    }
    let detail = format!(
        "The webhook {name} answered 410 and is disabled; its messages wait until it is enabled."
    );
    let finding = Finding::new(IssueType::WebhookUndelivered, detail);
    let finding = finding.comparing("HTTP 2xx", "HTTP 410");
    raise(unit, &subject(name), vec![finding], &[])
}

pub(super) fn clear(unit: &mut Unit, name: &str, reason: &str) -> Result<(), Stop> {
    let cleared = [(IssueType::WebhookUndelivered, reason)];
    raise(unit, &subject(name), Vec::new(), &cleared)
}

impl Ledger {
    pub(super) async fn note_trouble(&self, tenant: TenantId, outcomes: &[Outcome]) -> Result<()> {
        let (mut revisions, mut failures) = (BTreeMap::new(), BTreeMap::new());
        for outcome in outcomes {
            let name = || outcome.delivery.endpoint.clone();
            if outcome.is_gone() {
                revisions.insert(name(), outcome.revision);
            } else if let Some(attempt) = &outcome.attempt
                && !attempt.is_delivered()
                && outcome.delivery.failures >= FAILURES_BEFORE_ISSUE
            {
                failures.insert(name(), attempt.outcome());
            }
        }
        if revisions.is_empty() && failures.is_empty() {
            return Ok(());
        }
        let case = move |unit: &mut Unit| {
            let ids = revisions
                .keys()
                .chain(failures.keys())
                .map(|name| subject(name).issue_id(tenant, IssueType::WebhookUndelivered));
            unit.need(ids)?;
            for (name, revision) in &revisions {
                gone(unit, name, *revision)?;
            }
            for (name, outcome) in &failures {
                failing(unit, name, outcome)?;
            }
            Ok(())
        };
        self.store.submit(tenant, Origin::new(SYSTEM), case).await
    }

    /// Resolves the endpoint's issue, unless something that kept failing is still undelivered.
    pub(super) async fn note_recovery(&self, tenant: TenantId, name: &str) -> Result<()> {
        let query = sqlx::query_scalar(STILL_FAILING).bind(tenant.0).bind(name);
        let query = query.bind(FAILURES_BEFORE_ISSUE).persistent(false);
        if timely(async { Ok(query.fetch_one(self.store.pool()).await?) }).await? {
            return Ok(());
        }
        let name = name.to_owned();
        let case = move |unit: &mut Unit| match is_enabled(unit, &name)? {
            true => clear(unit, &name, "What had kept failing was delivered."),
            false => Ok(()),
        };
        self.store.submit(tenant, Origin::new(SYSTEM), case).await
    }
}
