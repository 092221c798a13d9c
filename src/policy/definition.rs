//! A policy's definition, and what makes one valid.

use std::fmt;
use std::marker::PhantomData;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{Attribute, Effect, Gateway, Kind, Terms, choices, find_loosely, language, quote};

const MAX_ATTRIBUTES: usize = 1_000;
const MAX_BANDS: usize = 100;
const MAX_GUARDRAILS: usize = 1_000;
const MAX_LEVELS: usize = 1_000;
const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    #[serde(deserialize_with = "distinct_keys")]
    pub attributes: IndexMap<String, Attribute>,
    /// From the band that allows to the band that denies.
    pub bands: Vec<Band>,
    #[serde(default)]
    pub costs: Costs,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guardrails: Vec<Guardrail>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub feedback: Feedback,
    /// The AuthZEN resource types that it decides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_types: Vec<String>,
    /// By mitigation.
    #[serde(default, deserialize_with = "distinct_keys", skip_serializing_if = "IndexMap::is_empty")]
    pub obligations: IndexMap<String, Terms>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gateway: Gateway,
    #[serde(default, skip_serializing_if = "is_default")]
    pub table: Table,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Band {
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mitigations: Vec<String>,
}

/// The price of each band of under- and over-estimation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Costs {
    pub under: f64,
    pub over: f64,
}

impl Default for Costs {
    fn default() -> Self {
        Self { under: 2.0, over: 1.0 }
    }
}

impl Costs {
    /// The cost of answering `given` where a person chose `chosen`.
    pub fn of(self, chosen: usize, given: usize) -> f64 {
        chosen.abs_diff(given) as f64 * if given < chosen { self.under } else { self.over }
    }
}

/// A floor that no version goes below.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Guardrail {
    pub when: String,
    pub at_least: String,
    /// Where it applies, a person is asked too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub review: bool,
}

/// The error rates that a learned version must keep to where it decides.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Review {
    pub max_wrong_allow: f64,
    pub max_wrong_deny: f64,
}

impl Default for Review {
    fn default() -> Self {
        Self { max_wrong_allow: 1.0, max_wrong_deny: 1.0 }
    }
}

/// How the policy follows people's answers. These apply at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Feedback {
    /// How long an answer decides equal requests.
    pub precedent_seconds: u32,
    pub max_open_reviews: u32,
    /// Whether changed examples start an inference, once a version is active.
    pub relearn: bool,
    /// How long they must have been left alone first.
    pub quiet_seconds: u32,
    /// An example counts half for each this many newer ones. Without it, all count the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub half_life: Option<u32>,
}

