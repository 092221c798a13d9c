//! Requests and examples: attribute values in the order of a definition.

use chrono::{DateTime, Utc};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Definition, Kind, Reason, Text, Value};

/// Names that are logged with a decision even when the definition does not declare them.
pub const IDENTITIES: [&str; 5] =
    ["subject.id", "subject.type", "resource.id", "resource.type", "action.name"];

/// How much of an invalid value the log keeps.
const KEPT_CHARS: usize = 200;

/// Attributes and the band that a person chose.
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    pub values: Box<[Value]>,
    pub band: usize,
    /// The id that its source gave it.
    pub id: Option<Text>,
    pub time: Option<DateTime<Utc>>,
    /// Where a person finds it: its row in a file, or its number in the store.
    pub place: u64,
}

/// Why a request can't be evaluated.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub attribute: usize,
    pub reason: Reason,
    pub message: String,
}

/// What a caller sent, read against a definition.
#[derive(Clone, Debug)]
pub struct Request<'d> {
    definition: &'d Definition,
    values: Box<[Value]>,
    given: Vec<bool>,
    /// Each invalid attribute, with the text that was given for it.
    invalid: Vec<(Fault, String)>,
    identities: [Option<Text>; IDENTITIES.len()],
    /// What is wrong with an identity that is not declared.
    pub flaw: Option<String>,
}

impl<'d> Request<'d> {
    pub fn new(definition: &'d Definition) -> Self {
        let absent = definition.attributes.values().map(|attribute| match attribute.kind {
            Kind::Set if attribute.optional => Value::Set(Box::default()),
            _ => Value::Missing,
        });
        Self {
            definition,
            values: absent.collect(),
            given: vec![false; definition.attributes.len()],
            invalid: Vec::new(),
            identities: Default::default(),
            flaw: None,
        }
    }

    pub fn definition(&self) -> &'d Definition {
        self.definition
    }

    /// Records what `text` was read as.
    pub fn give(&mut self, attribute: usize, text: &str, read: Result<Value, String>) {
        let repeated = std::mem::replace(&mut self.given[attribute], true);
        match if repeated { Err("it is given twice".to_owned()) } else { read } {
            Ok(Value::Missing) => {}
            Ok(value) => self.values[attribute] = value,
            Err(_) if self.invalid(attribute).is_some() => {}
            Err(message) => {
                let fault = Fault { attribute, reason: Reason::InvalidAttribute, message };
                self.invalid.push((fault, text.chars().take(KEPT_CHARS).collect()));
            }
        }
    }

    pub fn is_given(&self, attribute: usize) -> bool {
        self.given[attribute]
    }

    fn invalid(&self, attribute: usize) -> Option<&str> {
        let found = self.invalid.iter().find(|(fault, _)| fault.attribute == attribute);
        found.map(|(_, text)| text.as_str())
    }

    /// Where to keep an undeclared attribute, if it is an identity.
    pub fn identity(&mut self, name: &str) -> Option<&mut Option<Text>> {
        let index = IDENTITIES.iter().position(|identity| *identity == name)?;
        Some(&mut self.identities[index])
    }

    /// Whether the name of a declared attribute, or also of an identity, starts with `prefix`.
    pub fn wants(&self, prefix: &str, identities: bool) -> bool {
        let declared = self.definition.attributes.keys().map(String::as_str);
        IDENTITIES.into_iter().filter(|_| identities).chain(declared).any(|name| name.starts_with(prefix))
    }

    /// The value of an identity, declared or not.
    pub fn known(&self, identity: &str) -> Option<Text> {
        match self.definition.attributes.get_full(identity) {
            Some((index, _, attribute)) => {
                Some(attribute.cell(&self.values[index])).filter(|id| !id.is_empty())
            }
            None => self.identities[IDENTITIES.iter().position(|own| *own == identity)?].clone(),
        }
    }

    /// The values, if all are valid and every required one is there.
    pub fn values(&self) -> Result<&[Value], Fault> {
        if let Some((fault, _)) = self.invalid.first() {
            return Err(fault.clone());
        }
        let mut pairs = self.definition.attributes.values().zip(&self.values);
        match pairs.position(|(attribute, value)| value.is_missing() && !attribute.optional) {
            None => Ok(&self.values),
            Some(attribute) => Err(Fault {
                attribute,
                reason: Reason::MissingAttribute,
                message: "it has no value and is not optional".to_owned(),
            }),
        }
    }

    /// The values, with those that are not valid as missing.
    pub fn into_lenient_values(self) -> Box<[Value]> {
        self.values
    }

    pub fn into_values(self) -> Result<Box<[Value]>, Fault> {
        self.values()?;
        Ok(self.values)
    }
}

/// The attributes as evaluated: declared ones and identities only, so a stray token is never kept.
impl Serialize for Request<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (index, (name, attribute)) in self.definition.attributes.iter().enumerate() {
            match (self.invalid(index), &self.values[index]) {
                (Some(text), _) => map.serialize_entry(name, text)?,
                (None, Value::Missing) => {}
                (None, value) => map.serialize_entry(name, &attribute.json(value))?,
            }
        }
        for (name, identity) in IDENTITIES.iter().zip(&self.identities) {
            if let Some(identity) = identity {
                map.serialize_entry(name, identity)?;
            }
        }
        map.end()
    }
}

impl Example {
    /// The attributes in the JSON form that a request gives them.
    pub fn attributes<'a>(&'a self, definition: &'a Definition) -> impl Serialize + 'a {
        Attributes(definition, &self.values)
    }
}

struct Attributes<'a>(&'a Definition, &'a [Value]);

impl Serialize for Attributes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let present = self.0.attributes.iter().zip(self.1).filter(|(_, value)| !value.is_missing());
        serializer.collect_map(present.map(|((name, attribute), value)| (name, attribute.json(value))))
    }
}
