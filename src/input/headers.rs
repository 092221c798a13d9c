//! A gateway's request, from the headers that a definition names.

use super::cell;
use crate::policy::{Definition, Gateway, Kind, Request, SUPPORTED, Text, Value};

fn list(text: &str) -> impl Iterator<Item = Text> {
    text.split(',').map(|member| member.trim().into())
}

/// The request, and the types of obligation that the gateway supports. `values` gives a header's values.
pub fn request<'d, 'h, I: Iterator<Item = &'h [u8]>>(
    gateway: &Gateway,
    definition: &'d Definition,
    values: impl Fn(&str) -> I,
) -> (Request<'d>, Vec<Text>) {
    let (mut request, mut supported) = (Request::new(definition), Vec::new());
    for (name, header) in &gateway.headers {
        let mut values = values(header);
        let Some(first) = values.next() else { continue };
        // A second value may be the end user's own, and there is no telling which.
        let text = match (std::str::from_utf8(first), values.next()) {
            (Ok(text), None) => Ok(text.trim()),
            (Err(_), None) => Err("the header is not UTF-8".to_owned()),
            (_, Some(_)) => Err("the header is given twice".to_owned()),
        };
        if name == SUPPORTED {
            supported.extend(text.iter().flat_map(|text| list(text)));
        }
        if let Some((index, _, attribute)) = definition.attributes.get_full(name) {
            let read = text.and_then(|text| match attribute.kind {
                Kind::Set => Value::set(list(text)),
                Kind::Number if !text.is_empty() => {
                    attribute.number(text.parse().map_err(|_| "expected a number")?)
                }
                _ => cell::value(attribute, text, |_| None),
            });
            request.give(index, &String::from_utf8_lossy(first), read);
        } else if let Some(identity) = request.identity(name) {
            *identity = text.as_deref().ok().filter(|text| !text.is_empty()).map(Text::from);
            request.flaw = request.flaw.take().or(text.err().map(|why| format!("{name}: {why}")));
        }
    }
    (request, supported)
}
