//! The flags of every command that talks to a running daemon.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::{client::Control, daemon::ClientKeys};

#[derive(clap::Args)]
#[command(next_help_heading = "Reaching the daemon")]
pub struct Remote {
    /// The daemon's HTTP address
    #[arg(long, value_name = "ADDRESS", env = "SPIKELINE_HTTP", default_value = "127.0.0.1:5572")]
    http: String,
    /// The client.toml that `keygen` wrote, for a daemon that has keys
    #[arg(long, value_name = "FILE", env = "SPIKELINE_KEYS")]
    keys: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, help_heading = "Options")]
    json: bool,
}

impl Remote {
    pub fn keys(&self) -> Result<Option<ClientKeys>> {
        self.keys.as_deref().map(ClientKeys::read).transpose()
    }

    pub fn control(&self) -> Result<Control> {
        Ok(Control::new(&self.http, self.keys()?.map(|keys| keys.token)))
    }

    pub fn print<T: Serialize>(&self, result: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        print(self.json, result, describe)
    }
}

pub fn print<T: Serialize>(json: bool, result: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
    let text = if json { serde_json::to_string(result)? } else { describe(result) };
    Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
}

/// Lines of a name and a value, with the values aligned.
pub fn table<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    rows.into_iter().map(|(name, value)| format!("{name:<13}{value}\n")).collect()
}

pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}
