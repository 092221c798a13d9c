//! Attributes and the values that they hold.

use std::ops::Not;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::{choices, quote};

pub type Text = CompactString;

#[derive(Clone, Debug, Default, PartialEq, PartialOrd)]
pub enum Value {
    #[default]
    Missing,
    /// A number, or an ordinal's rank from 0.
    Number(f64),
    Boolean(bool),
    /// Never empty and free of NUL.
    Category(Text),
    /// Sorted and distinct.
    Set(Box<[Text]>),
}

impl Value {
    /// Empty text is a missing value, as an empty cell is.
    pub fn category(text: &str) -> Result<Self, String> {
        match text {
            "" => Ok(Self::Missing),
            _ if text.contains('\0') => Err("text may not hold a NUL character".into()),
            _ => Ok(Self::Category(text.into())),
        }
    }

    pub fn set(members: impl IntoIterator<Item = Text>) -> Result<Self, String> {
        let mut members: Vec<_> = members.into_iter().filter(|m| !m.is_empty()).collect();
        if members.iter().any(|member| member.contains('\0')) {
            return Err("text may not hold a NUL character".into());
        }
        members.sort_unstable();
        members.dedup();
        Ok(Self::Set(members.into()))
    }

    /// A set's members. A category counts as a set of one.
    pub fn members(&self) -> &[Text] {
        match self {
            Self::Category(text) => std::slice::from_ref(text),
            Self::Set(members) => members,
            _ => &[],
        }
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Number,
    Ordinal,
    Category,
    Set,
    Boolean,
}

impl Kind {
    pub fn is_ordered(self) -> bool {
        matches!(self, Self::Number | Self::Ordinal)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Category | Self::Set)
    }
}

/// Which way risk moves as an attribute grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Rises,
    Falls,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attribute {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// An ordinal's levels, lowest first.
    #[serde(default, deserialize_with = "levels", skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<String>,
    /// A learned version accepts categories that it never saw.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub open: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub optional: bool,
    /// A learned band never moves against this direction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<Direction>,
}

/// Text, or an integer as its digits.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected text or an integer")]
pub enum Word {
    Text(Text),
    Integer(i64),
}

impl Word {
    pub fn text(&self) -> Text {
        match self {
            Self::Text(text) => text.clone(),
            Self::Integer(number) => number.to_string().into(),
        }
    }
}

fn levels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<Word>::deserialize(deserializer)?.iter().map(|level| level.text().into()).collect())
}

impl Attribute {
    pub fn new(kind: Kind) -> Self {
        Self { kind, min: None, max: None, levels: Vec::new(), open: false, optional: false, risk: None }
    }

    /// Checks a number against the declared range.
    pub fn number(&self, number: f64) -> Result<Value, String> {
        match (self.min, self.max) {
            _ if !number.is_finite() => Err("the number is not finite".into()),
            (Some(min), _) if number < min => Err(format!("{number:?} is below the minimum {min}")),
            (_, Some(max)) if number > max => Err(format!("{number:?} is above the maximum {max}")),
            _ => Ok(Value::Number(number)),
        }
    }

    pub fn level_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.levels.iter().map(String::as_str)
    }

    pub fn rank(&self, level: &str) -> Result<f64, String> {
        let rank = self.level_names().position(|name| name == level);
        rank.map(|rank| rank as f64).ok_or_else(|| {
            format!("{} is not one of the levels {}", quote(level), choices(self.level_names()))
        })
    }

    /// The level of a rank, if this is an ordinal.
    pub fn level(&self, rank: f64) -> Option<&str> {
        self.levels.get(rank as usize).map(String::as_str)
    }

    /// A value as a table's cell.
    pub fn cell(&self, value: &Value) -> Text {
        match value {
            Value::Number(n) => self.level(*n).map_or_else(|| n.to_string().into(), Text::from),
            Value::Boolean(flag) => flag.to_compact_string(),
            other => other.members().join("|").into(),
        }
    }

    /// A value in the JSON form that a request gives it.
    pub fn json<'a>(&'a self, value: &'a Value) -> impl Serialize + 'a {
        Json(self, value)
    }
}

struct Json<'a>(&'a Attribute, &'a Value);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.1 {
            Value::Missing => serializer.serialize_none(),
            Value::Number(number) => match self.0.level(*number) {
                Some(level) => level.serialize(serializer),
                None if *number == f64::from(*number as i32) => (*number as i32).serialize(serializer),
                None => number.serialize(serializer),
            },
            Value::Boolean(flag) => flag.serialize(serializer),
            Value::Category(text) => text.serialize(serializer),
            Value::Set(members) => members.serialize(serializer),
        }
    }
}
