//! Errors, as a page or as an alert within a form.

use counterfoil_aggregates::Refusal;
use maud::{Html, html};

use super::language::t;
use super::pages::sign_in::SIGN_IN;
use super::reply::Screen;
use super::visit::ROOT;
use crate::Error;
use crate::api::problem::Problem;

pub(super) fn screen(error: &Error) -> Screen {
    let title = match Problem::from(error).status {
        401 => t("Signed out", "登录已失效"),
        403 => t("Not allowed", "不允许此操作"),
        404 => t("Not found", "未找到"),
        400..500 => t("That did not work", "操作未完成"),
        _ => t("Something went wrong", "服务出错"),
    };
    let body = html! {
        (alert(error))
        p { a.button href=(ROOT) data-back { (t("Go back", "返回")) } }
    };
    Screen::new(title, body)
}

pub(super) fn alert(error: &Error) -> Html {
    let problem = Problem::from(error);
    let mut letters = problem.detail.chars();
    let first = letters.next().unwrap_or_default().to_uppercase();
    let english = format!("{first}{}.", letters.as_str());
    html! {
        div.notice.bad role="alert" data-field=[&problem.field] {
            @if *error == Error::Unauthenticated {
                (t("Your session has ended. ", "登录已失效。"))
                a href=(SIGN_IN) { (t("Sign in again", "重新登录")) }
            } @else {
                (t(english, format!("{}。", chinese(error).unwrap_or(problem.detail))))
            }
        }
    }
}

/// What a person can run into from a page. The rest stays in the API's words.
fn chinese(error: &Error) -> Option<String> {
    use Refusal::*;
    let fixed = match error {
        Error::Invalid { field, problem } => return Some(format!("{field} 填写有误：{problem}")),
        Error::NoSecretKey => {
            "服务尚未配置主密钥，请用 counterfoil secret generate 生成后通过 --secret-key 传入"
        }
        Error::Overloaded => "请求过多，未记录任何内容，请重试",
        Error::Unavailable(_) => "数据库暂不可用。操作可能已记录，也可能没有，可以放心重试",
        Error::Rejected(_) | Error::Internal(_) => "未记录任何内容，原因见服务日志",
        Error::Refused(refusal) => match refusal {
            RefundExceedsBudget(left) => return Some(format!("可退金额只剩 {left}")),
            TooManyRefunds(most) => return Some(format!("一笔支付最多退款 {most} 次")),
            TooManyMerchants(most) => return Some(format!("一个渠道最多有 {most} 个商户")),
            TooManyWebhooks(most) => return Some(format!("最多只能有 {most} 个 Webhook 端点")),
            ChannelInUse(field) => return Some(format!("渠道已有支付，不能再修改 {field}")),
            TextRequired(field) => return Some(format!("{field} 不能为空")),
            NotFound(_) => "没有这条记录或这个页面",
            TermsDiffer(_) => "此单号已用于内容不同的另一笔请求，请刷新页面查看",
            AlreadyPaid => "已付款的支付不能关闭，请改为退款",
            NotRefundable => "这笔支付没有可退的款项",
            OperatorRequired => "只有运营人员可以退还滞留或不符的款项",
            RefundInFlight => "这笔支付还有退款在途",
            SettlementConfirmed => "这笔支付已确认结算或正在确认",
            ConfirmNotRequested => "这笔支付没有结算确认",
            NotAbandonable => "只有在途或被冲正的请求可以放弃",
            SendInTransit => "请求可能仍在发送途中，请等渠道答复或超过 pending-after 后再试",
            AbandonNotRequested => "还没有人申请放弃",
            SecondUserRequired => "必须由另一位用户批准",
            IssueConcluded => "此异常已有相同结论，请改为添加备注",
            ChannelPaused => "渠道已暂停，不会向其发送新的请求",
            NameTaken(_) => "此名称已被使用",
            UserDisabled => "此用户已停用",
            LinkSpent => "此链接已使用、已被替换或已过期，请重新获取",
            _ => return None,
        },
        _ => return None,
    };
    Some(fixed.to_owned())
}
