//! Reads and checks a model. Transitions are taken one at a time, so a large file is never held.

use std::fmt;
use std::io::{BufReader, Read};
use std::marker::PhantomData;

use dashu_ratio::RBig;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::{DeserializeOwned, Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::habits::{Drafted, Habits};
use super::lists::Lists;
use super::model::{Edge, Model, Row, STOP, STOPS};
use super::number::Number;
use super::{PurposeError, invalid};
use crate::input::document::{self, DocumentError};
use crate::input::json::Scalar;
use crate::input::names::Names;
use crate::policy::{Text, choices, distinct_keys, quote};

const MAX_PURPOSES: usize = 64;
const MAX_STATES: usize = 20_000_000;
const MAX_EDGES: usize = 200_000_000;
/// Adding fractions takes time in the size of their common denominator.
const MAX_DENOMINATOR_BYTES: usize = 4_096;
const MAX_DISCOUNT: f64 = 0.999_999_999;
/// A longer model is written in JSON.
const MAX_YAML_BYTES: u64 = 32 << 20;

/// `S` is how the syntax gives a name or a number as it was written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "S: DeserializeOwned + AsRef<str>")]
struct Document<S> {
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    discount: S,
    purposes: Vec<S>,
    transitions: Builder<S>,
    #[serde(default = "Vec::new")]
    restart: Vec<S>,
    drafted: Option<Drafted>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "S: DeserializeOwned")]
struct Transition<S> {
    state: S,
    action: S,
    #[serde(deserialize_with = "distinct_keys")]
    to: IndexMap<String, S>,
    #[serde(default = "IndexMap::new", deserialize_with = "distinct_keys")]
    rewards: IndexMap<String, S>,
}

struct Builder<S> {
    /// Its purposes are those that rewards name, until the document's own list is known.
    model: Model,
    /// For each row, its place among the transitions.
    places: Vec<u32>,
    /// For each purpose, the first transition that names it.
    first_uses: Vec<(usize, String)>,
    fault: Option<PurposeError>,
    syntax: PhantomData<S>,
}

fn describe(state: &str, action: &str) -> String {
    format!("the transition for {} in state {}", quote(action), quote(state))
}

impl<S: AsRef<str>> Builder<S> {
    fn add(&mut self, place: usize, transition: &Transition<S>) -> Result<(), PurposeError> {
        let (model, names) = (&mut self.model, (transition.state.as_ref(), transition.action.as_ref()));
        let fault = |field: &str, message: String| {
            invalid(
                format!("transitions[{place}]{field}"),
                format!("in {}, {message}", describe(names.0, names.1)),
            )
        };
        if names.0.is_empty() || names.1.is_empty() || transition.to.contains_key("") {
            return Err(fault("", "a name is empty".to_owned()));
        }
        let (state, action) = (model.states.add(names.0), model.actions.add(names.1));
        let (start, mut sum) = (model.edges.len(), RBig::ZERO);
        for (to, text) in &transition.to {
            let (probability, exact) = model.exact.read(text.as_ref()).map_err(|why| fault(".to", why))?;
            if probability.float() < 0.0 {
                return Err(fault(".to", format!("the probability of {} is negative", quote(to))));
            }
            let edge = Edge { to: model.states.add(to), probability };
            model.edges.extend((!exact.is_zero()).then_some(edge));
            sum += exact;
            if size_of_val(sum.denominator().as_words()) > MAX_DENOMINATOR_BYTES {
                return Err(fault(
                    ".to",
                    "the probabilities need a common denominator of over 9,000 digits".to_owned(),
                ));
            }
        }
        if !sum.is_one() {
            let shown = match sum.to_f64().value() {
                near if (near - 1.0).abs() < 0.02 => {
                    format!("{near}, not exactly 1; write a third as \"1/3\"")
                }
                far => format!("{far}, not 1"),
            };
            return Err(fault(".to", format!("the probabilities sum to {shown}")));
        }
        model.edges[start..].sort_unstable_by_key(|edge| edge.to);
        let mut earns = false;
        for (purpose, text) in &transition.rewards {
            let (reward, _) = model.exact.read(text.as_ref()).map_err(|why| fault(".rewards", why))?;
            let purpose = model.purposes.add(purpose) as usize;
            if purpose == MAX_PURPOSES {
                return Err(fault(".rewards", format!("a model has at most {MAX_PURPOSES} purposes")));
            } else if purpose == model.rewards.len() {
                model.rewards.push(Vec::new());
                self.first_uses.push((place, describe(names.0, names.1)));
            }
            if reward.float() != 0.0 {
                model.rewards[purpose].resize(model.rows.len(), Number::default());
                model.rewards[purpose].push(reward);
                earns = true;
            }
        }
        if action == STOPS {
            let stays = model.edges.drain(start..).all(|edge| edge.to == state);
            let rule =
                || fault("", "`stop` must stay in its state and earn 0; choose another name".to_owned());
            return (stays && !earns).then_some(()).ok_or_else(rule);
        }
        model.rows.push(Row { state, action, start: start as u32, end: model.edges.len() as u32 });
        self.places.push(place as u32);
        if model.states.len() > MAX_STATES || model.edges.len() > MAX_EDGES {
            return Err(fault("", format!("the model passes {MAX_STATES} states or {MAX_EDGES} outcomes")));
        }
        Ok(())
    }
}