impl Default for Feedback {
    fn default() -> Self {
        Self {
            precedent_seconds: 86_400,
            max_open_reviews: 10_000,
            relearn: true,
            quiet_seconds: 5,
            half_life: None,
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// How to read an export as examples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    /// The column that holds the band.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub band: Option<String>,
    /// The band that each of its words means. Null skips the row.
    #[serde(deserialize_with = "distinct_keys", skip_serializing_if = "IndexMap::is_empty")]
    pub map: IndexMap<String, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// How to read a date such as 01/02/2026.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dates: Option<DateOrder>,
    /// The column of each attribute whose column has another name.
    #[serde(deserialize_with = "distinct_keys", skip_serializing_if = "IndexMap::is_empty")]
    pub columns: IndexMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl Table {
    pub fn band_column(&self) -> &str {
        self.band.as_deref().unwrap_or("band")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{field}: {message}")]
pub struct DefinitionError {
    pub field: String,
    pub message: String,
}

impl DefinitionError {
    fn new(field: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { field: field.to_string(), message: message.to_string() }
    }
}

pub(super) fn require(
    holds: bool,
    field: impl fmt::Display,
    message: impl fmt::Display,
) -> Result<(), DefinitionError> {
    holds.then_some(()).ok_or_else(|| DefinitionError::new(field, message))
}

pub(super) fn require_name(name: &str, field: impl fmt::Display) -> Result<(), DefinitionError> {
    let plain = !name.trim().is_empty() && !name.contains(char::is_control);
    let message = format_args!("a name is 1 to {MAX_NAME_BYTES} bytes, without control characters");
    require(plain && name.len() <= MAX_NAME_BYTES, field, message)
}

impl Definition {
    pub fn name(&self, attribute: usize) -> &str {
        self.attributes.get_index(attribute).map_or("", |(name, _)| name)
    }

    pub fn last_band(&self) -> usize {
        self.bands.len() - 1
    }

    pub fn band_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.bands.iter().map(|band| band.name.as_str())
    }

    /// The band with this name, in any letter case, or with this number.
    pub fn band(&self, word: &str) -> Result<usize, String> {
        let number = word.parse::<f64>().ok();
        let number = number.filter(|n| n.fract() == 0.0 && (0.0..=self.last_band() as f64).contains(n));
        number.map(|n| n as usize).or_else(|| find_loosely(self.band_names(), word)).ok_or_else(|| {
            let (names, last) = (choices(self.band_names()), self.last_band());
            format!("{} is not a band; use {names} or a number from 0 to {last}", quote(word))
        })
    }

    pub fn effect(&self, band: usize) -> Effect {
        match band {
            0 => Effect::Allow,
            _ if band < self.last_band() => Effect::Mitigate,
            _ => Effect::Deny,
        }
    }

    /// Checks that the guardrails can be read against the attributes and bands of `other`.
    pub fn check_guardrails(&self, other: &Self) -> Result<(), DefinitionError> {
        for (index, Guardrail { when, at_least, .. }) in self.guardrails.iter().enumerate() {
            language::parse_condition(when, other)
                .map_err(|error| DefinitionError::new(format!("guardrails[{index}].when"), error))?;
            let floor = self.band(at_least).and_then(|band| other.band(&self.bands[band].name));
            floor.map_err(|error| DefinitionError::new(format!("guardrails[{index}].at_least"), error))?;
        }
        Ok(())
    }

    /// Everything else in the crate assumes that this has passed.
    pub fn check(&self) -> Result<(), DefinitionError> {
        let count = self.attributes.len();
        require(
            (1..=MAX_ATTRIBUTES).contains(&count),
            "attributes",
            format_args!("give 1 to {MAX_ATTRIBUTES} attributes"),
        )?;
        for (name, attribute) in &self.attributes {
            require_name(name, format_args!("attributes.{}", quote(name)))?;
            check_attribute(attribute, &format!("attributes.{name}"))?;
        }
        self.check_bands()?;
        for (field, cost) in [("costs.under", self.costs.under), ("costs.over", self.costs.over)] {
            require((1e-6..=1e6).contains(&cost), field, "a cost lies between 0.000001 and 1000000")?;
        }
        let Review { max_wrong_allow, max_wrong_deny } = self.review.unwrap_or_default();
        for (field, rate) in
            [("review.max_wrong_allow", max_wrong_allow), ("review.max_wrong_deny", max_wrong_deny)]
        {
            require((0.0..=1.0).contains(&rate), field, "a rate lies between 0 and 1")?;
        }
        require(
            self.guardrails.len() <= MAX_GUARDRAILS,
            "guardrails",
            format_args!("give at most {MAX_GUARDRAILS}"),
        )?;
        let Feedback { precedent_seconds, max_open_reviews, quiet_seconds, half_life, .. } = self.feedback;
        for (field, value, least, most) in [
            ("precedent_seconds", precedent_seconds, 0, 366 * 86_400),
            ("max_open_reviews", max_open_reviews, 0, 100_000),
            ("quiet_seconds", quiet_seconds, 0, 86_400),
            ("half_life", half_life.unwrap_or(u32::MAX), 10, u32::MAX),
        ] {
            require(
                (least..=most).contains(&value),
                format_args!("feedback.{field}"),
                format_args!("give {least} to {most}"),
            )?;
        }
        self.check_guardrails(self)?;
        self.check_callers()?;
        self.check_table()
    }

    fn check_bands(&self) -> Result<(), DefinitionError> {
        let message = format_args!("give 2 to {MAX_BANDS} bands: the first allows and the last denies");
        require((2..=MAX_BANDS).contains(&self.bands.len()), "bands", message)?;
        for (index, Band { name, mitigations }) in self.bands.iter().enumerate() {
            let field = format!("bands[{index}].name");
            require_name(name, &field)?;
            let numeric = name.trim().parse::<f64>().is_ok_and(f64::is_finite);
            require(!numeric, &field, "a band's name may not be a number")?;
            let repeated =
                self.band_names().take(index).any(|other| other.to_lowercase() == name.to_lowercase());
            require(!repeated, &field, format_args!("{} is given twice", quote(name)))?;
            let field = format!("bands[{index}].mitigations");
            let allowed = mitigations.is_empty() || self.effect(index) == Effect::Mitigate;
            require(allowed, &field, "only a band between the first and the last has mitigations")?;
            mitigations.iter().try_for_each(|name| require_name(name, &field))?;
        }
        Ok(())
    }

    fn check_table(&self) -> Result<(), DefinitionError> {
        let Table { map, id, time, columns, .. } = &self.table;
        for (word, band) in map {
            let checked = band.as_deref().map(|band| self.band(band)).transpose();
            checked.map_err(|error| DefinitionError::new(format!("table.map.{word}"), error))?;
        }
        for name in columns.keys() {
            require(
                self.attributes.contains_key(name),
                format_args!("table.columns.{name}"),
                "there is no such attribute",
            )?;
        }
        let band = self.table.band_column();
        let named =
            [band].into_iter().chain(id.iter().chain(time).chain(columns.values()).map(String::as_str));
        named.into_iter().try_for_each(|column| require_name(column, "table"))?;
        let clash = self.attributes.contains_key(band) || columns.values().any(|column| column == band);
        require(
            !clash,
            "table.band",
            format_args!("the column {} holds the band, so it can't be an attribute too", quote(band)),
        )
    }
}

fn check_attribute(attribute: &Attribute, field: &str) -> Result<(), DefinitionError> {
    let Attribute { kind, min, max, levels, open, risk, .. } = attribute;
    for (option, given, fits) in [
        ("min", min.is_some(), *kind == Kind::Number),
        ("max", max.is_some(), *kind == Kind::Number),
        ("levels", !levels.is_empty(), *kind == Kind::Ordinal),
        ("open", *open, kind.is_text()),
        ("risk", risk.is_some(), kind.is_ordered()),
    ] {
        require(
            !given || fits,
            format_args!("{field}.{option}"),
            format_args!("this does not apply to the type {kind}"),
        )?;
    }
    require(min.iter().chain(max).all(|bound| bound.is_finite()), field, "min and max must be finite")?;
    require(min.zip(*max).is_none_or(|(min, max)| min <= max), field, "min is above max")?;
    if *kind == Kind::Ordinal {
        let field = format!("{field}.levels");
        let message = format_args!("give 1 to {MAX_LEVELS} distinct levels, lowest first");
        require((1..=MAX_LEVELS).contains(&levels.len()) && levels.iter().all_unique(), &field, message)?;
        levels.iter().try_for_each(|level| require_name(level, &field))?;
    }
    Ok(())
}

/// A map that refuses a repeated key, where serde would keep the last one silently.
pub fn distinct_keys<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
    deserializer: D,
) -> Result<IndexMap<String, V>, D::Error> {
    struct Distinct<V>(PhantomData<V>);

    impl<'de, V: Deserialize<'de>> Visitor<'de> for Distinct<V> {
        type Value = IndexMap<String, V>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a map of names")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            let mut map = IndexMap::new();
            while let Some(key) = entries.next_key::<String>()? {
                if map.contains_key(&key) {
                    return Err(A::Error::custom(format!("{} is given twice", quote(&key))));
                }
                map.insert(key, entries.next_value()?);
            }
            Ok(map)
        }
    }

    deserializer.deserialize_map(Distinct(PhantomData))
}
