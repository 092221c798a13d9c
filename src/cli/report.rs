//! Reports, for people at a terminal.

use std::io::{Result, Write};
use std::path::Path;

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

use crate::evolve::{Figures, Learned, Report};
use crate::policy::{Definition, percent};

/// A longer version is cut short here. The file has all of it.
const MAX_LINES: usize = 80;
const MAX_NAMED: usize = 10;

/// A log's text with its control characters spelled out, so that it can't steer the terminal.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A table whose first column names its rows, and whose others hold figures.
pub fn table<C: ToString>(
    header: impl IntoIterator<Item = C>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.into_iter().map(|name| name.to_string()))
        .add_rows(rows);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}

pub fn figures<'f>(
    out: &mut impl Write,
    rows: impl IntoIterator<Item = (String, &'f Figures)>,
) -> Result<()> {
    let row = |(name, figures): (String, &Figures)| {
        let Figures {
            examples,
            agreement,
            balanced_agreement,
            mean_band_difference,
            under_estimation_rate,
            cost,
            ..
        } = figures;
        let shares = [agreement, balanced_agreement, under_estimation_rate].map(|share| percent(*share));
        [
            vec![name, examples.to_string()],
            shares.into(),
            vec![format!("{mean_band_difference:.3}"), format!("{cost:.3}")],
        ]
        .concat()
    };
    writeln!(
        out,
        "{}\n",
        table(
            ["", "examples", "agreement", "balanced", "too low", "mean difference", "cost"],
            rows.into_iter().map(row)
        )
    )
}

pub fn confusion(out: &mut impl Write, figures: &Figures, definition: &Definition) -> Result<()> {
    let rows = definition.band_names().zip(&figures.confusion);
    let rows = rows.map(|(band, counts)| {
        [band.to_owned()].into_iter().chain(counts.iter().map(usize::to_string)).collect()
    });
    writeln!(out, "{}\n", table(["chosen \\ given"].into_iter().chain(definition.band_names()), rows))
}

pub fn learned(
    out: &mut impl Write,
    Learned { source, size, report }: &Learned,
    definition: &Definition,
    file: &Path,
) -> Result<()> {
    source.lines().take(MAX_LINES).try_for_each(|line| writeln!(out, "{line}"))?;
    if let Some(more) = source.lines().count().checked_sub(MAX_LINES).filter(|more| *more > 0) {
        writeln!(out, "… and {more} more lines")?;
    }
    writeln!(
        out,
        "\n{} rules, {} nodes, written to {}.\nHeld out: {}.\n",
        size.rules,
        size.nodes,
        file.display(),
        report.held_out_method
    )?;
    let assessment = &report.assessment;
    let rows = [
        ("held out".to_owned(), assessment.held_out.as_ref()),
        (format!("always {}", report.baseline.band), Some(&report.baseline.figures)),
        ("all examples".to_owned(), Some(&assessment.training)),
        ("warm start".to_owned(), report.warm_start.as_ref()),
    ];
    figures(out, rows.into_iter().filter_map(|(name, figures)| Some((name, figures?))))?;
    confusion(out, assessment.headline(), definition)?;
    if assessment.held_out.is_some() {
        trade(out, report)?;
        front(out, report)?;
    }
    let (disagreements, contradictions) = (&assessment.disagreements, &report.contradictions);
    if disagreements.count > 0 {
        let rows = disagreements.items.iter().take(MAX_NAMED).map(|item| item.choice.example).join(", ");
        writeln!(
            out,
            "The version disagrees with {} example(s), the worst in rows {rows}.",
            disagreements.count
        )?;
    }
    if let Some(group) = contradictions.items.first() {
        let rows = group.iter().map(|choice| choice.example).join(", ");
        writeln!(
            out,
            "{} group(s) of examples contradict each other, such as rows {rows}.",
            contradictions.count
        )?;
    }
    report.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {warning}"))
}

fn trade(out: &mut impl Write, Report { assessment, .. }: &Report) -> Result<()> {
    let own = assessment.review.iter().map(|trade| ("as defined".to_owned(), trade));
    let others = assessment.trade.iter().map(|trade| (percent(trade.review.max_wrong_allow), trade));
    let rows = own.chain(others).map(|(name, trade)| {
        vec![name, percent(trade.automated), percent(trade.wrong_allow), percent(trade.wrong_deny)]
    });
    writeln!(out, "{}\n", table(["errors tolerated", "automated", "wrong allows", "wrong denies"], rows))
}

fn front(out: &mut impl Write, report: &Report) -> Result<()> {
    let rows = report.front.iter().enumerate().filter_map(|(position, candidate)| {
        let (size, figures) = (candidate.assessment.size, candidate.assessment.held_out.as_ref()?);
        let name =
            if position == report.chosen { format!("{position} (this one)") } else { position.to_string() };
        Some(vec![
            name,
            size.rules.to_string(),
            size.nodes.to_string(),
            percent(figures.agreement),
            format!("{:.3}", figures.cost),
        ])
    });
    writeln!(out, "{}\n", table(["front, for `riskband pick`", "rules", "nodes", "agreement", "cost"], rows))
}
