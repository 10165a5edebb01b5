//! Built-in channels. An adapter turns calls and callbacks into reports, and decides nothing about money.

mod huifu;
mod leshouying;

use counterfoil_aggregates::Capabilities;

const PROVIDERS: &[&dyn Provider] = &[&huifu::Huifu, &leshouying::Leshouying];

/// The provider of a built-in kind. `external` has none.
pub fn provider(kind: &str) -> Option<&'static dyn Provider> {
    PROVIDERS.iter().copied().find(|known| known.kind() == kind)
}

/// A kind of channel.
pub trait Provider: Sync {
    fn kind(&self) -> &'static str;

    fn capabilities(&self) -> Capabilities;
}
