//! A restriction on purposes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Model, PurposeError, invalid};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = PurposeRule)]
pub struct Rule {
    /// Each step must serve one of these purposes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only_for: Vec<String>,
    /// No step may serve one of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_for: Vec<String>,
    /// The actions that are judged. Without any, all are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protected: Vec<String>,
    /// For a log without states whose cases are whole: the states in which they begin.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub start: Vec<String>,
}

/// A rule in a model's terms.
pub struct Bound {
    pub forbids: bool,
    pub purposes: Vec<usize>,
    /// By action.
    pub judged: Vec<bool>,
    pub start: Vec<u32>,
}

impl Rule {
    pub fn check(&self, model: &Model) -> Result<(), PurposeError> {
        self.bind(model).map(drop)
    }

    pub(super) fn bind(&self, model: &Model) -> Result<Bound, PurposeError> {
        let (field, names) = match (&self.only_for[..], &self.not_for[..]) {
            (names @ [_, ..], []) => ("rule.only_for", names),
            ([], names @ [_, ..]) => ("rule.not_for", names),
            _ => return Err(invalid("rule", "list purposes under either only_for or not_for")),
        };
        let purposes = model.purposes.find_all(names, "purpose").map_err(|why| invalid(field, why))?;
        let mut judged = vec![self.protected.is_empty(); model.actions.len()];
        for action in
            model.actions.find_all(&self.protected, "action").map_err(|why| invalid("rule.protected", why))?
        {
            judged[action as usize] = true;
        }
        let start = model.states.find_all(&self.start, "state").map_err(|why| invalid("rule.start", why))?;
        let purposes = purposes.into_iter().map(|purpose| purpose as usize).collect();
        Ok(Bound { forbids: self.only_for.is_empty(), purposes, judged, start })
    }
}
