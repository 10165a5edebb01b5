//! One day in each format: payments of 0.03, 1.67 and 19.90, and a refund of 2.68.

pub const HUIFU: &str = include_str!("bills/huifu.csv");
pub const WECHAT: &str = include_str!("bills/wechat_all.csv");
pub const WECHAT_SUCCESS: &str = include_str!("bills/wechat_success.csv");
pub const WECHAT_REFUND: &str = include_str!("bills/wechat_refund.csv");
pub const ALIPAY: &str = include_str!("bills/alipay.csv");
pub const STRIPE: &str = include_str!("bills/stripe.csv");
pub const GENERIC: &str = include_str!("bills/generic.csv");

pub const WHOLE_DAYS: [&str; 5] = [HUIFU, WECHAT, ALIPAY, STRIPE, GENERIC];
