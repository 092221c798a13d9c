//! Riskband learns access policy from the decisions that people make, serves it, and audits logs.
//!
//! Imports point down this list only:
//!
//! - doors: [`cli`], [`http`]
//! - use cases: [`service`], [`jobs`]
//! - state: [`store`]
//! - engines, in plain synchronous Rust: [`policy`], [`evolve`], [`misuse`], [`purpose`], [`input`]

pub mod cli;
pub mod config;
pub mod evolve;
pub mod http;
pub mod input;
pub mod jobs;
pub mod misuse;
pub mod policy;
pub mod purpose;
pub mod service;
pub mod store;
