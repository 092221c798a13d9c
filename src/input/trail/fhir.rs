//! FHIR AuditEvent resources, of releases 4 and 5.

use std::borrow::Cow;

use itertools::Itertools;
use rsigma_eval::EventValue;

use super::event::{self, Event, hash};

const WHO: [&str; 5] = ["who.reference", "who.identifier.value", "altId", "who.display", "name"];

/// The part of a reference that names a resource of this type, without its server or version.
fn target(reference: &str, kind: &str) -> Option<String> {
    let mut parts = reference.split('/').skip_while(|part| *part != kind);
    Some(format!("{}/{}", parts.next()?, parts.next()?))
}

/// The items of an array of objects.
fn items<'a>(event: &Event<'a>, name: &str) -> Vec<Event<'a>> {
    let Some(EventValue::Array(items)) = event.get(name).map(Cow::into_owned) else { return Vec::new() };
    let objects = items
        .into_iter()
        .filter_map(|item| if let EventValue::Map(fields) = item { Some(fields) } else { None });
    objects.map(|fields| Event::new(fields, None)).collect()
}

/// Unwraps a bundle's entry, names the actor and the event, and adds the fields `case`, `patient`,
/// `encounter` and `role` as text, and `patients` for all that its entities name.
pub fn describe(event: &mut Event) -> Result<(), String> {
    if let Some(EventValue::Map(fields)) = event.get("resource").map(Cow::into_owned) {
        event.fields = fields;
    }
    if event.word("resourceType").as_deref() != Some("AuditEvent") {
        return Err("not a FHIR AuditEvent".to_owned());
    }
    let (agents, entities) = (items(event, "agent"), items(event, "entity"));
    let requestor =
        agents.iter().find(|agent| agent.word("requestor").as_deref() == Some("true")).or(agents.first());
    // Release 5 has fields for these. Release 4 lists them among the entities.
    let about = |field: &str, kind: &str| {
        let listed = entities.iter().filter_map(|entity| entity.word("what.reference"));
        let own = event.first(&[&format!("{field}.reference"), &format!("{field}.identifier.value")]);
        own.clone()
            .into_iter()
            .chain(listed)
            .find_map(|reference| target(&reference, kind))
            .map(Cow::from)
            .or(own)
    };
    // Role 1 is "Patient", for an entity that is known by an identifier alone.
    let by_role = entities
        .iter()
        .find(|entity| entity.first(&["role.code", "role.coding.code"]).as_deref() == Some("1"));
    let patient =
        about("patient", "Patient").or_else(|| by_role?.first(&["what.reference", "what.identifier.value"]));
    let role = requestor.and_then(|agent| agent.first(&["role.coding.code", "role.text"]));
    let added = [
        ("case", patient.clone()),
        ("patient", patient),
        ("encounter", about("encounter", "Encounter")),
        ("role", role),
    ];
    let listed = entities.iter().filter_map(|entity| target(&entity.word("what.reference")?, "Patient"));
    let patients = listed.unique().map(|patient| EventValue::Str(patient.into())).collect();
    event.fields.push(("patients".into(), EventValue::Array(patients)));
    event.actor = requestor.and_then(|agent| agent.first(&WHO));
    event.name = event.first(&[
        "subtype.code",
        "subtype.coding.code",
        "code.coding.code",
        "code.text",
        "type.code",
        "action",
    ]);
    // An id is unique only on its server, so the time goes with it.
    event.id =
        event.word("id").map(|id| hash(&format!("{id} {}", event.word("recorded").unwrap_or_default())));
    event.fields.splice(..0, added.into_iter().filter_map(|(name, value)| Some(event::text(name, value?))));
    Ok(())
}
