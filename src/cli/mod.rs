//! The command line. Each command parses its input, makes one call and presents the result.

mod decide;
mod detect;
mod files;
mod infer;
mod purpose;
mod report;
mod serve;
mod trail;

use std::num::NonZeroU16;
use std::process::ExitCode;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, Parser};

/// Learns access policy from the decisions that people make, serves it, and audits logs.
#[derive(Parser)]
#[command(name = "riskband", version)]
pub enum Command {
    /// Serve decisions and the API, and run jobs
    Serve(serve::Serve),
    /// Only run jobs
    Worker(serve::Worker),
    /// Learn a version from a file of examples
    Infer(Box<infer::Infer>),
    /// Take another version from the front in a learned version's report
    Pick(infer::Pick),
    /// Decide a file of requests with a version
    Decide(decide::Decide),
    /// Show how log files are read
    Trail(trail::Inspect),
    /// Find known attacks in log files; exits with 1 if there are any, and 3 if there may be
    Detect(Box<detect::Detect>),
    /// Check that logged cases kept to their purpose
    #[command(subcommand)]
    Purpose(Box<purpose::Purpose>),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(command) => command.run()?,
            Self::Worker(command) => command.run()?,
            Self::Infer(command) => command.run()?,
            Self::Pick(command) => command.run()?,
            Self::Decide(command) => command.run()?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "riskband", &mut script);
                files::print(|out| out.write_all(&script))?
            }
            Self::Trail(command) => command.run()?,
            Self::Detect(command) => return command.run(),
            Self::Purpose(command) => return command.run(),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Parses a flag as an enum, whose names then show in the help and in errors.
fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

/// The exit status of a check.
fn status(found: bool, incomplete: bool) -> ExitCode {
    ExitCode::from(match (found, incomplete) {
        (true, _) => 1,
        (false, true) => 3,
        (false, false) => 0,
    })
}

/// With no count, a thread for each core.
fn threads(count: Option<NonZeroU16>) -> anyhow::Result<rayon::ThreadPool> {
    Ok(rayon::ThreadPoolBuilder::new().num_threads(count.map_or(0, |count| count.get().into())).build()?)
}
