//! The operator's side of the HTTP interface.

use std::{fs::File, path::Path, time::Duration};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use ureq::{Agent, AsSendBody, http::Request};

use crate::daemon::{ApiError, Endpoints, Status};

#[derive(Clone)]
pub struct Control {
    agent: Agent,
    address: String,
    token: Option<String>,
}

impl Control {
    /// `address` is a host and port. A refusal comes back as an `ApiError`.
    pub fn new(address: &str, token: Option<String>) -> Self {
        let config = Agent::config_builder()
            // A proxy from the environment would be shown the token.
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_age(Duration::from_secs(2))
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_recv_response(Some(Duration::from_secs(120)));
        let address = address.trim_start_matches("http://").trim_end_matches('/').to_owned();
        Self { agent: config.build().into(), address, token }
    }

    fn exchange<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        kind: &str,
        body: impl AsSendBody,
    ) -> Result<T> {
        let mut request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response = self.agent.run(request.header("content-type", kind).body(body)?);
        let mut response =
            response.with_context(|| format!("no answer from a daemon at {}", self.address))?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(256 << 20);
        let foreign = || format!("{} answered {status}, but not as spikeline does", self.address);
        match status.is_success() {
            true => body.read_json().with_context(foreign),
            false => Err(ApiError { status, ..body.read_json().with_context(foreign)? }.into()),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.exchange("GET", path, "application/json", ())
    }

    pub fn send<T: DeserializeOwned>(&self, method: &str, path: &str, body: &impl Serialize) -> Result<T> {
        self.exchange(method, path, "application/json", serde_json::to_vec(body)?)
    }

    /// Calibrates on a file. `query` is URL-encoded.
    pub fn upload<T: DeserializeOwned>(&self, file: &Path, query: &str) -> Result<T> {
        let file = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        self.exchange("POST", &format!("/v1/calibrations/upload?{query}"), "application/octet-stream", file)
    }

    pub fn status(&self) -> Result<Status> {
        self.get("/v1/status")
    }

    pub fn set_paused(&self, paused: bool) -> Result<Status> {
        self.send("POST", if paused { "/v1/pause" } else { "/v1/resume" }, &serde_json::json!({}))
    }

    /// The daemon's inputs and predictions, as they are reached from here.
    pub fn locate(&self, endpoints: &Endpoints) -> [String; 2] {
        let host = self.address.rsplit_once(':').map_or(&*self.address, |(host, _)| host);
        [&endpoints.inputs, &endpoints.predictions].map(|endpoint| match endpoint.rsplit_once(':') {
            Some(("tcp://0.0.0.0" | "tcp://[::]" | "tcp://*", port)) => format!("tcp://{host}:{port}"),
            _ => endpoint.clone(),
        })
    }
}
