//! Events from JSON records.

use std::borrow::Cow;
use std::fmt;

use chrono::{DateTime, Utc};
use rsigma_eval::EventValue;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::event::{self, Event, Field, hash};
use super::{File, Format, Role, fhir, linux};
use crate::input::{table, time};
use crate::policy::quote;

/// The largest count of one event.
pub const MAX_COUNT: u64 = 1_000_000_000_000;

/// JSON that borrows its text where it can.
struct Borrowed<'a>(EventValue<'a>);

impl<'de> Deserialize<'de> for Borrowed<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any).map(Self)
    }
}

struct Any;

macro_rules! scalars {
    ($($method:ident($($value:ident: $kind:ty)?) => $result:expr;)*) => {$(
        fn $method<E>(self $(, $value: $kind)?) -> Result<Self::Value, E> {
            Ok($result)
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = EventValue<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars! {
        visit_unit() => EventValue::Null;
        visit_bool(value: bool) => EventValue::Bool(value);
        visit_i64(value: i64) => EventValue::Int(value);
        visit_u64(value: u64) => value.try_into().map_or_else(|_| EventValue::Str(value.to_string().into()), EventValue::Int);
        visit_f64(value: f64) => EventValue::Float(value);
        visit_borrowed_str(value: &'de str) => EventValue::Str(value.into());
        visit_str(value: &str) => EventValue::Str(value.to_owned().into());
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.map(|item| item.map(|Borrowed(value)| value)).collect::<Result<_, _>>().map(EventValue::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::with_capacity(16);
        while let Some((Borrowed(EventValue::Str(key)), Borrowed(value))) = entries.next_entry()? {
            fields.push((key, value));
        }
        Ok(EventValue::Map(fields))
    }
}

pub fn object(text: &str) -> Result<Vec<Field<'_>>, String> {
    match serde_json::from_str(text).map_err(|error| format!("malformed JSON: {error}"))? {
        Borrowed(EventValue::Map(fields)) => Ok(fields),
        _ => Err("not a JSON object".to_owned()),
    }
}

fn owned(value: EventValue) -> EventValue<'static> {
    match value {
        EventValue::Str(text) => EventValue::Str(text.into_owned().into()),
        EventValue::Array(items) => EventValue::Array(items.into_iter().map(owned).collect()),
        EventValue::Map(fields) => EventValue::Map(fields.into_iter().map(owned_field).collect()),
        EventValue::Int(number) => EventValue::Int(number),
        EventValue::Float(number) => EventValue::Float(number),
        EventValue::Bool(flag) => EventValue::Bool(flag),
        EventValue::Null => EventValue::Null,
    }
}

fn owned_field((name, value): Field) -> Field<'static> {
    (name.into_owned().into(), owned(value))
}

pub fn count(text: &str) -> Option<u64> {
    text.parse::<f64>()
        .ok()
        .filter(|count| count.fract() == 0.0 && (0.0..=MAX_COUNT as f64).contains(count))
        .map(|count| count as u64)
}

impl File {
    fn time(&self, text: &str) -> Result<DateTime<Utc>, String> {
        time::read_in(text, self.options.dates, self.options.zone)
    }

    /// The time in the first of these fields, which a record of this format must have.
    fn stamp(&self, event: &Event, fields: &[&str]) -> Result<Option<DateTime<Utc>>, String> {
        self.time(
            &event
                .first(fields)
                .ok_or_else(|| format!("not a {} record: it has no {}", self.format, fields[0]))?,
        )
        .map(Some)
    }

    /// Sets what the named columns say, over what the format itself says.
    pub(super) fn cast<'a>(
        &self,
        mut event: Event<'a>,
        column: impl Fn(&Event<'a>, Role) -> Option<Option<Cow<'a, str>>>,
    ) -> Result<Event<'a>, String> {
        for role in Role::ALL {
            match (role, column(&event, role)) {
                (_, None) => {}
                (Role::Time, Some(text)) => {
                    let text = text.ok_or("the time is missing")?;
                    // A time of day alone has its date in a column of its own.
                    let date = matches!(text.find(':'), Some(1 | 2)).then(|| alike(&event, "date")).flatten();
                    let joined = date.map(|date| format!("{date} {text}"));
                    event.time = Some(self.time(joined.as_deref().unwrap_or(&text))?)
                }
                (Role::Actor, Some(text)) => event.actor = text,
                (Role::Event, Some(text)) => event.name = text,
                (Role::Id, Some(text)) => event.id = text.as_deref().map(hash),
                (Role::Count, Some(text)) => {
                    event.count = text.map_or(Ok(1), |text| {
                        count(&text).ok_or_else(|| format!("{} is not a count", quote(&text)))
                    })?
                }
            }
        }
        Ok(event)
    }

    pub(super) fn named<'a>(&self, event: &Event<'a>, role: Role) -> Option<Option<Cow<'a, str>>> {
        self.options.columns.get(&role).map(|name| event.word(name))
    }
}

