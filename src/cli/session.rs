use anyhow::Result;

use super::remote::{Remote, table};
use crate::daemon::{NewSession, Status};

/// Begin a session: drop the calibration and the trials, and open a new recording
#[derive(clap::Args)]
#[command(after_help = "Example:
  spikeline session chewie")]
pub struct Args {
    /// Who is being recorded
    subject: String,
    #[command(flatten)]
    remote: Remote,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let status =
            self.remote.control()?.send("POST", "/v1/sessions", &NewSession { subject: self.subject })?;
        self.remote.print(&status, |Status { subject, recording, warnings, .. }| {
            let rows = [
                ("subject", subject.clone()),
                ("recording", recording.path.clone().unwrap_or("none".into())),
            ];
            table(rows.into_iter().chain(warnings.iter().map(|warning| ("WARNING", warning.clone()))))
        })
    }
}
