//! Huifu's calls: which path, and which fields.

use async_trait::async_trait;
use counterfoil_aggregates::Money;
use counterfoil_aggregates::TraceNo;
use counterfoil_aggregates::payment::{Close, Confirm, Payment, Settlement};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::transfer::Transfer;
use serde_json::{Value, json};

use super::client::{Client, Identity};
use super::reading::{Subject, money, notice, read};
use super::{MAX_REMARK, METHODS, Method, check_text};
use crate::channels::terms::find_method;
use crate::channels::wire::{Fields, Request, beijing_time, fresh_number, request};
use crate::channels::{
    Adapter, Body, Books, Callback, Checkout, Created, NoAnswer, Payer, Rejected,
};
use crate::outbound::OutboundError;

const QUERY: &str = "/v3/trade/payment/scanpay/query";
const PLAIN_TEXT: &str = "text/plain;charset=UTF-8";

#[async_trait]
impl Adapter for Client {
    async fn create(&self, payment: &Payment, payer: &Payer) -> Created {
        let created = self.try_create(payment, payer).await;
        created.unwrap_or_else(|no_answer| Created {
            report: no_answer.report(Source::CreateResult),
            checkout: None,
        })
    }

    async fn query(&self, payment: &Payment) -> Report {
        self.look_up(QUERY, Subject::Payment, &identify(payment))
            .await
    }

    async fn close(&self, payment: &Payment, close: &Close) -> Report {
        let path = "/v2/trade/payment/scanpay/close";
        self.about_close(path, payment, close.trace_no.as_str(), close)
            .await
    }

    /// A close is found by its payment's number. This call's own must be one that is unused.
    async fn query_close(&self, payment: &Payment, close: &Close) -> Option<Report> {
        let (path, number) = ("/v2/trade/payment/scanpay/closequery", fresh_number());
        Some(self.about_close(path, payment, &number, close).await)
    }

    async fn refund(&self, payment: &Payment, refund: &Refund) -> Report {
        let asked = identify_transfer(payment, &refund.terms.trace_no, &refund.transfer);
        // An automatic refund's reason was never checked, and must not get it refused.
        let reason = refund.terms.reason.as_deref();
        let remark = reason.filter(|reason| check_text("reason", reason, MAX_REMARK).is_ok());
        let mut data = request([
            ("ord_amt", Some(&yuan(refund.terms.money))),
            ("remark", remark),
            ("notify_url", self.callback_url.as_deref()),
        ]);
        data.extend(identify(payment).locator().into_iter().chain(asked.head()));
        let path = "/v3/trade/payment/scanpay/refund";
        self.ask(path, data, Subject::Refund, Source::CreateResult, &asked)
            .await
    }

    async fn query_refund(&self, payment: &Payment, refund: &Refund) -> Report {
        let asked = identify_transfer(payment, &refund.terms.trace_no, &refund.transfer);
        let path = "/v3/trade/payment/scanpay/refundquery";
        self.look_up(path, Subject::Refund, &asked).await
    }

    /// Its two requests share one timeout, so it is in transit no longer than any other send.
    async fn confirm(&self, payment: &Payment, confirm: &Confirm) -> Report {
        let timeout = self.gateway.outbound.timeout();
        tokio::time::timeout(timeout, self.try_confirm(payment, confirm))
            .await
            .unwrap_or_else(|_| Err(OutboundError::Timeout.into()))
            .unwrap_or_else(|no_answer| no_answer.report(Source::ConfirmResult))
    }

    async fn query_confirm(&self, payment: &Payment, confirm: &Confirm) -> Report {
        let asked = identify_transfer(payment, &confirm.trace_no, &confirm.transfer);
        let path = "/v3/trade/payment/delaytrans/confirmquery";
        self.look_up(path, Subject::Confirm, &asked).await
    }

    fn callback(&self, body: &[u8]) -> Result<Callback, Rejected> {
        let plain = |text| Body {
            content_type: PLAIN_TEXT,
            text,
        };
        let message = self.notification(body).ok_or_else(|| Rejected {
            refusal: plain("SIGNATURE_NOT_VERIFIED".to_owned()),
        })?;
        let number = message.fields.identifier("req_seq_id").unwrap_or_default();
        Ok(Callback {
            notice: notice(&message),
            acknowledgement: plain(format!("RECV_ORD_ID_{number}")),
        })
    }

    fn books(&self) -> Option<&dyn Books> {
        Some(self)
    }
}