fn alike<'a>(event: &Event<'a>, name: &str) -> Option<Cow<'a, str>> {
    event
        .fields
        .iter()
        .filter(|(key, _)| table::spelled_alike(key, name))
        .find_map(|(key, _)| event.word(key))
}

/// The text of the first of these fields that the event has, however it is spelled.
pub fn usual<'a>(event: &Event<'a>, names: &[&str]) -> Option<Cow<'a, str>> {
    names.iter().find_map(|name| {
        alike(event, name).or_else(|| name.contains('.').then(|| event.word(name)).flatten())
    })
}

/// An event of a format that gives its fields no fixed meaning.
pub fn plain<'a>(event: Event<'a>, file: &File) -> Result<Event<'a>, String> {
    file.cast(event, |event, role| file.named(event, role).or_else(|| usual(event, role.usual()).map(Some)))
}

pub fn event<'a>(text: &'a str, file: &File) -> Result<Event<'a>, String> {
    let mut event = Event::new(object(text)?, None);
    match file.format {
        Format::Cloudtrail => {
            // The lookup API wraps each record as text.
            if let Some(inner) = event.word("CloudTrailEvent") {
                event.fields = object(&inner)?.into_iter().map(owned_field).collect();
            }
            event.time = file.stamp(&event, &["eventTime"])?;
            event.actor = event.first(&[
                "userIdentity.arn",
                "userIdentity.userName",
                "userIdentity.principalId",
                "userIdentity.invokedBy",
            ]);
            (event.name, event.id) = (event.word("eventName"), event.word("eventID").as_deref().map(hash));
        }
        Format::Kubernetes => {
            event.id =
                Some(hash(&event.word("auditID").ok_or("not a kubernetes record: it has no auditID")?));
            event.time = file.stamp(&event, &["requestReceivedTimestamp", "timestamp", "stageTimestamp"])?;
            let stage = event.word("stage");
            event.stage = ["RequestReceived", "ResponseStarted"]
                .iter()
                .position(|early| stage.as_deref() == Some(early))
                .unwrap_or(2) as u8;
            let target = event.first(&["objectRef.resource", "requestURI"]).unwrap_or_default();
            (event.actor, event.name) = (
                event.word("user.username"),
                event.word("verb").map(|verb| format!("{verb} {target}").into()),
            );
        }
        Format::Opa => {
            event.id =
                Some(hash(&event.word("decision_id").ok_or("one of OPA's own messages, not a decision")?));
            event.time = file.stamp(&event, &["timestamp", "time"])?;
            event.actor = event.first(&[
                "input.user",
                "input.subject.id",
                "input.subject",
                "input.user.id",
                "input.user.name",
                "input.principal",
            ]);
            // An undefined result denies, and a result of another shape says nothing.
            let effect = match event.first(&["result", "result.allow", "result.allowed"]).as_deref() {
                Some("true") => Some("allow"),
                Some("false") => Some("deny"),
                _ => event.get("result").is_none().then_some("deny"),
            };
            event.fields.extend(effect.map(|effect| event::text("effect", effect)));
            event.name = effect.map(Cow::from);
        }
        Format::Journald => {
            let micros = event.word("__REALTIME_TIMESTAMP").and_then(|micros| micros.parse().ok());
            event.time = Some(
                micros
                    .and_then(DateTime::from_timestamp_micros)
                    .filter(time::is_plausible)
                    .ok_or("not a journald record: it has no __REALTIME_TIMESTAMP")?,
            );
            event.id = event.word("__CURSOR").as_deref().map(hash);
            // A message that is not printable text comes as an array of bytes.
            let message = match event.get("MESSAGE").as_deref() {
                Some(EventValue::Array(bytes)) if matches!(bytes.first(), Some(EventValue::Int(_))) => {
                    let bytes: Vec<_> =
                        bytes.iter().filter_map(|byte| u8::try_from(byte.as_i64()?).ok()).collect();
                    String::from_utf8_lossy(&bytes).into_owned().into()
                }
                _ => event.word("MESSAGE").unwrap_or_default(),
            };
            let (host, program) = (event.word("_HOSTNAME"), event.first(&["SYSLOG_IDENTIFIER", "_COMM"]));
            linux::describe(&mut event, host, program, message);
        }
        Format::Fhir => {
            fhir::describe(&mut event)?;
            event.time = file
                .stamp(&event, &["occurredDateTime", "occurredPeriod.start", "period.start"])
                .or_else(|_| file.stamp(&event, &["recorded"]))?;
        }
        _ => return plain(event, file),
    }
    file.cast(event, |event, role| file.named(event, role))
}
