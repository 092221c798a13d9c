//! The command line. Each command parses its input, makes one call and presents the result.

mod decide;
mod files;
mod infer;
mod report;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// Learns access policy from the decisions that people make, and serves it.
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
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(command) => command.run()?,
            Self::Worker(command) => command.run()?,
            Self::Infer(command) => command.run()?,
            Self::Pick(command) => command.run()?,
            Self::Decide(command) => command.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
