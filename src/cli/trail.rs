//! `riskband trail`, and the flags of every command that reads one.

use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

use super::{files, one_of, report};
use crate::input::trail::{Column, Format, Input, Options, Source, Trail, TrailError, Zone};
use crate::policy::DateOrder;

#[derive(Args)]
pub struct TrailFiles {
    /// Log files, plain or gzip, or directories of them
    #[arg(required = true, value_name = "TRAIL")]
    pub paths: Vec<PathBuf>,
    /// [default: told from the first records]
    #[arg(long, value_parser = one_of::<Format>())]
    format: Option<Format>,
    /// The column or field for the role time, actor, event, id, count, case, action or state. Several for a case or an action are joined
    #[arg(long, value_name = "ROLE=NAME")]
    column: Vec<Column>,
    /// The year of the first time, where syslog gives none [default: the latest that is not in the future]
    #[arg(long, value_parser = Options::year)]
    year: Option<i32>,
    /// The zone of times that give none, such as Europe/Oslo or +01:00 [default: UTC]
    #[arg(long, allow_hyphen_values = true)]
    zone: Option<Zone>,
    /// `day-first` or `month-first`, for dates such as 01/02/2026
    #[arg(long, value_name = "ORDER")]
    dates: Option<DateOrder>,
}

impl TrailFiles {
    pub fn read<T>(&self, work: impl FnOnce(&Trail) -> Result<T, TrailError>) -> Result<T> {
        let paths = self.paths.iter().map(|path| files::below(path)).collect::<Result<Vec<_>>>()?.concat();
        // Patterns that overlap name a file twice, and its events must count once.
        let paths = paths
            .into_iter()
            .unique_by(|path| path.canonicalize().unwrap_or_else(|_| path.clone()))
            .collect_vec();
        let mut options = Options {
            format: self.format,
            year: self.year,
            zone: self.zone.unwrap_or_default(),
            dates: self.dates,
            ..Options::default()
        };
        self.column.iter().for_each(|column| options.name(column.clone()));
        let sources: Vec<_> = paths
            .iter()
            .map(|path| Source { name: path.display().to_string(), options: options.clone() })
            .collect();
        // Evidence is quoted on a second reading, so a pipe is first saved to a file.
        let save = |path: &PathBuf| {
            let mut copy = tempfile::NamedTempFile::new()?;
            std::io::copy(&mut std::fs::File::open(path)?, &mut copy).map(|_| copy)
        };
        let copies = paths
            .iter()
            .map(|path| (!path.is_file()).then(|| save(path).with_context(files::named(path))).transpose())
            .collect::<Result<Vec<_>>>()?;
        let open = |index: usize| {
            Ok(Box::new(std::fs::File::open(
                copies[index].as_ref().map_or(&*paths[index], |copy| copy.path()),
            )?) as Box<dyn Read>)
        };
        Ok(work(&Trail { sources: &sources, open: &open })?)
    }
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    trail: TrailFiles,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let (input, out) =
            (self.trail.read(|trail| trail.events(|_, _| Ok(())))?.input, &mut std::io::stdout().lock());
        Ok(if self.json {
            files::write_json(out, &serde_json::json!({ "input": input }))
        } else {
            describe(out, &input)
        }?)
    }
}

/// Shows how many events are read, until it is dropped.
pub fn spinner() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{spinner} {human_pos} events, {elapsed}")?;
    Ok(ProgressBar::no_length().with_style(style))
}

pub fn describe(out: &mut dyn Write, input: &Input) -> std::io::Result<()> {
    let Input { format, files, lines, events, duplicates, unread, .. } = input;
    writeln!(
        out,
        "Read {files} file(s) as {format}: {lines} lines, {events} events, {duplicates} duplicates, {unread} unread."
    )?;
    match input.first.zip(input.last) {
        Some((first, last)) => writeln!(out, "The events run from {first} to {last}.")?,
        None => writeln!(out, "The events have no times.")?,
    }
    if let Some((year, zone)) = input.year.zip(input.zone.as_ref()) {
        writeln!(
            out,
            "Their times give no year or zone: the first was taken as {year}, in {zone}. See --year and --zone."
        )?;
    }
    input.samples.iter().try_for_each(|line| {
        writeln!(
            out,
            "Unread {}:{}: {}\n    {}",
            report::plain(&line.file),
            line.line,
            line.reason,
            report::plain(&line.text)
        )
    })
}
