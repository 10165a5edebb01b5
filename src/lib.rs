pub mod channels;
pub mod embedded;
pub mod secrets;
