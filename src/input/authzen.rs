//! Requests of the OpenID AuthZEN Authorization API 1.0.

use std::borrow::Cow;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::json::{self, Object, OnlyObject, Side};
use crate::policy::{Definition, Request, Text};

/// A JSON string, still as it was written.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a>(&'a RawValue);

impl<'de: 'a, 'a> Deserialize<'de> for Name<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?;
        raw.get().starts_with('"').then_some(Self(raw)).ok_or_else(|| D::Error::custom("expected a string"))
    }
}

#[derive(Debug, Deserialize, ToSchema)]
#[schema(as = AuthzenEntity)]
pub struct Entity<'a> {
    #[serde(borrow, rename = "type")]
    #[schema(value_type = String)]
    kind: Option<Name<'a>>,
    #[schema(value_type = String)]
    id: Option<Name<'a>>,
    #[schema(value_type = Option<Object>)]
    properties: Option<Object<'a>>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[schema(as = AuthzenAction)]
pub struct Action<'a> {
    #[serde(borrow)]
    #[schema(value_type = String)]
    name: Option<Name<'a>>,
    #[schema(value_type = Option<Object>)]
    properties: Option<Object<'a>>,
}

#[derive(Debug, Deserialize, ToSchema)]
pub struct Evaluation<'a> {
    #[serde(borrow)]
    #[schema(value_type = Option<Entity>)]
    subject: Option<OnlyObject<Entity<'a>>>,
    #[schema(value_type = Option<Action>)]
    action: Option<OnlyObject<Action<'a>>>,
    #[schema(value_type = Option<Entity>)]
    resource: Option<OnlyObject<Entity<'a>>>,
    #[schema(value_type = Option<Object>)]
    context: Option<Object<'a>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Semantic {
    #[default]
    ExecuteAll,
    DenyOnFirstDeny,
    PermitOnFirstPermit,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[schema(as = AuthzenOptions)]
pub struct Options {
    pub evaluations_semantic: Option<Semantic>,
}

/// What a batch has beside its defaults, which are read as an [`Evaluation`].
#[derive(Debug, Deserialize, ToSchema)]
pub struct Evaluations<'a> {
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<Evaluation>>, max_items = 1000)]
    pub evaluations: Option<Vec<OnlyObject<Evaluation<'a>>>>,
    #[schema(value_type = Option<Options>)]
    pub options: Option<OnlyObject<Options>>,
}

/// An evaluation that has all it needs.
pub struct Complete<'e> {
    identities: [(&'static str, &'e RawValue); 5],
    properties: [(Side, Option<&'e Object<'e>>); 4],
}

impl<'a> Evaluation<'a> {
    /// Each key that it has replaces that of `defaults` whole. The error is the field that is lacking.
    pub fn complete<'e>(&'e self, defaults: &'e Self) -> Result<Complete<'e>, &'static str> {
        let subject = &self.subject.as_ref().or(defaults.subject.as_ref()).ok_or("subject")?.0;
        let action = &self.action.as_ref().or(defaults.action.as_ref()).ok_or("action")?.0;
        let resource = &self.resource.as_ref().or(defaults.resource.as_ref()).ok_or("resource")?.0;
        let need = |field, name: Option<Name<'e>>| {
            name.filter(|name| name.0.get() != "\"\"").map(|name| (field, name.0)).ok_or(field)
        };
        Ok(Complete {
            identities: [
                need("resource.type", resource.kind)?,
                need("resource.id", resource.id)?,
                need("subject.type", subject.kind)?,
                need("subject.id", subject.id)?,
                need("action.name", action.name)?,
            ],
            properties: [
                (Side::Context, self.context.as_ref().or(defaults.context.as_ref())),
                (Side::Subject, subject.properties.as_ref()),
                (Side::Resource, resource.properties.as_ref()),
                (Side::Action, action.properties.as_ref()),
            ],
        })
    }
}

impl Complete<'_> {
    pub fn resource_type(&self) -> Text {
        json::word(self.identities[0].1).unwrap_or_default()
    }

    /// About how much text [`request`](Self::request) reads.
    pub fn bytes(&self) -> usize {
        let properties = self.properties.iter().flat_map(|(_, own)| *own).flat_map(|own| &own.0);
        let identities = self.identities.iter().map(|(_, raw)| raw.get().len());
        properties.map(|(key, raw)| key.len() + raw.get().len() + 4).chain(identities).sum()
    }

    /// The types of obligation that the caller says it can carry out. Anything but a list of them says none.
    pub fn supported_obligations(&self) -> Vec<Text> {
        let listed = self.properties[0]
            .1
            .iter()
            .flat_map(|context| &context.0)
            .find(|(key, _)| key == "supported_obligations");
        listed.and_then(|(_, list): &(Cow<str>, _)| serde_json::from_str(list.get()).ok()).unwrap_or_default()
    }

    pub fn request<'d>(&self, definition: &'d Definition) -> Request<'d> {
        let mut request = Request::new(definition);
        self.identities.iter().for_each(|(name, raw)| _ = json::offer(&mut request, name, raw, &mut |_| {}));
        for (side, properties) in self.properties {
            properties.iter().for_each(|properties| properties.describe(side, &mut request, false));
        }
        request
    }
}
