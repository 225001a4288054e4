use anyhow::Result;

use super::remote::Remote;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: Remote,
}

impl Args {
    pub fn run(self, paused: bool) -> Result<()> {
        let status = self.remote.control()?.set_paused(paused)?;
        self.remote.print(&status, |status| if status.paused { "paused" } else { "resumed" }.into())
    }
}
