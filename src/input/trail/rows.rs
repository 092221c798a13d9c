//! Cuts a table into rows, and reads each as an event.

use std::io::BufRead;
use std::rc::Rc;

use itertools::Itertools;
use rsigma_eval::EventValue;

use super::event::{self, Event};
use super::frame::{Fault, Lines};
use super::{Body, File, Reader, Role, json};
use crate::input::table::{self, Table};
use crate::input::{InputError, time};

/// A quote that stays open over more lines than this was a stray one.
const MAX_ROW_LINES: usize = 1_000;
const HEADLESS: &str = "no header above this row names its columns";

pub fn event<'a>(cells: &'a [String], file: &'a File) -> Result<Event<'a>, String> {
    file.header.fit(cells.len(), cells.iter().map(String::as_str))?;
    let filled = file.header.iter().zip(cells).filter(|(_, cell)| !cell.is_empty());
    let texts = filled.clone().map(|(name, cell)| event::text(name, cell));
    // A cell that holds a JSON object also gives its fields, as `column.field`.
    let objects = filled.filter(|(_, cell)| cell.starts_with('{'));
    let objects =
        objects.filter_map(|(name, cell)| Some((name.into(), EventValue::Map(json::object(cell).ok()?))));
    file.cast(Event::new(texts.chain(objects).collect(), None), |event, role| file.named(event, role))
}

/// A title may hold a time too, but with one word beside it at most. It is never binary.
fn looks_like_an_event(cells: &[String]) -> bool {
    let timed = cells.iter().filter(|cell| !cell.is_empty()).count() > 2
        && cells.iter().any(|cell| time::is_time(cell));
    timed || cells.iter().any(|cell| cell.contains('\0'))
}

struct Layout {
    separator: u8,
    /// The likeliest header names so little that it may as well be an event.
    headless: bool,
}

impl File {
    /// Finds the header, the column of each role, and the order of day and month.
    fn survey(&mut self, head: &str) -> Result<Layout, InputError> {
        let options = &mut self.options;
        let usual = Role::ALL.into_iter().flat_map(Role::usual).map(|name| &**name);
        let wanted: Vec<_> =
            options.columns.values().map(String::as_str).chain(usual).chain(options.steps.wanted()).collect();
        let table =
            Table::likeliest(head, &wanted).ok_or_else(|| InputError::new("the file has no header"))?;
        let header = &table.header;
        let headless = match wanted.iter().filter_map(|name| header.first_column(name)).unique().count() {
            0 => looks_like_an_event(header) || !head.trim().contains('\n'),
            1 => looks_like_an_event(header),
            _ => false,
        };
        for name in options.columns.values_mut() {
            *name = header[header.column(name)?.ok_or_else(|| header.lacks(name))?].clone();
        }
        for role in Role::ALL {
            if let Some(column) = role.usual().iter().find_map(|name| header.first_column(name)) {
                options.columns.entry(role).or_insert_with(|| header[column].clone());
            }
        }
        let dated = options.columns.get(&Role::Time).map(String::as_str).into_iter().chain(["date"]);
        for column in dated.filter_map(|name| header.first_column(name)) {
            // The head may end within a row, which ends the look.
            let _ = table.rows(|_, row| {
                options.dates = options.dates.or_else(|| time::order(table::cell(&row[column])));
                Ok(())
            });
        }
        self.header = table.header;
        Ok(Layout { separator: table.separator, headless })
    }
}

impl Reader<'_> {
    pub(super) fn table(
        &mut self,
        mut file: File,
        head: &str,
        lines: &mut Lines<impl BufRead>,
    ) -> Result<(), Fault> {
        let Layout { separator, headless } = file.survey(&head.replace("\r\n", "\n"))?;
        let (file, mut parser, mut begun) = (Rc::new(file), RowParser::new(separator), false);
        while !self.stopped
            && let Some(mut line) = lines.next()?
        {
            let (mut cells, mut joined) = (parser.feed(&line.text), 0);
            while cells.is_none()
                && joined < MAX_ROW_LINES
                && !line.is_cut_short()
                && let Some(more) = lines.next()?
            {
                (cells, joined) = (parser.feed(&more.text), joined + 1);
                line.text.extend(["\n", &more.text]);
            }
            let body = match cells.filter(|_| joined == 0 || !table::has_stray_quote(&line.text, separator)) {
                None => {
                    parser = RowParser::new(separator);
                    Body::Unread(table::STRAY_QUOTE)
                }
                Some(cells)
                    if begun && cells != *file.header && cells.iter().any(|cell| !cell.is_empty()) =>
                {
                    Body::Row(cells)
                }
                Some(cells) if headless || (cells != *file.header && looks_like_an_event(&cells)) => {
                    Body::Unread(HEADLESS)
                }
                // The header and the title above it are no events, and nothing is lost with them.
                Some(cells) => {
                    begun |= cells == *file.header;
                    lines.filled -= 1;
                    continue;
                }
            };
            self.emit(&file, vec![line], body)?;
        }
        Ok(())
    }
}

/// Reads rows a line at a time, so that the lines can be quoted as they stand.
struct RowParser {
    parser: csv_core::Reader,
    cell: Vec<u8>,
    cells: Vec<String>,
}

impl RowParser {
    fn new(separator: u8) -> Self {
        let parser = csv_core::ReaderBuilder::new()
            .delimiter(separator)
            .terminator(csv_core::Terminator::Any(b'\n'))
            .build();
        Self { parser, cell: Vec::new(), cells: Vec::new() }
    }

    /// The row, unless a quoted cell goes on in the next line.
    fn feed(&mut self, line: &str) -> Option<Vec<String>> {
        let mut output = [0; 256];
        for mut input in [line.as_bytes(), b"\n"] {
            while !input.is_empty() {
                let (result, read, written) = self.parser.read_field(input, &mut output);
                input = &input[read..];
                self.cell.extend(&output[..written]);
                if let csv_core::ReadFieldResult::Field { record_end } = result {
                    self.cells.push(table::cell(&String::from_utf8_lossy(&self.cell)).to_owned());
                    self.cell.clear();
                    if record_end {
                        return Some(std::mem::take(&mut self.cells));
                    }
                }
            }
        }
        None
    }
}
