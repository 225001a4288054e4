//! The command line: one file a command, which parses and prints and nothing more.

mod ablate;
mod adapt;
mod calibrate;
mod demo;
mod evaluate;
mod export;
mod inspect;
mod keygen;
mod pause;
mod reading;
mod remote;
mod replay;
mod serve;
mod session;
mod simulate;
mod soak;
mod status;
mod train;
mod training;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser};

/// A real-time brain-machine interface decoder
#[derive(Parser)]
#[command(name = "spikeline", version)]
enum Command {
    Demo(demo::Args),
    Serve(serve::Args),
    Calibrate(calibrate::Args),
    Status(status::Args),
    /// Zero the running daemon's output until `resume`, across restarts too
    Pause(pause::Args),
    /// End a pause
    Resume(pause::Args),
    Session(session::Args),
    Replay(replay::Args),
    Train(train::Args),
    Adapt(adapt::Args),
    Evaluate(evaluate::Args),
    Ablate(ablate::Args),
    Simulate(simulate::Args),
    Inspect(inspect::Args),
    Export(export::Args),
    Keygen(keygen::Args),
    Soak(soak::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(spikeline completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Exits with 0 on success, 1 on failure and 2 on a misuse of the command line.
pub fn run() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(args) => args.run(),
        Command::Serve(args) => args.run(),
        Command::Calibrate(args) => args.run(),
        Command::Status(args) => args.run(),
        Command::Pause(args) => args.run(true),
        Command::Resume(args) => args.run(false),
        Command::Session(args) => args.run(),
        Command::Replay(args) => args.run(),
        Command::Keygen(args) => args.run(),
        Command::Soak(args) => args.run(),
        Command::Completions { shell } => complete(shell),
        Command::Train(args) => args.run(),
        Command::Adapt(args) => args.run(),
        Command::Evaluate(args) => args.run(),
        Command::Ablate(args) => args.run(),
        Command::Simulate(args) => args.run(),
        Command::Inspect(args) => args.run(),
        Command::Export(args) => args.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading, `head` perhaps, has seen enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn complete(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "spikeline", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
