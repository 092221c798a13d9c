//! One event: its fields under their source's names, and what every format has in common.

use std::borrow::Cow;

use chrono::{DateTime, Utc};
use rsigma_eval::EventValue;

pub type Field<'a> = (Cow<'a, str>, EventValue<'a>);

#[derive(Debug)]
pub struct Event<'a> {
    pub fields: Vec<Field<'a>>,
    pub time: Option<DateTime<Utc>>,
    /// Rules read these two as the fields `actor` and `event`, unless the source has its own.
    pub actor: Option<Cow<'a, str>>,
    pub name: Option<Cow<'a, str>>,
    /// A hash of the id that its source gave it.
    pub id: Option<u64>,
    /// Of the events with one id, the one at the latest stage counts.
    pub stage: u8,
    /// How many times it happened.
    pub count: u64,
}

pub fn text<'a>(name: &'a str, value: impl Into<Cow<'a, str>>) -> Field<'a> {
    (name.into(), EventValue::Str(value.into()))
}

/// The same on every machine and in every release, since the store keeps it.
pub fn hash(id: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes())
}

/// The value at a dotted path. A path through an array gives the values from all its items.
fn find<'e, 'a>(fields: &'e [Field<'a>], path: &str) -> Option<Cow<'e, EventValue<'a>>> {
    fn within<'e, 'a>(value: &'e EventValue<'a>, path: &str) -> Option<Cow<'e, EventValue<'a>>> {
        match value {
            EventValue::Map(fields) => find(fields, path),
            EventValue::Array(items) => {
                let found: Vec<_> =
                    items.iter().filter_map(|item| within(item, path)).map(Cow::into_owned).collect();
                (!found.is_empty()).then_some(Cow::Owned(EventValue::Array(found)))
            }
            _ => None,
        }
    }
    let fitting = fields
        .iter()
        .filter(|(key, _)| key.len() == path.len() || path.as_bytes().get(key.len()) == Some(&b'.'));
    fitting.filter_map(|(key, value)| Some((path.strip_prefix(&**key)?, value))).find_map(|(rest, value)| {
        match rest.strip_prefix('.') {
            None => Some(Cow::Borrowed(value)),
            Some(rest) => within(value, rest),
        }
    })
}

/// Visits every text in `value` until `found` says so.
fn any_text<'e>(value: &'e EventValue, found: &mut dyn FnMut(&'e str) -> bool) -> bool {
    match value {
        EventValue::Str(text) => found(text),
        EventValue::Array(items) => items.iter().any(|item| any_text(item, found)),
        EventValue::Map(fields) => fields.iter().any(|(_, value)| any_text(value, found)),
        _ => false,
    }
}

impl<'a> Event<'a> {
    pub fn new(fields: Vec<Field<'a>>, time: Option<DateTime<Utc>>) -> Self {
        Self { fields, time, actor: None, name: None, id: None, stage: 0, count: 1 }
    }

    pub fn get(&self, path: &str) -> Option<Cow<'_, EventValue<'a>>> {
        find(&self.fields, path).or_else(|| {
            let common = match path {
                "actor" => &self.actor,
                "event" => &self.name,
                _ => return None,
            };
            Some(Cow::Owned(EventValue::Str(common.clone()?)))
        })
    }

    /// A field as text, if it has any. Of several values, the first.
    pub fn word(&self, path: &str) -> Option<Cow<'a, str>> {
        let value = self.get(path)?;
        let word = match if let EventValue::Array(items) = &*value { items.first()? } else { &value } {
            EventValue::Str(text) => text.clone(),
            other => other.as_str()?.into_owned().into(),
        };
        (!word.is_empty()).then_some(word)
    }

    /// The first of these fields that has text.
    pub fn first(&self, paths: &[&str]) -> Option<Cow<'a, str>> {
        paths.iter().find_map(|path| self.word(path))
    }
}

impl rsigma_eval::Event for Event<'_> {
    fn get_field(&self, path: &str) -> Option<EventValue<'_>> {
        self.get(path).map(Cow::into_owned)
    }

    fn any_string_value(&self, found: &dyn Fn(&str) -> bool) -> bool {
        self.fields.iter().any(|(_, value)| any_text(value, &mut |text| found(text)))
    }

    fn all_string_values(&self) -> Vec<Cow<'_, str>> {
        let mut all = Vec::new();
        let mut keep = |text| {
            all.push(Cow::Borrowed(text));
            false
        };
        self.fields.iter().for_each(|(_, value)| _ = any_text(value, &mut keep));
        all
    }

    fn to_json(&self) -> serde_json::Value {
        self.fields.iter().map(|(name, value)| (name.to_string(), value.to_json())).collect()
    }
}
