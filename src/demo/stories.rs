//! What happens in the demo. Each of Huifu's three merchants has faults of its own.

use std::time::Duration;

use anyhow::Result;

use super::shop::Shop;
use crate::sandbox::{Kind, Operation, Switch};

const SOUND_TILL: usize = 0;
/// Its callbacks are lost, and its refunds are answered with a false failure.
const DEAF_TILL: usize = 1;
const MISCOUNTING_TILL: usize = 2;

const LOST_CALLBACK: &str = "lost-callback";
const PAID_AFTER_CLOSE: &str = "paid-after-close";
const FALSE_FAILURE: &str = "false-failure";
const WRONG_AMOUNT: &str = "wrong-amount";

/// A number to search for, and what it shows.
pub const STORIES: [(&str, &str); 4] = [
    (
        LOST_CALLBACK,
        "no callback comes, and a query finds the payment",
    ),
    (
        PAID_AFTER_CLOSE,
        "the payer pays too late, and the money goes back",
    ),
    (
        FALSE_FAILURE,
        "the channel says that a refund failed, and pays it out",
    ),
    (
        WRONG_AMOUNT,
        "the channel reports one fen too many, which opens an issue",
    ),
];

pub fn rig(shop: &Shop) -> Result<()> {
    let huifu = shop.sandbox.huifu();
    for (till, rule) in [
        (SOUND_TILL, Switch::PayableAfterClose.always()),
        (DEAF_TILL, Switch::DropCallback.always()),
        (DEAF_TILL, Switch::FalseFailure.on(Operation::Refund)),
        (MISCOUNTING_TILL, Switch::WrongAmount.always()),
    ] {
        huifu.set(rule.merchant(huifu.merchant_ids()[till]))?;
    }
    Ok(())
}

pub async fn tell(shop: &Shop) -> Result<()> {
    shop.sell(WRONG_AMOUNT, Kind::Huifu, MISCOUNTING_TILL)
        .await?
        .pay()?;
    shop.sell(LOST_CALLBACK, Kind::Huifu, DEAF_TILL)
        .await?
        .pay()?;
    let returned = shop.sell("returned-goods", Kind::Huifu, DEAF_TILL).await?;
    returned.pay()?;

    let late = shop.sell(PAID_AFTER_CLOSE, Kind::Huifu, SOUND_TILL).await?;
    late.close().await?;
    late.until("CLOSED").await?;
    late.pay()?;

    returned
        .refund_half(FALSE_FAILURE, "Arrived damaged")
        .await?;
    Ok(shop.sandbox.huifu().settle()?)
}

/// Most are paid; some are abandoned or partly refunded.
pub async fn sale(shop: &Shop, number: u32) -> Result<()> {
    let (kind, till) = match rand::random_range(0..10) {
        0..5 => (Kind::Huifu, SOUND_TILL),
        5 => (Kind::Huifu, DEAF_TILL),
        _ => (Kind::Leshouying, rand::random_range(0..3)),
    };
    let sale = shop.sell(&format!("P{number:05}"), kind, till).await?;
    tokio::time::sleep(Duration::from_millis(rand::random_range(300..1500))).await;
    match rand::random_range(0..100) {
        0..7 => sale.close().await,
        7..17 => {
            sale.pay()?;
            sale.refund_half(&format!("R{number:05}"), "Changed their mind")
                .await
        }
        _ => sale.pay(),
    }
}
