//! The form of a channel's settings, made from what its kind takes.

use chrono_tz::TZ_VARIANTS;
use counterfoil_aggregates::channel::EXTERNAL;

use crate::channels::{self, BASE_URL, provider};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::ledger::channels::{ChannelView, usual_zone};

pub(super) fn kind_name(kind: &str) -> &str {
    match kind {
        "huifu" => t("Huifu", "汇付"),
        "leshouying" => t("Leshouying", "乐收赢"),
        EXTERNAL => t("External", "外部渠道"),
        _ => kind,
    }
}

/// Others keep the names that the channel's own documents give them.
pub(super) fn setting_name(setting: &str) -> &str {
    match setting {
        "sys_id" => t("System id (sys_id)", "系统号（sys_id）"),
        "product_id" => t("Product id (product_id)", "产品号（product_id）"),
        "inst_no" => t("Institution (inst_no)", "机构号（inst_no）"),
        "private_key" => t("Your private key", "己方私钥"),
        "channel_public_key" => t("The channel's public key", "渠道公钥"),
        "key" => t("Signing key", "签名密钥"),
        BASE_URL => t("Base URL", "接口地址"),
        _ => setting,
    }
}

/// `known` is the channel as it is, unless this is a new one.
pub(super) fn with_settings(mut form: Form, kind: &str, known: Option<&ChannelView>) -> Form {
    if let Some(provider) = provider(kind) {
        form = with_account(form, provider.form(), known);
        form = with_keys(form, provider.form(), known);
    }
    let zones = TZ_VARIANTS.iter().map(|zone| (zone.name(), zone.name()));
    let zone = Field::select("timezone", t("Time zone", "时区"), zones)
        .value(known.map_or(usual_zone(kind), |it| &it.timezone))
        .hint(t(
            "It decides which day a payment belongs to.",
            "用于确定每笔支付属于哪一天。",
        ));
    form = form.hidden("kind", kind).field(zone);
    if kind == "huifu" {
        let label = t("Fetch each day's statement", "每日自动获取对账单");
        let is_on = known.is_some_and(|it| it.fetch_statements);
        form = form.field(Field::yes_or_no("fetch_statements", label, is_on));
    }
    form
}

fn with_account(mut form: Form, takes: &channels::Form, known: Option<&ChannelView>) -> Form {
    for &name in takes.account.iter().chain(&[BASE_URL]) {
        let value = known.and_then(|it| it.account.get(name));
        let field = Field::text(name, setting_name(name)).value(value.map_or("", String::as_str));
        form = match value {
            Some(fixed) if known.is_some_and(|it| it.in_use) => form.hidden(name, fixed),
            _ if name == BASE_URL => {
                let usual = takes.base_url;
                let hint = tf!("Leave it blank for {usual}", "留空表示 {usual}");
                form.field(field.optional().hint(hint))
            }
            _ => form.field(field),
        };
    }
    form
}

/// Stored keys are never reused: an admin who does not know them could have them sign for another URL.
fn with_keys(mut form: Form, takes: &channels::Form, known: Option<&ChannelView>) -> Form {
    if let Some(channel) = known {
        form = form.explain(if channel.in_use {
            t(
                "Keys are never shown, so enter them again. Different keys open an issue, because this channel has payments.",
                "密钥不会回显，请重新填写。此渠道已有支付，更换密钥会产生一条异常。",
            )
        } else {
            t("Keys are never shown, so enter them again.", "密钥不会回显，请重新填写。")
        });
    }
    for &(name, _) in takes.secrets {
        // Half of a key pair, as against a shared word.
        form = form.field(if name.ends_with("_key") {
            Field::lines(name, setting_name(name))
                .hint(t("PEM, or bare Base64.", "PEM 格式或纯 Base64。"))
        } else {
            Field::input("password", name, setting_name(name)).autocomplete("new-password")
        });
    }
    form
}