impl<'de, S: DeserializeOwned + AsRef<str>> Deserialize<'de> for Builder<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let model = Model { actions: Names::from_iter([STOP]), ..Model::default() };
        let (places, first_uses) = (Vec::new(), Vec::new());
        deserializer.deserialize_seq(Self { model, places, first_uses, fault: None, syntax: PhantomData })
    }
}

impl<'de, S: DeserializeOwned + AsRef<str>> Visitor<'de> for Builder<S> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of transitions")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        for place in 0.. {
            let placed = |error| A::Error::custom(format_args!("transitions[{place}]: {error}"));
            let Some(transition) = items.next_element().map_err(placed)? else { break };
            if let Err(fault) = self.add(place, &transition) {
                while items.next_element::<IgnoredAny>()?.is_some() {}
                return Ok(Self { fault: Some(fault), ..self });
            }
        }
        Ok(self)
    }
}

impl<S: AsRef<str>> Document<S> {
    fn check(self) -> Result<Model, PurposeError> {
        let Builder { mut model, places, first_uses, fault, .. } = self.transitions;
        fault.map_or(Ok(()), Err)?;
        model.discount = model.exact.read(self.discount.as_ref()).map_err(|why| invalid("discount", why))?.0;
        if !(model.discount.float() > 0.0 && model.discount.float() <= MAX_DISCOUNT) {
            return Err(invalid(
                "discount",
                format!("it must lie between 0 and 1, at most at {MAX_DISCOUNT}"),
            ));
        }
        let purposes = Names::from_iter(&self.purposes);
        if purposes.len() != self.purposes.len() || !(1..=MAX_PURPOSES).contains(&purposes.len()) {
            return Err(invalid("purposes", format!("list 1 to {MAX_PURPOSES} purposes, each once")));
        }
        let mut rewards = vec![Vec::new(); purposes.len()];
        for ((name, own), (place, transition)) in model.purposes.iter().zip(model.rewards).zip(first_uses) {
            let unknown = || {
                let known = choices(purposes.iter());
                let message = format!("{transition} rewards {}, but the purposes are {known}", quote(name));
                invalid(format!("transitions[{place}].rewards"), message)
            };
            rewards[purposes.get(name).ok_or_else(unknown)? as usize] = own;
        }
        (model.purposes, model.rewards) = (purposes, rewards);
        if model.states.is_empty() {
            return Err(invalid("transitions", "a model needs at least one"));
        }

        for state in 0..model.states.len() as u32 {
            let start = model.edges.len() as u32;
            model.rows.push(Row { state, action: STOPS, start, end: start + 1 });
            model.edges.push(Edge { to: state, probability: Number::ONE });
        }
        let rows = &model.rows;
        let by_state = Lists::group(model.states.len(), rows.iter().map(|row| row.state).zip(0..));
        let in_order = by_state.iter().flatten().map(|row| (rows[*row as usize].action, *row));
        model.by_action = Lists::group(model.actions.len(), in_order);
        let in_order = model.by_action.iter().flatten().map(|row| (rows[*row as usize].state, *row));
        model.by_state = Lists::group(model.states.len(), in_order);
        let key = |row: &u32| (rows[*row as usize].state, rows[*row as usize].action);
        if let Some((_, again)) =
            model.by_state.iter().flatten().tuple_windows().find(|(a, b)| key(a) == key(b))
        {
            let transition = describe(&model.states[key(again).0], &model.actions[key(again).1]);
            return Err(invalid(
                format!("transitions[{}]", places[*again as usize]),
                transition + " is given twice",
            ));
        }
        model.restart = self.restart.iter().map(|action| action.as_ref().to_owned()).collect();
        model.actions.find_all(&model.restart, "action").map_err(|why| invalid("restart", why))?;
        model.drafted = self.drafted.map(|drafted| Habits::read(&drafted, &model.actions));
        Ok(model)
    }
}

impl Model {
    /// Reads JSON or YAML.
    pub fn read(bytes: impl Read) -> Result<Self, DocumentError> {
        let (head, text) =
            crate::input::peek(crate::input::decoded(bytes), 256).map_err(DocumentError::malformed)?;
        let model = if document::opens_as_json(&String::from_utf8_lossy(&head)) {
            serde_json::from_reader::<_, Document<Scalar>>(BufReader::with_capacity(1 << 16, text))?.check()
        } else {
            let mut bytes = Vec::new();
            text.take(MAX_YAML_BYTES + 1).read_to_end(&mut bytes).map_err(DocumentError::malformed)?;
            if bytes.len() as u64 > MAX_YAML_BYTES {
                return Err(DocumentError::malformed("a model of over 32 MiB is written in JSON"));
            }
            document::yaml::<Document<Text>>(&crate::input::text(&bytes).map_err(DocumentError::malformed)?)?
                .check()
        };
        model.map_err(|error| match error {
            PurposeError::Invalid { field, message } => {
                DocumentError { field: Some(field), message, malformed: false }
            }
            other => DocumentError::malformed(other),
        })
    }
}
