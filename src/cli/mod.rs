//! The command line: one file a command, which parses and prints and nothing more.

mod evaluate;
mod inspect;
mod reading;
mod train;

use std::process::ExitCode;

use clap::Parser;

/// A real-time brain-machine interface decoder
#[derive(Parser)]
#[command(name = "spikeline", version)]
enum Command {
    Train(train::Args),
    Evaluate(evaluate::Args),
    Inspect(inspect::Args),
}

pub fn run() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Train(args) => args.run(),
        Command::Evaluate(args) => args.run(),
        Command::Inspect(args) => args.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
