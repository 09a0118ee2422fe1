//! The clouds that serve other vendors' APIs, at addresses and with logins of their own.

pub mod azure;
pub mod bedrock;
pub mod vertex;
