//! Purpose audits: whether logged cases could have been part of a best plan for a purpose.
//!
//! A [`Model`] is a Markov decision process with a reward for each purpose. Solving it gives a
//! [`Solved`] model, which knows for each transition whether it serves each purpose, and is never
//! wrong about that: floats decide only where their error bounds allow, and exact arithmetic does
//! the rest. An [`Audit`] then follows each case through it.

mod audit;
mod document;
mod draft;
mod grounds;
mod habits;
mod lists;
mod model;
mod number;
mod paths;
mod rule;
pub mod solve;
mod verdict;

pub use audit::Audit;
pub use draft::{Draft, Drafting};
pub use model::{Model, STOP};
pub use rule::Rule;
pub use solve::{Method, Solution, Solved};
pub use verdict::{ActorRank, Answer, Finding, Grounds, Outcome, Reason, Report, Summary, Verdict, Visit};

#[derive(Clone, Debug, thiserror::Error)]
pub enum PurposeError {
    #[error("{field}: {message}")]
    Invalid { field: String, message: String },
    #[error("the work was cancelled")]
    Cancelled,
}

fn invalid(field: impl ToString, message: impl ToString) -> PurposeError {
    PurposeError::Invalid { field: field.to_string(), message: message.to_string() }
}
