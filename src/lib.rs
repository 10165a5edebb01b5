pub mod channels;
pub mod embedded;
pub mod outbound;
pub mod sandbox;
pub mod secrets;
pub mod statements;
