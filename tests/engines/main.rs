//! The engines on their own: the rule language, the readers and the learner.
#![allow(clippy::unwrap_used, reason = "a panic fails the test")]

mod language;
mod learner;
mod properties;
mod readers;

use riskband::input::document;
use riskband::policy::Definition;

fn definition(yaml: &str) -> Definition {
    let definition: Definition = document::yaml(yaml).unwrap();
    definition.check().unwrap();
    definition
}
