//! Getting a statement in: an upload, which is previewed first, or a fetch from the channel.

use axum::extract::State;
use chrono::NaiveDate;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::statement::Import;
use maud::{Html, html};
use serde::Deserialize;

use super::payments::channel_field;
use super::statements::{STATEMENTS, covers, day_address, format_name, rows};
use crate::Result;
use crate::books::figures::shown;
use crate::console::extract::{Fields, Filters};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::Pages;
use crate::console::upload::{FILE_FIELD, WithFile};
use crate::console::visit::address;
use crate::ledger::input::Name;
use crate::ledger::{Caller, Ledger};
use crate::statements::fetch::FetchRequest;
use crate::statements::import::{ImportRequest, Imported};
use crate::statements::upload::Upload;

const IMPORT: &str = "/admin/statements/import";
const PREVIEW: &str = "/admin/statements/preview";
const FETCH: &str = "/admin/statements/fetch";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suggested {
    channel: Option<Name>,
    day: Option<NaiveDate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToImport {
    channel: Name,
    day: Option<NaiveDate>,
    through: Option<NaiveDate>,
    merchant_id: Option<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToFetch {
    channel: Name,
    day: NaiveDate,
    merchant_id: Option<Name>,
}

pub(super) fn add(pages: &mut Pages) {
    pages.page(Permission::Operate, IMPORT, choose);
    pages.action(Permission::Operate, PREVIEW, preview);
    pages.action(Permission::Operate, IMPORT, import);
    pages.action(Permission::Operate, FETCH, fetch);
}

/// Both ways in, for those who may take them, with the channel and day filled in where they are known.
pub(super) async fn buttons(
    ledger: &Ledger,
    caller: &Caller,
    channel: Option<&Name>,
    day: Option<NaiveDate>,
) -> Result<Html> {
    if !caller.role.may(Permission::Operate) {
        return Ok(html! {});
    }
    let mut offering = ledger.channels_with_books(caller.tenant).await?;
    offering.retain(|name| channel.is_none_or(|only| **only == *name));
    let options = offering.iter().map(|name| (name, name));
    let fetch = Form::new(FETCH, t("Fetch and match", "获取并核对"))
        .explain(t(
            "Asks the channel for each merchant's statement of that day, and imports it.",
            "向渠道获取各商户当日的对账单并导入。",
        ))
        .field(Field::select("channel", t("Channel", "渠道"), options))
        .field(Field::input("date", "day", t("Day", "账单日期")).value(or_blank(day)))
        .field(
            Field::text(
                "merchant_id",
                t("Only this merchant (optional)", "只获取此商户（选填）"),
            )
            .optional(),
        );
    let mut known = vec![("channel", or_blank(channel)), ("day", or_blank(day))];
    known.retain(|(_, value)| !value.is_empty());
    Ok(html! {
        @if !offering.is_empty() { (fetch.dialog(t("Fetch", "从渠道获取"))) }
        a.button.primary href=(address(IMPORT, &known)) { (t("Upload a statement", "上传对账单")) }
    })
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn file_field() -> Field {
    Field::input("file", FILE_FIELD, t("File", "文件"))
}

async fn choose(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(suggested): Filters<Suggested>,
) -> Result<Screen> {
    let channel = channel_field(&ledger, caller.tenant).await?;
    let optional = |kind, name, label, hint| Field::input(kind, name, label).optional().hint(hint);
    let form = Form::new(PREVIEW, t("Preview", "预览"))
        .primary()
        .field(channel.value(or_blank(suggested.channel)))
        .field(file_field().hint(t(
            "Huifu, WeChat Pay, Alipay, Stripe or generic; CSV or XLSX; plain, zipped or gzipped.",
            "支持汇付、微信支付、支付宝、Stripe 和通用格式；CSV 或 XLSX，可为 zip 或 gzip 压缩包。",
        )))
        .field(
            optional(
                "date",
                "day",
                t("Day (optional)", "账单日期（选填）"),
                t(
                    "In the channel's time zone, if the file does not say.",
                    "按渠道时区。文件未注明日期时填写。",
                ),
            )
            .value(or_blank(suggested.day)),
        )
        .field(optional(
            "date",
            "through",
            t("Last day (optional)", "截止日期（选填）"),
            t(
                "If the file covers several whole days.",
                "文件包含多个整天时填写。",
            ),
        ))
        .field(optional(
            "text",
            "merchant_id",
            t("Merchant (optional)", "商户号（选填）"),
            t(
                "If it is one merchant's statement, and does not say whose.",
                "文件只属于一个商户且未注明时填写。",
            ),
        ));
    let body = html! {
        div.narrow {
            p.faint { (t(
                "You will see what it finds before anything is recorded. A file never changes a payment or refund.",
                "记录任何内容之前会先显示核对结果。对账单不会改动任何支付或退款。",
            )) }
            section.card { (form) }
        }
    };
    Ok(Screen::new(t("Upload a statement", "上传对账单"), body))
}

impl ToImport {
    async fn run(
        &self,
        ledger: &Ledger,
        caller: &Caller,
        file: Upload,
        dry_run: bool,
    ) -> Result<Imported> {
        let asked = ImportRequest {
            day: self.day,
            through: self.through,
            merchant_id: self.merchant_id.clone(),
            dry_run,
        };
        let importing =
            ledger.import_statement(caller, &self.channel, file, asked, Default::default());
        importing.await
    }
}

/// The file is not kept. The script hands it on to this page's form, which sends it again.
async fn preview(
    State(ledger): State<Ledger>,
    caller: Caller,
    WithFile(asked, file): WithFile<ToImport>,
) -> Result<Screen> {
    let previewed = asked.run(&ledger, &caller, file, true).await?;
    let import = &previewed.import;
    let form = Form::new(IMPORT, t("Import", "导入"))
        .primary()
        .hidden("channel", &*asked.channel)
        .hidden("day", or_blank(asked.day))
        .hidden("through", or_blank(asked.through))
        .hidden("merchant_id", or_blank(asked.merchant_id))
        .explain(t(
            "Importing opens an issue for each finding, and replaces earlier files for what this one covers.",
            "导入后，每项差异都会生成异常；此文件范围内先前导入的文件会被替换。",
        ))
        .field(file_field());
    let again = [("channel", asked.channel.as_str())];
    let body = html! {
        @if previewed.repeated {
            (notice(Tone::Plain, already_in()))
        } @else {
            (notice(Tone::Busy, t("This is a preview. Nothing has been recorded.", "这只是预览，尚未记录任何内容。")))
        }
        (counts(import))
        div.split {
            div { (card(t("What the file says", "文件内容"), contents(import))) }
            div { @if !previewed.repeated { section.card { (form) } } }
        }
        @if !previewed.unmatched.is_empty() {
            h2 { (t("Unmatched rows, up to the first 100", "不一致的行（最多显示前 100 行）")) }
            (rows(&asked.channel, &previewed.unmatched, false))
        }
    };
    let title = format!("{} · {}", asked.channel, import.scope.day);
    let back = html! { a.button href=(address(IMPORT, &again)) { (t("Choose another file", "另选文件")) } };
    Ok(Screen::new(title, body)
        .kind(t("Statement preview", "对账单预览"))
        .actions(back))
}

fn already_in() -> &'static str {
    t(
        "This very file is already imported, so nothing changes.",
        "此文件已经导入过，不会有任何变化。",
    )
}

fn counts(import: &Import) -> Html {
    let findings = import.findings.iter();
    let findings = findings
        .map(|(kind, count)| Tile::new(kind.words(), grouped(*count)).alarm(kind.tone(), true));
    let whole = [
        Tile::new(t("Rows", "行数"), grouped(import.rows)),
        Tile::new(t("Matched", "一致"), grouped(import.matched)),
    ];
    tiles(whole.into_iter().chain(findings))
}

fn contents(import: &Import) -> Html {
    let mut facts = Facts::default()
        .with(t("Format", "格式"), format_name(import.format))
        .with(t("Covers", "范围"), covers(import));
    for (&currency, sum) in &import.totals {
        let written = |amount| money(shown(amount, currency), currency);
        facts = facts
            .with(t("Paid", "收款"), written(sum.paid))
            .with(t("Refunded", "退款"), written(sum.refunded))
            .with(t("Fees", "手续费"), written(sum.fees));
    }
    for (word, count) in &import.skipped {
        facts = facts.with(
            t("Skipped", "已跳过"),
            format!("{word} × {}", grouped(*count)),
        );
    }
    html! { (facts.with("SHA-256", code(&import.sha256))) }
}

fn result(imported: &Imported) -> String {
    let import = &imported.import;
    let (rows, matched) = (grouped(import.rows), grouped(import.matched));
    let findings = grouped(import.findings.values().sum::<u64>());
    if imported.repeated {
        return already_in().to_owned();
    }
    tf!(
        "Imported. Rows matched: {matched} of {rows}. Findings: {findings}.",
        "已导入。共 {rows} 行，一致 {matched} 行，差异 {findings} 项。"
    )
}

async fn import(
    State(ledger): State<Ledger>,
    caller: Caller,
    WithFile(asked, file): WithFile<ToImport>,
) -> Result<Done> {
    let imported = asked.run(&ledger, &caller, file, false).await?;
    let day = day_address(&asked.channel, imported.import.scope.day);
    Ok(Done::new(day, result(&imported)))
}

async fn fetch(
    State(ledger): State<Ledger>,
    caller: Caller,
    Fields(asked): Fields<ToFetch>,
) -> Result<Screen> {
    let ToFetch {
        channel,
        day,
        merchant_id,
    } = asked;
    let fetched = ledger
        .fetch_statements(&caller, &channel, day, FetchRequest { merchant_id })
        .await?;
    let table = Table::of(&fetched)
        .column(t("Merchant", "商户号"), |it| code(&it.merchant_id))
        .column(t("Status", "状态"), |it| match it.statement {
            Some(_) => badge(Tone::Good, t("Fetched", "已获取")),
            None => badge(Tone::Bad, t("Not fetched", "未获取")),
        })
        .prose(t("Outcome", "结果"), |it| {
            or_dash(it.statement.as_ref().map(result).or(it.problem.clone()))
        });
    let actions = html! {
        a.button href=(STATEMENTS) { (t("All days", "全部日期")) }
        a.button.primary href=(day_address(&channel, day)) { (t("See the day's rows", "查看当日明细")) }
    };
    let screen = Screen::new(format!("{channel} · {day}"), html! { (table) });
    Ok(screen
        .kind(t("Fetched statements", "获取对账单"))
        .actions(actions))
}
