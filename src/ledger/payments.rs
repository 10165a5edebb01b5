//! Creating, closing and confirming payments.

use std::sync::Arc;

use counterfoil_aggregates::channel::{Channel, ChannelCommand};
use counterfoil_aggregates::order::Order;
use counterfoil_aggregates::payment::{
    CloseReason, DEFAULT_LIFETIME, Payment, PaymentCommand, PaymentTerms, Settlement,
};
use counterfoil_aggregates::schedule::{Action, Reconciled};
use counterfoil_aggregates::{Policy, StreamId};
use counterfoil_projections::Tracked;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::calls::Call;
use super::channels::{self, policy_of};
use super::consequences::command;
use super::input::{self, Amount, CurrencyCode, Metadata, Name, Text, Time, owned, pairs};
use super::leases::Work;
use super::views::PaymentView;
use super::{Caller, Ledger, Recorded, checkouts};
use crate::channels::{Payer, provider};
use crate::store::{Stop, Unit};
use crate::{Error, Result};

/// Enough to tell another payer's request from a repeat, and too little to find a payer's code from.
const PAYER_DIGEST_BYTES: usize = 4;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPayment {
    /// Your own number, unique in the tenant. It is the idempotency key.
    pub payment_no: Name,
    pub channel: Name,
    pub amount: Amount,
    pub currency: CurrencyCode,
    pub description: Text,
    /// Groups attempts to collect one order. At most one of them succeeds.
    pub order_no: Option<Name>,
    /// Implied if the channel has one collecting merchant.
    pub merchant_id: Option<Name>,
    /// Such as `wechat_qr`, `alipay_qr`, `wechat_jsapi` or `barcode`. Built-in channels need it.
    pub method: Option<Name>,
    pub payer: Option<Payer>,
    pub settlement: Option<Settlement>,
    /// Two hours from now, if absent.
    pub expires_at: Option<Time>,
    pub metadata: Option<Metadata>,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Confirmation {
    /// Needed after a partial refund, when it must be exactly the remainder.
    pub amount: Option<Amount>,
}

pub fn create(unit: &mut Unit, asked: &NewPayment) -> Result<Recorded<Tracked<Payment>>, Stop> {
    let money = asked.amount.of(*asked.currency)?;
    asked.payer.as_ref().map(input::check_payer).transpose()?;
    let (id, channel_id) = (
        unit.id::<Payment>(&asked.payment_no),
        unit.id::<Channel>(&asked.channel),
    );
    let order = asked
        .order_no
        .as_ref()
        .map(|order_no| unit.id::<Order>(order_no));
    unit.need([id, channel_id].into_iter().chain(order))?;
    let terms = |merchant_id, expires_at| PaymentTerms {
        payment_no: asked.payment_no.to_string(),
        trace_no: id.into(),
        channel: asked.channel.to_string(),
        order_no: owned(&asked.order_no),
        merchant_id,
        money,
        description: asked.description.to_string(),
        method: owned(&asked.method),
        payer_digest: asked
            .payer
            .as_ref()
            .and_then(|payer| payer_digest(id, payer)),
        settlement: asked.settlement.unwrap_or_default(),
        expires_at: asked.expires_at.as_deref().copied().unwrap_or(expires_at),
        metadata: pairs(&asked.metadata),
    };
    if let Some(recorded) = unit.find::<Payment>(id)? {
        // What was implied the first time is implied again, whatever has changed since.
        let merchant_id = owned(&asked.merchant_id).or_else(|| recorded.terms.merchant_id.clone());
        let repeat =
            PaymentCommand::Create(Arc::new(terms(merchant_id, recorded.terms.expires_at)));
        unit.execute::<Payment>(id, repeat, &Policy::default())?;
        return Ok(Recorded {
            object: recorded,
            is_new: false,
        });
    }
    let channel = unit
        .find::<Channel>(channel_id)?
        .ok_or_else(channels::unknown)?;
    let terms = terms(
        collector(&channel, &asked.merchant_id)?,
        unit.now + DEFAULT_LIFETIME,
    );
    if terms.expires_at <= unit.now {
        return Err(Error::invalid("expires_at", "must be in the future").into());
    }
    if let Some(provider) = provider(&channel.config.kind) {
        let payer = asked.payer.clone().unwrap_or_default();
        provider
            .check_payment(&terms, &payer)
            .map_err(Error::from)?;
    }
    let policy = channels::policy(unit.timings, &channel)?;
    unit.record::<Channel>(channel_id, ChannelCommand::Use)?;
    let object = command(unit, id, PaymentCommand::Create(Arc::new(terms)), &policy)?;
    Ok(Recorded {
        object,
        is_new: true,
    })
}

/// The merchant that a new payment is for.
fn collector(channel: &Channel, named: &Option<Name>) -> Result<Option<String>> {
    let problem = |problem| Err(Error::invalid("merchant_id", problem));
    if let Some(named) = named {
        return match channel.merchants.get(named.as_str()) {
            Some(merchant) if merchant.collecting => Ok(Some(named.to_string())),
            Some(_) => problem("names a merchant that is not collecting"),
            None => problem("names no merchant that is registered on the channel"),
        };
    }
    let mut collecting = channel
        .merchants
        .iter()
        .filter(|(_, merchant)| merchant.collecting);
    match (collecting.next(), collecting.next()) {
        (Some((only, _)), None) => Ok(Some(only.clone())),
        (Some(_), Some(_)) => problem("is required, because the channel has several merchants"),
        _ if channel.is_external() && channel.merchants.is_empty() => Ok(None),
        _ => problem("is required, and the channel has no collecting merchant"),
    }
}

/// The address is left out: a retry may come from another, and there are few enough to try them all.
fn payer_digest(payment: StreamId, payer: &Payer) -> Option<String> {
    let identity = Some(Payer {
        ip: None,
        ..payer.clone()
    })
    .filter(|identity| *identity != Payer::default())?;
    let identity = serde_json::to_vec(&identity).expect("strings always serialize");
    Some(hex::encode(
        &Sha256::new()
            .chain_update(payment.0)
            .chain_update(identity)
            .finalize()[..PAYER_DIGEST_BYTES],
    ))
}

pub fn close(unit: &mut Unit, id: StreamId) -> Result<Tracked<Payment>, Stop> {
    let payment = unit.get::<Payment>(id)?;
    let policy = policy_of(unit, payment.channel())?;
    command(
        unit,
        id,
        PaymentCommand::Close(CloseReason::Requested),
        &policy,
    )
}

/// A new confirm is recorded as sent.
pub fn confirm(
    unit: &mut Unit,
    id: StreamId,
    asked: &Confirmation,
) -> Result<Recorded<Tracked<Payment>>, Stop> {
    let before = unit.get::<Payment>(id)?;
    let policy = policy_of(unit, before.channel())?;
    let money = asked
        .amount
        .as_ref()
        .map(|amount| amount.of(before.terms.money.currency))
        .transpose()?;
    let request = PaymentCommand::RequestConfirm {
        amount: money.map(|money| money.amount),
    };
    let object = command::<Payment>(unit, id, request, &policy)?;
    Ok(Recorded {
        is_new: object.version > before.version,
        object,
    })
}

impl Ledger {
    pub async fn create_payment(
        &self,
        caller: &Caller,
        asked: NewPayment,
    ) -> Result<Recorded<PaymentView>> {
        let case = move |unit: &mut Unit| {
            Ok(create(unit, &asked)?.map(|payment| Call::Create(payment, asked.payer.clone())))
        };
        let Recorded { object, is_new } = self.dispatch(caller, case).await?;
        let object = match is_new {
            true => checkouts::view(object.payment, object.checkout),
            false => self.show_payment(caller.tenant, object.payment).await?,
        };
        Ok(Recorded { object, is_new })
    }

    pub async fn close_payment(&self, caller: &Caller, payment_no: &str) -> Result<PaymentView> {
        let id = caller.tenant.stream::<Payment>(payment_no);
        let payment = self.submit(caller, move |unit| close(unit, id)).await?;
        self.work_due.notify_one();
        Ok(payment.into())
    }

    pub async fn confirm_payment(
        &self,
        caller: &Caller,
        payment_no: &str,
        asked: Confirmation,
    ) -> Result<PaymentView> {
        let id = caller.tenant.stream::<Payment>(payment_no);
        let case = move |unit: &mut Unit| {
            let confirmed = confirm(unit, id, &asked)?;
            Ok(confirmed
                .map(|payment| Call::Due(Work::at_once(unit, Action::SendConfirm, payment, None))))
        };
        Ok(self.dispatch(caller, case).await?.object.payment.into())
    }
}
