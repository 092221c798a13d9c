//! Attributes as JSON, nested or with dotted keys.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::policy::{Attribute, Definition, Kind, Request, Text, Value};

/// How deep attributes may nest. Each level reads its text again.
const MAX_DEPTH: usize = 16;

/// An object's entries, unread and in order. Unlike a map, it shows a repeated key.
#[derive(Debug, Default)]
pub struct Object<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::new();
                while let Some((key, value)) = map.next_entry::<&RawValue, _>()? {
                    // A key with a broken escape names nothing, and must not hide its neighbours.
                    let written = &key.get()[1..key.get().len() - 1];
                    let unescaped = written
                        .contains('\\')
                        .then(|| serde_json::from_str::<String>(key.get()).ok())
                        .flatten();
                    entries.push((unescaped.map_or(written.into(), Cow::from), value));
                }
                Ok(Object(entries))
            }
        }

        deserializer.deserialize_map(Entries)
    }
}

impl<'a> Object<'a> {
    pub fn of(raw: &'a RawValue) -> Option<Self> {
        raw.get().starts_with('{').then(|| serde_json::from_str(raw.get()).ok()).flatten()
    }

    /// Calls `visit` with each dotted name and its value. It returns whether to look inside an object.
    pub fn walk(&self, visit: &mut impl FnMut(&str, &'a RawValue) -> bool) {
        self.descend(&mut String::new(), MAX_DEPTH, visit);
    }

    fn descend(&self, path: &mut String, depth: usize, visit: &mut impl FnMut(&str, &'a RawValue) -> bool) {
        let prefix = path.len();
        for (key, raw) in &self.0 {
            path.truncate(prefix);
            path.push_str(key);
            if visit(path, raw)
                && depth > 0
                && let Some(inner) = Self::of(raw)
            {
                path.push('.');
                inner.descend(path, depth - 1, visit);
            }
        }
    }

    /// Reads these attributes. Names that are neither declared nor identities go to `ignore`.
    pub fn request<'d>(&self, definition: &'d Definition, mut ignore: impl FnMut(&str)) -> Request<'d> {
        let mut request = Request::new(definition);
        self.walk(&mut |name, raw| offer(&mut request, name, raw, &mut ignore));
        request
    }

    /// Reads these as the properties of one side of a request. With `gaps`, only where it has none yet.
    pub fn describe(&self, side: Side, request: &mut Request, gaps: bool) {
        let (prefix, identities): (_, &[_]) = match side {
            Side::Subject => ("subject.", &["id", "type"]),
            Side::Resource => ("resource.", &["id", "type"]),
            Side::Action => ("action.", &["name"]),
            Side::Context => ("context.", &[]),
        };
        let mut name = Text::const_new(prefix);
        self.walk(&mut |path, raw| {
            name.truncate(prefix.len());
            // A property never takes the place of an identity.
            if path.split('.').next().is_some_and(|first| identities.contains(&first)) {
                name.push_str("properties.");
            }
            name.push_str(path);
            let given = || {
                request
                    .definition()
                    .attributes
                    .get_index_of(name.as_str())
                    .is_some_and(|index| request.is_given(index))
            };
            !(gaps && given()) && offer(request, &name, raw, &mut |_| {})
        });
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Subject,
    Resource,
    Action,
    Context,
}

/// Gives a request the value at a dotted name, or says to look inside it.
pub fn offer(request: &mut Request, name: &str, raw: &RawValue, ignore: &mut impl FnMut(&str)) -> bool {
    let (nested, declared) = (raw.get().starts_with('{'), request.definition().attributes.get_full(name));
    if nested && request.wants(&format!("{name}."), declared.is_none()) {
        return true;
    }
    if let Some((index, _, attribute)) = declared {
        let read = value(attribute, raw);
        // What is inside an object or array may be anything, so the log does not keep it.
        let shown = match raw.get().as_bytes()[0] {
            _ if read.is_ok() => Text::default(),
            b'{' => "{…}".into(),
            b'[' => "[…]".into(),
            _ => cell(raw),
        };
        request.give(index, &shown, read);
    } else {
        ignore(name);
        if let Some(identity) = request.identity(name) {
            *identity = word(raw);
        }
    }
    false
}

/// A struct that must be written as an object. Serde would also take an array of its fields.
#[derive(Debug)]
pub struct OnlyObject<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OnlyObject<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

/// Visits each object of a stream of objects, or of arrays of them, without holding more than one.
pub fn each_item<T: DeserializeOwned>(
    text: impl Read,
    visit: impl FnMut(T) -> Result<(), String>,
) -> serde_json::Result<()> {
    struct Items<T, F>(F, PhantomData<T>);

    impl<'de, T: DeserializeOwned, F: FnMut(T) -> Result<(), String>> Visitor<'de> for &mut Items<T, F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object, or an array of them")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
            self.0(T::deserialize(MapAccessDeserializer::new(map))?).map_err(A::Error::custom)
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
            while let Some(OnlyObject(item)) = items.next_element()? {
                self.0(item).map_err(A::Error::custom)?;
            }
            Ok(())
        }
    }

    let (mut json, mut items) = (serde_json::Deserializer::from_reader(text), Items(visit, PhantomData));
    // `end` fails without taking anything where more follows.
    while let Err(error) = json.end() {
        if error.is_io() {
            return Err(error);
        }
        json.deserialize_any(&mut items)?;
    }
    Ok(())
}

/// A JSON string, or a number as it was written.
pub struct Scalar(Text);

impl AsRef<str> for Scalar {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        match raw.get().as_bytes()[0] {
            b'-' | b'0'..=b'9' => Ok(Self(raw.get().into())),
            _ => word(&raw).map(Self).ok_or_else(|| D::Error::custom("expected text or a number")),
        }
    }
}

/// A string, or an integer as its digits.
pub fn word(raw: &RawValue) -> Option<Text> {
    let json = raw.get();
    match json.strip_prefix('-').unwrap_or(json).bytes().all(|byte| byte.is_ascii_digit()) {
        true => Some(json.into()),
        false => serde_json::from_str(json).ok(),
    }
}

/// Any value as a table's cell would show it.
pub fn cell(raw: &RawValue) -> Text {
    match raw.get() {
        "null" => Text::default(),
        json => word(raw).map_or_else(|| json.into(), |word| word.trim().into()),
    }
}

fn value(attribute: &Attribute, raw: &RawValue) -> Result<Value, String> {
    let json = raw.get();
    match attribute.kind {
        _ if json == "null" => Ok(Value::Missing),
        Kind::Number => attribute.number(json.parse().map_err(|_| "expected a JSON number")?),
        Kind::Boolean => json.parse().map(Value::Boolean).map_err(|_| "expected true or false".into()),
        Kind::Category => Value::category(&word(raw).ok_or("expected text or an integer")?),
        Kind::Ordinal => match word(raw).ok_or("expected the name of a level")?.as_str() {
            "" => Ok(Value::Missing),
            level => attribute.rank(level).map(Value::Number),
        },
        Kind::Set => {
            let members = serde_json::from_str::<Vec<&RawValue>>(json).ok();
            let members =
                members.and_then(|members| members.into_iter().map(word).collect::<Option<Vec<_>>>());
            Value::set(members.ok_or("expected an array of text or integers")?)
        }
    }
}
