//! `riskband detect`.

use std::io::Write;
use std::num::NonZeroU16;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use itertools::Itertools;

use super::report::plain;
use super::trail::{self, TrailFiles};
use super::{files, one_of};
use crate::input::{self, time::Moment};
use crate::misuse::{
    BUILT_IN, Catalogue, Check, Detection, Level, Method, Outcome, Settings, Span, Suppression, Verdict,
};

#[derive(Args)]
pub struct Detect {
    #[command(flatten)]
    trail: TrailFiles,
    /// linux-auth, auditd, cloudtrail, kubernetes, decisions, a file, or a directory of Sigma rules
    #[arg(long, value_name = "NAME|FILE")]
    catalogue: String,
    #[arg(long, default_value = "auto", value_parser = one_of::<Method>())]
    method: Method,
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Search this long among contested attacks [default: a fixed amount of work]
    #[arg(long, value_name = "S")]
    seconds: Option<f64>,
    /// [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU16>,
    /// Where paper-nn starts: 0 or 1
    #[arg(long, default_value_t = 0)]
    start: u8,
    /// Also split what is not selected into sets that exclude each other
    #[arg(long)]
    split: bool,
    /// For attacks without a window of their own [default: 1h]
    #[arg(long, value_name = "SPAN")]
    window: Option<Span>,
    /// Only attacks with an event from this time on, however long before it they began
    #[arg(long, value_name = "TIME", value_parser = moment)]
    from: Option<Moment>,
    /// Only events before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    to: Option<Moment>,
    /// A list of {attack, actor, reason, expires}, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    /// The least severity that makes the exit status 1
    #[arg(long, value_name = "LEVEL", default_value = "informational", value_parser = one_of::<Level>())]
    fail_on: Level,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn moment(text: &str) -> Result<Moment, String> {
    text.to_owned().try_into()
}

fn catalogue(name: &str) -> Result<Catalogue> {
    if let Some(catalogue) = Catalogue::built_in(name) {
        return Ok(catalogue?);
    }
    let (path, names) = (Path::new(name), BUILT_IN.iter().map(|(name, ..)| name).join(", "));
    ensure!(path.exists(), "{name} is no file, and the built-in catalogues are {names}");
    let is_rule = |file: &PathBuf| {
        file == path || file.extension().is_some_and(|ending| ending == "yml" || ending == "yaml")
    };
    let text = |file: PathBuf| {
        Ok(input::text(&files::read(&file)?)
            .with_context(files::named(&file))?
            .trim_start()
            .trim_start_matches("---")
            .to_owned())
    };
    let texts: Vec<_> = files::below(path)?.into_iter().filter(is_rule).map(text).collect::<Result<_>>()?;
    Catalogue::read(texts.join("\n---\n").as_bytes()).with_context(files::named(path))
}

impl Detect {
    pub fn run(self) -> Result<ExitCode> {
        let Self { method, seed, seconds, start, split, window, from, to, .. } = self;
        let settings = Settings { method, seed, seconds, start, split, window, from, to };
        settings.check().map_err(|(flag, message)| anyhow!("--{flag}: {message}"))?;
        let suppressions: Vec<Suppression> =
            self.suppressions.as_deref().map(files::document).transpose()?.unwrap_or_default();
        for (number, suppression) in (1..).zip(&suppressions) {
            suppression.check().map_err(|(_, message)| anyhow!("suppression {number}: {message}"))?;
        }
        let bar = trail::spinner()?;
        let watcher = |read: u64| {
            if read > bar.position() && read < u64::MAX {
                bar.set_position(read);
            }
            ControlFlow::Continue(())
        };
        let check = Check {
            catalogue: &catalogue(&self.catalogue)?,
            settings: &settings,
            suppressions: &suppressions,
            watcher: &watcher,
        };
        let detection = super::threads(self.threads)?.install(|| self.trail.read(|trail| check.run(trail)));
        bar.finish_and_clear();
        let detection = detection?;
        files::print(
            |out| if self.json { files::write_json(out, &detection) } else { print(out, &detection) },
        )?;
        let fails = |verdict: &Verdict| verdict.suppressed.is_none() && verdict.about.level >= self.fail_on;
        Ok(super::status(detection.verdicts.iter().any(fails), detection.summary.incomplete))
    }
}

fn print(out: &mut dyn Write, Detection { summary, verdicts }: &Detection) -> std::io::Result<()> {
    verdicts.iter().try_for_each(|verdict| print_verdict(out, verdict))?;
    trail::describe(out, &summary.input)?;
    summary.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {warning}"))?;
    match (verdicts.len(), verdicts.iter().filter(|verdict| verdict.selected).count()) {
        (0, _) if summary.incomplete => {
            writeln!(out, "No attack was found, but not everything could be checked.")
        }
        (0, _) => writeln!(out, "No attack was found."),
        (count, selected) => writeln!(
            out,
            "{count} possible attack(s). The best joint explanation selects {selected}, of weight {} (at most {}).",
            summary.value, summary.upper_bound
        ),
    }
}

fn print_verdict(out: &mut dyn Write, verdict: &Verdict) -> std::io::Result<()> {
    let Verdict { about, rivals, .. } = verdict;
    let actor = verdict.actor.as_deref().map(|actor| format!(", by {}", plain(actor))).unwrap_or_default();
    writeln!(out, "{}: {}{actor}", about.level.to_string().to_uppercase(), plain(&verdict.attack))?;
    let contested =
        || format!("contested by {} other(s), such as {}", verdict.rival_count, rivals.join(", "));
    let notes = [
        verdict.first.zip(verdict.last).map(|(first, last)| format!("{first} to {last}")),
        about.description.clone(),
        (!about.techniques.is_empty()).then(|| format!("ATT&CK {}", about.techniques.join(", "))),
        about.author.as_ref().map(|author| format!("rule by {author}")),
        Some(
            verdict
                .needs
                .iter()
                .map(|count| format!("{}: {} needed, {} seen", count.event, count.needed, count.seen))
                .join("; "),
        ),
        (verdict.outcome == Outcome::Contested)
            .then(|| format!("{}; {}selected", contested(), if verdict.selected { "" } else { "not " })),
        verdict.set.map(|set| format!("set {set}")),
        verdict.suppressed.as_ref().map(|reason| format!("suppressed: {reason}")),
    ];
    notes.iter().flatten().try_for_each(|note| writeln!(out, "  {}", plain(note)))?;
    verdict.evidence.iter().try_for_each(|line| {
        writeln!(out, "    {}:{}: {}", plain(&line.file), line.line, plain(&line.text))
    })?;
    writeln!(out)
}