impl Client {
    async fn try_create(&self, payment: &Payment, payer: &Payer) -> Result<Created, NoAnswer> {
        let (terms, asked) = (&payment.terms, identify(payment));
        let method = *find_method(METHODS, terms).map_err(NoAnswer::new)?;
        let is_delayed = terms.settlement == Settlement::Delayed;
        let mut data = request([
            ("goods_desc", Some(&terms.description)),
            ("trans_amt", Some(&yuan(terms.money))),
            ("time_expire", Some(&beijing_time(terms.expires_at))),
            ("delay_acct_flag", is_delayed.then_some("Y")),
            ("notify_url", self.callback_url.as_deref()),
        ]);
        data.extend(asked.head().into_iter().chain(wallet_fields(method, payer)));
        let path = match method {
            Method::Barcode => "/v3/trade/payment/micropay",
            _ => "/v3/trade/payment/jspay",
        };
        let reply = self.call(path, data).await?;
        let report = read(&reply, Subject::Payment, Source::CreateResult, Some(&asked))?;
        let is_payable = report.outcome == Outcome::Pending;
        let checkout = checkout(method, &reply.fields).filter(|_| is_payable);
        Ok(Created { report, checkout })
    }

    /// The split must name an amount, and only Huifu knows what is left after its fee.
    async fn try_confirm(&self, payment: &Payment, confirm: &Confirm) -> Result<Report, NoAnswer> {
        let original = identify(payment);
        let mut data = original.locator();
        let standing = self.call(QUERY, data.clone()).await?;
        read(
            &standing,
            Subject::Payment,
            Source::QueryResult,
            Some(&original),
        )?;
        // With nothing known to be left, Huifu's answer to a bare confirm says why.
        if let Some(left) = standing
            .fields
            .text("unconfirm_amt")
            .and_then(|text| money(&text))
        {
            let share = json!({"huifu_id": original.merchant_id, "div_amt": yuan(left)});
            data.insert(
                "acct_split_bunch",
                json!({"acct_infos": [share]}).to_string(),
            );
        }
        let asked = identify_transfer(payment, &confirm.trace_no, &confirm.transfer);
        data.extend(asked.head());
        let reply = self
            .call("/v2/trade/payment/delaytrans/confirm", data)
            .await?;
        read(
            &reply,
            Subject::Confirm,
            Source::ConfirmResult,
            Some(&asked),
        )
    }

    async fn about_close(
        &self,
        path: &str,
        payment: &Payment,
        number: &str,
        close: &Close,
    ) -> Report {
        let asked = identify(payment);
        let mut data = Identity::new(asked.merchant_id, number, close.at).head();
        data.extend(asked.locator());
        self.ask(path, data, Subject::Close, Source::CloseResult, &asked)
            .await
    }

    async fn look_up(&self, path: &str, subject: Subject, asked: &Identity<'_>) -> Report {
        let source = match subject {
            Subject::Confirm => Source::ConfirmQueryResult,
            _ => Source::QueryResult,
        };
        self.ask(path, asked.locator(), subject, source, asked)
            .await
    }

    async fn ask(
        &self,
        path: &str,
        data: Request,
        subject: Subject,
        source: Source,
        asked: &Identity<'_>,
    ) -> Report {
        let reply = self.call(path, data).await;
        reply
            .and_then(|reply| read(&reply, subject, source, Some(asked)))
            .unwrap_or_else(|no_answer| no_answer.report(source))
    }
}

fn identify(payment: &Payment) -> Identity<'_> {
    let terms = &payment.terms;
    let merchant_id = terms.merchant_id.as_deref().unwrap_or_default();
    Identity::new(merchant_id, terms.trace_no.as_str(), payment.created_at)
}

fn identify_transfer<'a>(
    payment: &'a Payment,
    trace_no: &'a TraceNo,
    transfer: &Transfer,
) -> Identity<'a> {
    let merchant_id = identify(payment).merchant_id;
    Identity::new(merchant_id, trace_no.as_str(), transfer.requested_at())
}

/// Nested data travels as JSON text.
fn wallet_fields(method: Method, payer: &Payer) -> Request {
    let (kind, nested) = match method {
        Method::Qr(kind) => return request([("trade_type", Some(kind))]),
        Method::WeChat(kind) => {
            let data = json!({"sub_appid": payer.app_id, "sub_openid": payer.open_id});
            (("trade_type", Some(kind)), ("wx_data", data))
        }
        Method::Alipay(kind) => {
            let data = json!({"buyer_id": payer.open_id});
            (("trade_type", Some(kind)), ("alipay_data", data))
        }
        Method::Barcode => {
            let code = ("auth_code", payer.auth_code.as_deref());
            (code, ("risk_check_data", json!({"ip_addr": payer.ip})))
        }
    };
    request([kind, (nested.0, Some(&nested.1.to_string()))])
}

fn checkout(method: Method, reply: &Fields) -> Option<Checkout> {
    let checkout = match method {
        Method::Barcode => return None,
        Method::Qr(_) => Checkout::QrCode(reply.text("qr_code")?),
        Method::WeChat(_) | Method::Alipay(_) => {
            let parameters: Value = serde_json::from_str(&reply.text("pay_info")?).ok()?;
            Checkout::PayInfo(parameters.to_string())
        }
    };
    checkout.if_sound()
}

pub fn yuan(money: Money) -> String {
    format!("{:.2}", money.amount)
}
