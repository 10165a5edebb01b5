//! Leshouying.

use counterfoil_aggregates::Capabilities;

use super::Provider;

pub struct Leshouying;

impl Provider for Leshouying {
    fn kind(&self) -> &'static str {
        "leshouying"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            external: false,
            safe_to_resend: false,
            one_refund_in_flight: true,
        }
    }
}
