//! XES (IEEE 1849), the XML format of process mining. A trace's attributes become `case:KEY`.

use std::io::{BufRead, Read};
use std::rc::Rc;

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event as Xml};

use super::event::{self, Event};
use super::frame::{Fault, Lines, MAX_RECORD};
use super::{Body, File, Line, Reader, json};
use crate::input::{InputError, Place};

const MAX_DEPTH: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Element {
    Log,
    Trace,
    Event,
    Other,
}

fn pair(tag: &BytesStart) -> Result<Option<(String, String)>, quick_xml::Error> {
    let text = |name| {
        let attribute = tag.try_get_attribute(name)?;
        attribute
            .map(|attribute| attribute.normalized_value(XmlVersion::Implicit1_0).map(String::from))
            .transpose()
    };
    Ok(text("key")?.zip(text("value")?))
}

impl Reader<'_> {
    pub(super) fn xes(&mut self, file: &Rc<File>, lines: &mut Lines<impl BufRead>) -> Result<(), Fault> {
        let (mut xml, mut buffer) =
            (quick_xml::Reader::from_reader(lines.input.by_ref().take(0)), Vec::new());
        let (mut open, mut trace, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        // The line being read, that of the last tag, and that of the open event or trace.
        let (mut line, mut last, mut began, mut size) = (1, 0, 0, 0);
        while !self.stopped {
            buffer.clear();
            xml.get_mut().set_limit(MAX_RECORD as u64);
            let malformed = |why: &dyn std::fmt::Display| {
                InputError::new(format!("malformed XES: {why}")).at(Place::Line(line))
            };
            let (tag, closes) = match xml.read_event_into(&mut buffer).map_err(|error| malformed(&error))? {
                Xml::Start(tag) => (Some(tag), false),
                Xml::Empty(tag) => (Some(tag), true),
                Xml::End(_) => (None, true),
                Xml::Eof if open.is_empty() && xml.get_ref().limit() > 0 => break,
                Xml::Eof => return Err(malformed(&"the file is cut short").into()),
                _ => (None, false),
            };
            if (tag.is_some() || closes) && std::mem::replace(&mut last, line) < line {
                lines.filled += 1;
            }
            if let Some(tag) = tag {
                let element = match (open.last(), tag.local_name().as_ref()) {
                    (None, "log") => Element::Log,
                    (None, _) => return Err(malformed(&"the outer element is not <log>").into()),
                    (Some(Element::Log), "trace") => Element::Trace,
                    (Some(Element::Log | Element::Trace), "event") => Element::Event,
                    _ => Element::Other,
                };
                let read = || pair(&tag).map_err(|error| malformed(&error));
                match (open.last(), element) {
                    (_, Element::Trace | Element::Event) => (began, size) = (line, 0),
                    (Some(Element::Event), _) => fields.extend(read()?),
                    (Some(Element::Trace), _) => {
                        trace.extend(read()?.map(|(key, value)| (format!("case:{key}"), value)))
                    }
                    _ => {}
                }
                if element == Element::Trace {
                    // A trace without a name is still a case of its own.
                    trace = vec![(
                        "case:id".to_owned(),
                        format!("trace at {}:{line}:{}", file.index + 1, xml.buffer_position()),
                    )];
                }
                open.push(element);
                size += if open.contains(&Element::Trace) || open.contains(&Element::Event) {
                    tag.len()
                } else {
                    0
                };
                if open.len() > MAX_DEPTH || size > MAX_RECORD {
                    return Err(
                        malformed(&"an element is nested too deeply, or is longer than 16 MiB").into()
                    );
                }
            }
            match closes.then(|| open.pop()).flatten() {
                Some(Element::Trace) => trace.clear(),
                Some(Element::Event) => {
                    let named = trace.iter().any(|(key, _)| key == "case:concept:name");
                    fields.extend(trace.iter().skip(named.into()).cloned());
                    let text =
                        fields.iter().flat_map(|(key, value)| [" ", key, "=", value]).skip(1).collect();
                    self.emit(
                        file,
                        vec![Line { file: file.index, number: began, text }],
                        Body::Fields(std::mem::take(&mut fields)),
                    )?;
                }
                _ => {}
            }
            line += buffer.iter().filter(|byte| **byte == b'\n').count() as u64;
        }
        Ok(())
    }
}

pub fn event<'a>(fields: &'a [(String, String)], file: &File) -> Result<Event<'a>, String> {
    json::plain(Event::new(fields.iter().map(|(key, value)| event::text(key, value)).collect(), None), file)
}
