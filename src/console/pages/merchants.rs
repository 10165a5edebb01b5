//! The merchants of one channel at a time.

use axum::extract::State;
use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::access::Permission::{Audit, Configure};
use counterfoil_aggregates::channel::Channel;
use maud::{Html, html};
use serde::Deserialize;

use crate::Result;
use crate::console::extract::{Filters, Path, Posted};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::{Group, Pages};
use crate::console::visit::{self, address};
use crate::ledger::channels::MerchantView;
use crate::ledger::input::{Name, Text};
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};

const MERCHANTS: &str = "/admin/merchants";

#[derive(Deserialize)]
struct MerchantFilter {
    channel: Option<Name>,
    /// Part of an id, a name or a phone number.
    find: Option<Text>,
}

pub(super) fn add(pages: &mut Pages) {
    pages.section(Audit, MERCHANTS, Group::Setup, ("Merchants", "商户"), list);
    pages.action(Configure, "/admin/merchants/{channel}", create);
    pages.action(Configure, "/admin/merchants/{channel}/{merchant_id}", save);
}

pub(super) fn merchants_address(channel: &str) -> String {
    address(MERCHANTS, &[("channel", channel)])
}

async fn list(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(asked): Filters<MerchantFilter>,
    paging: Paging,
) -> Result<Screen> {
    let title = t("Merchants", "商户");
    let channels = ledger.names::<Channel>(caller.tenant).await?;
    let Some(channel) = asked.channel.as_deref().or(channels.first()) else {
        let nothing = t(
            "A merchant belongs to a channel, and there is no channel yet.",
            "商户属于某个渠道，目前还没有渠道。",
        );
        return Ok(Screen::new(title, empty(nothing)));
    };
    let mut merchants = ledger.merchants(caller.tenant, channel).await?;
    if let Some(wanted) = asked.find.map(|text| text.to_lowercase()) {
        merchants.retain(|it| {
            let texts = [Some(&it.merchant_id), it.name.as_ref(), it.phone.as_ref()];
            texts
                .into_iter()
                .flatten()
                .any(|text| text.to_lowercase().contains(&wanted))
        });
    }
    // They are all in memory, so the cursor counts rows.
    let start = paging
        .cursor()
        .unwrap_or(0)
        .clamp(0, merchants.len() as i64) as usize;
    let end = merchants.len().min(start + paging.limit());
    let next = (end < merchants.len()).then(|| end.to_string());
    let may_change = caller.role.may(Configure);
    let mut table = Table::of(&merchants[start..end])
        .column(t("Merchant id", "商户号"), |it| code(&it.merchant_id))
        .prose(t("Name", "名称"), |it| or_dash(it.name.as_ref()))
        .column(t("Status", "状态"), status)
        .prose(t("Type", "类型"), |it| or_dash(it.r#type.as_ref()))
        .prose(t("Phone", "电话"), |it| or_dash(it.phone.as_ref()));
    if may_change {
        table = table.number("", |it| edit_dialog(channel, it));
    }
    let body = html! {
        nav.tabs.many aria-label=(t("Channels", "渠道")) {
            @for name in &channels {
                a href=(merchants_address(name)) aria-current=[(name == channel).then_some("page")] { (name) }
            }
        }
        (filters([Field::text("find", t("Id, name or phone", "商户号、名称或电话"))]))
        (table.or_empty(t("No merchants match.", "没有符合条件的商户。")))
        (pager(next.as_deref()))
    };
    let form = Form::new(format!("{MERCHANTS}/{channel}"), t("Register", "登记"))
        .primary()
        .field(
            Field::text("merchant_id", t("Merchant id", "商户号")).hint(tf!(
                "As the channel {channel} knows it. It cannot be changed.",
                "在渠道 {channel} 的商户号，之后不可修改。"
            )),
        );
    let actions = html! {
        @if may_change { (with_settings(form, None).dialog(t("Add merchant", "添加商户"))) }
    };
    Ok(Screen::new(title, body).actions(actions))
}

fn status(merchant: &MerchantView) -> Html {
    if merchant.collecting {
        badge(Tone::Good, t("Collecting", "收款中"))
    } else {
        badge(Tone::Plain, t("Not collecting", "已停止收款"))
    }
}

fn edit_dialog(channel: &str, merchant: &MerchantView) -> Html {
    let action = format!("{MERCHANTS}/{channel}/{}", merchant.merchant_id);
    let action = address(&action, &visit::current().query);
    let form = Form::new(action, t("Save", "保存")).explain(code(&merchant.merchant_id));
    with_settings(form, Some(merchant)).dialog(t("Edit", "编辑"))
}

fn with_settings(form: Form, known: Option<&MerchantView>) -> Form {
    let text = |name, label, value: fn(&MerchantView) -> Option<&str>| {
        Field::text(name, label)
            .optional()
            .value(known.and_then(value).unwrap_or_default())
    };
    let collecting = known.is_none_or(|it| it.collecting);
    form.field(text(
        "name",
        t("Name (optional)", "名称（选填）"),
        |it| it.name.as_deref(),
    ))
    .field(text(
        "type",
        t("Type (optional)", "类型（选填）"),
        |it| it.r#type.as_deref(),
    ))
    .field(text(
        "phone",
        t("Phone (optional)", "电话（选填）"),
        |it| it.phone.as_deref(),
    ))
    .field(Field::yes_or_no(
        "collecting",
        t("Takes new payments", "接受新的支付"),
        collecting,
    ))
}

async fn create(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(channel): Path<Name>,
    mut posted: Posted,
) -> Result<Done> {
    let merchant_id = posted.take_name("merchant_id")?;
    // Saving would erase what is known of the merchant that has this id.
    let known = ledger.get::<Channel>(caller.tenant, &channel).await?;
    if known.merchants.contains_key(&*merchant_id) {
        return Err(Refusal::NameTaken("merchant").into());
    }
    save(State(ledger), caller, Path((channel, merchant_id)), posted).await
}

/// It leads back to the rows that the form was among.
async fn save(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((channel, merchant_id)): Path<(Name, Name)>,
    posted: Posted,
) -> Result<Done> {
    let news = tf!(
        "The merchant {merchant_id} is saved.",
        "商户 {merchant_id} 已保存。"
    );
    let saving = ledger.save_merchant(&caller, &channel, merchant_id, posted.read()?);
    saving.await?;
    let visit = visit::current();
    let cursor = visit.parameter("cursor").unwrap_or_default();
    let back = visit.refiltered(MERCHANTS, &[("channel", &channel), ("cursor", cursor)]);
    Ok(Done::new(back, news))
}
