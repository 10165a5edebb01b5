//! `counterfoil timeline` and `replay`.

use anyhow::{Result, ensure};
use chrono::SecondsFormat;
use counterfoil_aggregates::issue::Issue;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::{Rules, StreamId, TenantId};
use counterfoil_projections::list::{MAX_PAGE, Page};
use counterfoil_projections::timeline::Entry;
use counterfoil_projections::{State, Stream};
use serde::Serialize;

use super::output::{Exit, print, print_json};
use super::settings::TenantArg;
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};

#[derive(clap::Args)]
pub struct Subject {
    #[command(flatten)]
    tenant: TenantArg,
    /// A payment, refund, order or trace number, an issue's id, a serial or a wallet receipt.
    number: String,
}

#[derive(clap::Args)]
pub struct TimelineArgs {
    #[command(flatten)]
    subject: Subject,
    /// Print it as the API does.
    #[arg(long, env = "COUNTERFOIL_JSON")]
    json: bool,
}

impl Subject {
    /// Our own numbers are found in the log itself, so they work while the read models are empty.
    async fn find(&self, ledger: &Ledger) -> Result<(TenantId, Vec<Stream>)> {
        let tenant = self.tenant.find(ledger).await?;
        let mut ids = vec![
            tenant.stream::<Payment>(&self.number),
            tenant.stream::<Refund>(&self.number),
        ];
        ids.extend(self.number.parse::<StreamId>());
        let paging = Paging {
            limit: (MAX_PAGE as i64).try_into().ok(),
            cursor: None,
        };
        for hit in ledger
            .search(&Caller::command_line(tenant), &self.number, &paging)
            .await?
            .data
        {
            ids.push(match hit.r#type.as_str() {
                "payment" => tenant.stream::<Payment>(&hit.number),
                "refund" => tenant.stream::<Refund>(&hit.number),
                _ => hit.number.parse()?,
            });
        }
        let mut streams = Vec::new();
        for id in ids {
            streams.extend(ledger.stream(tenant, id).await?);
        }
        streams.retain(|stream| {
            matches!(
                stream.state,
                State::Payment(_) | State::Refund(_) | State::Issue(_)
            )
        });
        streams.sort_by_key(|stream| stream.position);
        streams.dedup_by_key(|stream| stream.id);
        ensure!(
            !streams.is_empty(),
            "nothing in the tenant {} has the number {:?}",
            self.tenant.tenant,
            self.number
        );
        Ok((tenant, streams))
    }
}

pub async fn timeline(ledger: &Ledger, args: TimelineArgs) -> Result<Exit> {
    let (tenant, streams) = args.subject.find(ledger).await?;
    let (mut payments, mut entries) = (Vec::new(), Vec::<Entry>::new());
    for stream in &streams {
        let payment_no = match &stream.state {
            State::Payment(payment) => Some(&payment.terms.payment_no),
            State::Refund(refund) => Some(&refund.terms.payment_no),
            State::Issue(issue) => issue.subject.payment_no.as_ref(),
            _ => continue,
        };
        match payment_no {
            Some(payment_no) if payments.contains(&payment_no) => {}
            Some(payment_no) => {
                payments.push(payment_no);
                entries.extend(ledger.payment_timeline(tenant, payment_no).await?);
            }
            None => entries.extend(
                ledger
                    .issue_timeline(tenant, &stream.id.to_string())
                    .await?,
            ),
        }
    }
    entries.sort_by_key(|entry| entry.at);
    if args.json {
        return print_json(&Page::whole(entries));
    }
    let width = |column: fn(&Entry) -> &str| {
        entries
            .iter()
            .map(|entry| column(entry).chars().count())
            .max()
            .unwrap_or(0)
    };
    let (types, actors) = (width(|entry| &entry.r#type), width(|entry| &entry.actor));
    for Entry {
        at,
        r#type,
        actor,
        summary,
        ..
    } in &entries
    {
        print(format_args!(
            "{}  {type:types$}  {actor:actors$}  {summary}",
            at.to_rfc3339_opts(SecondsFormat::Millis, true)
        ))?;
    }
    Ok(Exit::Fine)
}

pub async fn replay(ledger: &Ledger, subject: Subject) -> Result<Exit> {
    let mut broken = false;
    for stream in subject.find(ledger).await?.1 {
        broken |= match stream.state {
            State::Payment(_) => print_steps::<Payment>(ledger, stream.id).await?,
            State::Refund(_) => print_steps::<Refund>(ledger, stream.id).await?,
            _ => print_steps::<Issue>(ledger, stream.id).await?,
        };
    }
    Ok(Exit::found_if(broken))
}

/// Returns whether a money rule was broken on the way.
async fn print_steps<A: Rules + Serialize>(ledger: &Ledger, id: StreamId) -> Result<bool> {
    let steps = ledger.replay::<A>(id).await?;
    for step in &steps {
        print_json(step)?;
    }
    Ok(steps.iter().any(|step| step.violation.is_some()))
}
