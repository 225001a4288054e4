use std::path::PathBuf;

use anyhow::Result;

use super::remote::{print, table};
use crate::daemon::{CLIENT_KEYS, DAEMON_KEYS, generate_keys};

/// Write the token and the CURVE keys that a daemon needs off loopback
#[derive(clap::Args)]
#[command(after_help = "Example:
  spikeline keygen keys
  spikeline serve --keys keys/daemon.toml --http 0.0.0.0:5572
  spikeline status --keys keys/client.toml --http rig-1:5572")]
pub struct Args {
    /// Where to write daemon.toml and client.toml
    #[arg(default_value = "keys")]
    directory: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        generate_keys(&self.directory)?;
        let [daemon, client] =
            [DAEMON_KEYS, CLIENT_KEYS].map(|name| self.directory.join(name).display().to_string());
        let written = serde_json::json!({"daemon": daemon, "client": client});
        print(self.json, &written, |_| table([("daemon", daemon), ("its peers", client)]))
    }
}
