//! `riskband purpose`.

use std::io::Write;
use std::num::NonZeroU16;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, Subcommand};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::files::{self, Output};
use super::report::{self, plain};
use super::trail::{self, TrailFiles};
use super::{one_of, threads};
use crate::input::cases::Cases;
use crate::policy::percent;
use crate::purpose::{
    self, Drafting, Method, Model, Outcome, Report, Rule, Solution, Solved, Summary, Verdict, solve,
};

/// More are in the JSON.
const MAX_ACTORS: usize = 20;

#[derive(Subcommand)]
pub enum Purpose {
    /// Print a model's V*, and the optimal actions
    Solve(Solve),
    /// Judge each case of a log; exits with 1 unless all are clear, and 3 if part was not read
    Audit(Audit),
    /// Draft a model from a past log
    Draft(Draft),
}

#[derive(Args)]
pub struct Solve {
    /// A purpose model, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    #[arg(long, default_value = "auto", value_parser = one_of::<Method>())]
    method: Method,
    /// Also give Q* and, in JSON, the optimal actions
    #[arg(long)]
    actions: bool,
    /// [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU16>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("rule").required(true))]
pub struct Audit {
    #[command(flatten)]
    log: TrailFiles,
    /// A purpose model, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// Each step must serve this purpose; may be repeated
    #[arg(long, value_name = "PURPOSE", group = "rule")]
    only_for: Vec<String>,
    /// No step may serve this purpose; may be repeated
    #[arg(long, value_name = "PURPOSE", group = "rule")]
    not_for: Vec<String>,
    /// For a log without states whose cases are whole: a state in which they begin [default: any]
    #[arg(long, value_name = "STATE")]
    start: Vec<String>,
    #[command(flatten)]
    actions: Actions,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Actions {
    /// Judge only this action; may be repeated [default: all]
    #[arg(long, value_name = "ACTION")]
    protected: Vec<String>,
    /// An action that begins a new case, as a readmission does; may be repeated
    #[arg(long, value_name = "ACTION")]
    restart: Vec<String>,
}

#[derive(Args)]
pub struct Draft {
    #[command(flatten)]
    log: TrailFiles,
    /// An action that achieves a purpose; may be repeated
    #[arg(long, value_name = "PURPOSE=ACTION", required = true, value_parser = goal)]
    goal: Vec<(String, String)>,
    #[command(flatten)]
    actions: Actions,
    /// Where to write the model
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn goal(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(purpose, action)| !purpose.is_empty() && !action.is_empty());
    parts
        .map(|(purpose, action)| (purpose.to_owned(), action.to_owned()))
        .ok_or("write it as in treatment=discharge")
}

fn model(path: &Path) -> Result<Model> {
    let file = std::fs::File::open(path).with_context(|| format!("can't read {}", path.display()))?;
    Model::read(file).with_context(files::named(path))
}

fn cases(log: &TrailFiles) -> Result<Cases> {
    let bar = trail::spinner()?;
    let watcher = |read| {
        bar.set_position(read);
        ControlFlow::Continue(())
    };
    log.read(|trail| Cases::read(trail, &Default::default(), &watcher))
}

impl Purpose {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Solve(command) => threads(command.threads)?.install(|| command.run())?,
            Self::Audit(command) => return command.run(),
            Self::Draft(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Solve {
    fn run(&self) -> Result<()> {
        #[derive(Serialize)]
        struct Timed<'s> {
            #[serde(flatten)]
            solution: Solution<'s>,
            /// Without reading and writing.
            seconds: f64,
        }

        let (model, started) = (model(&self.model)?, Instant::now());
        let write = |solution| {
            files::write_json(
                std::io::stdout().lock(),
                &Timed { solution, seconds: started.elapsed().as_secs_f64() },
            )
        };
        if self.json && !self.actions {
            let values = model.values(self.method, solve::TOLERANCE)?;
            return Ok(write(Solution::Values(&model, &values))?);
        }
        let solved = Solved::new(model, self.method)?;
        Ok(if self.json {
            write(Solution::Actions(&solved))
        } else {
            files::print(|out| self.print(out, &solved))
        }?)
    }

    fn print(&self, out: &mut dyn Write, solved: &Solved) -> std::io::Result<()> {
        let (model, values) = Solution::Actions(solved).parts();
        solved.warning.iter().try_for_each(|warning| writeln!(out, "Note: {warning}"))?;
        for ((purpose, name), values) in model.purposes.iter().enumerate().zip(values) {
            writeln!(out, "For {}, with an error of at most {:.0e}:", plain(name), 2.0 * values.error)?;
            for (state, name) in (0..).zip(model.states.iter()) {
                let own = solved.state(purpose, state);
                let best = own
                    .optimal
                    .iter()
                    .map(|action| plain(action))
                    .chain(own.undecided.iter().map(|action| plain(action) + "?"));
                writeln!(out, "  {:<24} V* = {:<12.6} {}", plain(name), own.value, best.format(", "))?;
                for (action, q) in own.q.iter().filter(|_| self.actions) {
                    writeln!(out, "    {:<22} Q* = {q:.6}", plain(action))?;
                }
            }
        }
        Ok(())
    }
}

impl Audit {
    fn run(self) -> Result<ExitCode> {
        let (model, Actions { protected, restart }) = (model(&self.model)?, self.actions);
        let rule = Rule { only_for: self.only_for, not_for: self.not_for, protected, start: self.start };
        rule.check(&model)?;
        let (cases, solved) = (cases(&self.log)?, Solved::new(model, Method::Auto)?);
        let audit = purpose::Audit {
            solved: &solved,
            rule: &rule,
            restart: &restart,
            watcher: &|_| ControlFlow::Continue(()),
        };
        let report = audit.run(&cases)?;
        files::print(|out| if self.json { files::write_json(out, &report) } else { print(out, &report) })?;
        Ok(super::status(
            report.summary.count(Outcome::Clear) < report.summary.cases,
            report.summary.incomplete,
        ))
    }
}

impl Draft {
    fn run(self) -> Result<()> {
        files::spare(&self.log.paths, &self.out)?;
        let (output, mut goals) = (Output::new(&self.out)?, IndexMap::<_, Vec<_>>::new());
        self.goal.into_iter().for_each(|(purpose, action)| goals.entry(purpose).or_default().push(action));
        let Actions { protected, restart } = self.actions;
        let draft = Drafting { goals, protected, restart }.run(&cases(&self.log)?)?;
        output.fill(|mut file| file.write_all(draft.source.as_bytes()))?;
        Ok(files::print(|out| {
            if self.json {
                return files::write_json(out, &draft);
            }
            let (path, states, transitions) = (self.out.display(), draft.states, draft.transitions);
            writeln!(
                out,
                "Wrote {path}, with {states} states and {transitions} transitions. Tried on its own history:"
            )?;
            print_summary(out, &draft.history)
        })?)
    }
}

fn print(out: &mut dyn Write, Report { summary, verdicts }: &Report) -> std::io::Result<()> {
    for Verdict { case, outcome, findings, .. } in
        verdicts.iter().filter(|own| own.rank.is_some()).sorted_by_key(|own| own.rank)
    {
        writeln!(out, "{}: case {}", <&str>::from(outcome).to_uppercase(), plain(case))?;
        for finding in findings {
            let actor =
                finding.actor.as_deref().map(|actor| format!(" by {}", plain(actor))).unwrap_or_default();
            let place = finding
                .file
                .iter()
                .zip(finding.line)
                .map(|(file, line)| format!(" ({}:{line})", plain(file)))
                .join("");
            writeln!(
                out,
                "  step {}{actor}{place}\n    {}",
                finding.step,
                plain(&finding.grounds.explanation)
            )?;
        }
        writeln!(out)?;
    }
    let actors = summary.actors.iter().take(MAX_ACTORS).map(|own| {
        [plain(&own.actor)]
            .into_iter()
            .chain([own.violations, own.suspicions, own.cases].map(|count| count.to_string()))
            .collect()
    });
    if !summary.actors.is_empty() {
        writeln!(out, "{}\n", report::table(["Actor", "Offending steps", "Suspect steps", "Cases"], actors))?;
    }
    print_summary(out, summary)
}

fn print_summary(out: &mut dyn Write, summary: &Summary) -> std::io::Result<()> {
    summary.input.iter().try_for_each(|input| trail::describe(out, input))?;
    summary.warnings.iter().try_for_each(|warning| writeln!(out, "Note: {}", plain(warning)))?;
    let share = |(outcome, count): (&Outcome, &usize)| {
        format!("{count} {} ({})", <&str>::from(outcome), percent(*count as f64 / summary.cases as f64))
    };
    writeln!(
        out,
        "{}{} case(s) of {} steps: {}.",
        if summary.incomplete { "INCOMPLETE, as part of the log was not checked. " } else { "" },
        summary.cases,
        summary.steps,
        summary.outcomes.iter().map(share).join(", ")
    )
}
