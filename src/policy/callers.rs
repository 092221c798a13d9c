//! The parts of a definition for callers that speak a standard: obligations, and gateways' headers.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::definition::{require, require_name};
use super::request::IDENTITIES;
use super::{Definition, DefinitionError, distinct_keys};

/// The attribute in which a caller lists the types of obligation that it can carry out.
pub const SUPPORTED: &str = "context.supported_obligations";
const MAX_RESOURCE_TYPES: usize = 10_000;
/// These hold keys, which must never reach the log.
const SECRET_HEADERS: [&str; 4] = ["authorization", "proxy-authorization", "cookie", "riskband-key"];

/// What a mitigation is as an AuthZEN obligation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    /// The default is the mitigation's name.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[schema(value_type = Object)]
    pub properties: Map<String, Value>,
}

#[derive(Debug, Serialize)]
pub struct Obligation<'a> {
    pub id: &'a str,
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub properties: &'a Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    /// The header that holds each attribute.
    #[serde(deserialize_with = "distinct_keys")]
    pub headers: IndexMap<String, String>,
}

impl Definition {
    pub fn obligation<'a>(&'a self, mitigation: &'a str) -> Obligation<'a> {
        static PLAIN: LazyLock<Terms> = LazyLock::new(Terms::default);
        let Terms { kind, properties } = self.obligations.get(mitigation).unwrap_or(&PLAIN);
        Obligation { id: mitigation, kind: kind.as_deref().unwrap_or(mitigation), properties }
    }

    pub(super) fn check_callers(&self) -> Result<(), DefinitionError> {
        require(
            self.resource_types.len() <= MAX_RESOURCE_TYPES,
            "resource_types",
            format_args!("give at most {MAX_RESOURCE_TYPES}"),
        )?;
        self.resource_types.iter().try_for_each(|name| require_name(name, "resource_types"))?;
        for (name, terms) in &self.obligations {
            let field = format!("obligations.{name}");
            require(
                self.bands.iter().any(|band| band.mitigations.contains(name)),
                &field,
                "no band has this mitigation",
            )?;
            terms.kind.iter().try_for_each(|kind| require_name(kind, &field))?;
        }
        for (name, header) in &self.gateway.headers {
            let field = format!("gateway.headers.{name}");
            let known = self.attributes.contains_key(name)
                || IDENTITIES.contains(&name.as_str())
                || name == SUPPORTED;
            require(known, &field, "there is no such attribute or identity")?;
            // Proxies differ in whether they pass other characters on, or take `_` for `-`.
            let plain = !header.is_empty() && header.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
            require(plain, &field, "a header's name has only letters, digits and hyphens")?;
            require(
                !SECRET_HEADERS.contains(&header.to_lowercase().as_str()),
                &field,
                "this header holds secrets, and attributes are logged",
            )?;
        }
        Ok(())
    }
}
