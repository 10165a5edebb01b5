//! English and Simplified Chinese. Both strings stand where they are used, so neither can be missing.

use super::visit;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Language {
    #[default]
    #[strum(serialize = "en")]
    English,
    #[strum(serialize = "zh-CN")]
    Chinese,
}

/// Whichever is in the reader's language.
pub fn t<T>(english: T, chinese: T) -> T {
    match visit::current().language {
        Language::English => english,
        Language::Chinese => chinese,
    }
}

/// [`t`] for format strings: `tf!("Refund {no}", "退款 {no}")`.
macro_rules! tf {
    ($english:literal, $chinese:literal $(, $argument:expr)* $(,)?) => {
        if $crate::console::language::t(true, false) {
            format!($english $(, $argument)*)
        } else {
            format!($chinese $(, $argument)*)
        }
    };
}
pub(crate) use tf;
