//! The nodes, each on a link of its own to the database.

use super::database::{Pair, Server};
use crate::channels::relay::Relay;
use crate::channels::shop::{BRISK, LOOPBACK};
use crate::proxy::Proxy;
use crate::service::Node;

pub const NODES: usize = 3;

pub struct Fleet {
    pub nodes: Vec<Node>,
    pub links: Vec<Proxy>,
    pub relay: Relay,
    pub pair: Pair,
}

impl Fleet {
    pub async fn start() -> Self {
        let mut fleet = Self {
            nodes: Vec::new(),
            links: Vec::new(),
            relay: Relay::start().await,
            pair: Pair::around(Server::primary().await).await,
        };
        for index in 0..NODES {
            fleet.links.push(Proxy::start(fleet.pair.url()).await);
            fleet.nodes.push(fleet.start_node(index).await);
        }
        fleet.relay.aim(&fleet.nodes[0]);
        fleet
    }

    pub async fn start_node(&self, index: usize) -> Node {
        let flags = [BRISK, &[LOOPBACK, &self.relay.flag]].concat();
        Node::start(self.links[index].url(), &flags).await
    }

    pub fn failed_batches(&self, index: usize) -> usize {
        self.nodes[index].log().matches("a batch failed").count()
    }
}
