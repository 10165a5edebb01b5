//! Huifu.

use counterfoil_aggregates::Capabilities;

use super::Provider;

pub struct Huifu;

impl Provider for Huifu {
    fn kind(&self) -> &'static str {
        "huifu"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            external: false,
            safe_to_resend: true,
            one_refund_in_flight: false,
        }
    }
}
