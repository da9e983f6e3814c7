//! The command line of the `ebbtide` program.

mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::measure::{bench, compare};

/// A Redis-compatible server whose keys expire on time.
#[derive(Parser)]
#[command(name = "ebbtide", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Settings),
    /// Read a configuration as `serve` would, and print the settings that differ from the defaults
    CheckConfig(serve::Settings),
    /// Compare ways of expiring keys, with one and several sweepers, on the same workload
    Compare(compare::Options),
    /// Play a workload against any Redis-compatible server, and measure how it expires keys
    Bench(bench::Options),
}

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Serve(settings) => settings.serve(),
        Command::CheckConfig(settings) => settings.check(),
        Command::Compare(options) => compare::run(&options),
        Command::Bench(options) => bench::run(&options),
    };
    if let Err(error) = outcome {
        eprintln!("ebbtide: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
