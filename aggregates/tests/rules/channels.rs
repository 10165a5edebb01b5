//! What a first payment fixes about its channel.

use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::channel::{Channel, ChannelCommand, ChannelConfig};
use counterfoil_aggregates::issue::IssueType::*;

use crate::story::*;

fn configure(kind: &str, account: &[(&str, &str)], keys: Option<&str>) -> ChannelCommand {
    ChannelCommand::Configure(ChannelConfig {
        kind: kind.into(),
        account: account
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect(),
        keys_digest: keys.map(Into::into),
        ..ChannelConfig::default()
    })
}

const ACCOUNT: &[(&str, &str)] = &[("base_url", "a")];

fn used(keys: &str) -> Story<Channel> {
    let mut channel = Story::<Channel>::blank();
    channel.when(configure("external", &[], None));
    channel
        .when(configure("huifu", ACCOUNT, Some(keys)))
        .then(&["configured"], &[]);
    channel.when(ChannelCommand::Use).then(&["used"], &[]);
    channel
}

#[test]
fn a_used_channel_keeps_its_kind_and_account() {
    let mut channel = used("k1");
    channel.when(ChannelCommand::Use).nothing();
    channel
        .when(configure("huifu", ACCOUNT, Some("k1")))
        .nothing();
    for (kind, account, field) in [
        ("external", ACCOUNT, "kind"),
        ("huifu", &[("base_url", "b")], "base_url"),
        ("huifu", &[], "base_url"),
        ("huifu", &[("base_url", "a"), ("sys_id", "1")], "sys_id"),
    ] {
        channel.refuses(
            configure(kind, account, Some("k1")),
            Refusal::ChannelInUse(field.into()),
        );
    }
}

#[test]
fn changing_removing_or_adding_a_used_channels_keys_opens_an_issue() {
    let mut channel = used("k1");
    for keys in [Some("k2"), None, Some("k3")] {
        channel
            .when(configure("huifu", ACCOUNT, keys))
            .then(&["configured"], &[ChannelKeysChanged]);
    }
}

#[test]
fn pausing_and_resuming_are_recorded_once() {
    let mut channel = used("k1");
    for (paused, event) in [(true, "paused"), (false, "resumed")] {
        channel
            .when(ChannelCommand::SetPaused(paused))
            .then(&[event], &[]);
        channel.when(ChannelCommand::SetPaused(paused)).nothing();
    }
}
