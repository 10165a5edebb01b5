pub mod channels;
pub mod embedded;
pub mod sandbox;
pub mod secrets;
