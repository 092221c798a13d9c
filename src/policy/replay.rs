//! What a version would have made of logged decisions.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{Definition, Effect, Reason};

/// How many different requests each list names.
const MAX_LISTED: usize = 200;

/// A logged decision, and what the version says to its request.
pub struct Replayed<'a> {
    pub id: Uuid,
    pub attributes: &'a str,
    pub old: &'a str,
    pub was_denied: bool,
    pub new: usize,
    pub reason: Reason,
}

#[derive(Debug, Serialize)]
pub struct Changed {
    /// The newest decision with this request.
    pub decision: Uuid,
    /// How many decisions had it.
    pub count: u64,
    pub old: String,
    pub new: String,
    pub reason: Reason,
    pub attributes: Option<Box<RawValue>>,
}

#[derive(Debug, Default, Serialize)]
pub struct Changes {
    /// Of decisions.
    pub count: u64,
    /// The newest different requests.
    #[serde(serialize_with = "values")]
    pub items: IndexMap<String, Changed>,
}

fn values<S: serde::Serializer>(items: &IndexMap<String, Changed>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(items.values())
}

#[derive(Debug, Default, Serialize)]
pub struct Replay {
    pub decisions: u64,
    pub changed: u64,
    /// The version's bands, and then any others that the log holds.
    pub bands: Vec<String>,
    /// How many decisions went from the band of the row to that of the column.
    pub matrix: Vec<Vec<u64>>,
    /// Denied then, and allowed now, with or without mitigations.
    pub newly_allowed: Changes,
    pub newly_denied: Changes,
    /// Allowed both times, but in a lower band now.
    pub eased: Changes,
    /// The version's reasons.
    pub reasons: BTreeMap<&'static str, u64>,
}

impl Replay {
    pub fn new(definition: &Definition) -> Self {
        let bands: Vec<_> = definition.band_names().map(str::to_owned).collect();
        Self { matrix: vec![vec![0; bands.len()]; bands.len()], bands, ..Self::default() }
    }

    pub fn add(
        &mut self,
        definition: &Definition,
        Replayed { id, attributes, old, was_denied, new, reason }: Replayed,
    ) {
        let row = self.bands.iter().position(|band| band == old).unwrap_or_else(|| {
            self.bands.push(old.to_owned());
            self.matrix.push(vec![0; definition.bands.len()]);
            self.bands.len() - 1
        });
        self.matrix[row][new] += 1;
        (self.decisions, self.changed) = (self.decisions + 1, self.changed + u64::from(row != new));
        *self.reasons.entry(reason.into()).or_default() += 1;
        let changes = match (was_denied, definition.effect(new) == Effect::Deny) {
            (true, false) => &mut self.newly_allowed,
            (false, true) => &mut self.newly_denied,
            (false, false) if new < row && row <= definition.last_band() => &mut self.eased,
            _ => return,
        };
        changes.count += 1;
        if let Some(known) = changes.items.get_mut(attributes) {
            known.count += 1;
        } else if changes.items.len() < MAX_LISTED {
            let (old, new, raw) =
                (old.to_owned(), self.bands[new].clone(), RawValue::from_string(attributes.to_owned()));
            changes.items.insert(
                attributes.to_owned(),
                Changed { decision: id, count: 1, old, new, reason, attributes: raw.ok() },
            );
        }
    }
}
