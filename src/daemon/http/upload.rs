//! Request bodies, read within limits: JSON into memory, and recordings on to the disk.

use std::{future::poll_fn, pin::Pin};

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use utoipa::IntoParams;

use super::PATIENCE;
use crate::{
    daemon::{ApiError, CalibrationRequest},
    recording::ReadOptions,
};

pub const PATH: &str = "/v1/calibrations/upload";

/// How to read an uploaded file and calibrate on it.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    last_trials: Option<usize>,
    /// Ids with commas between.
    trials: Option<String>,
    /// Ids with commas between.
    exclude: Option<String>,
    activate: Option<bool>,
    force: Option<bool>,
    peak_speed: Option<f32>,
    /// The layout that the calibration will serve; that of the frames if absent.
    pub layout: Option<String>,
    behavior: Option<String>,
    area: Option<String>,
    go_column: Option<String>,
    direction_column: Option<String>,
}

impl UploadQuery {
    pub fn request(&self) -> Result<CalibrationRequest, ApiError> {
        let ids = |list: &Option<String>| {
            let parsed =
                list.as_ref().map(|list| list.split(',').map(str::parse).collect::<Result<Vec<u64>, _>>());
            parsed.transpose().map_err(|_| ApiError::invalid("trials are numbers with commas between"))
        };
        Ok(CalibrationRequest {
            last_trials: self.last_trials,
            trials: ids(&self.trials)?,
            exclude: ids(&self.exclude)?.unwrap_or_default(),
            activate: self.activate.unwrap_or(true),
            force: self.force.unwrap_or(false),
            peak_speed: self.peak_speed,
        })
    }

    pub fn read_options(&self) -> ReadOptions {
        ReadOptions {
            behavior: self.behavior.clone(),
            area: self.area.clone(),
            go_column: self.go_column.clone(),
            direction_column: self.direction_column.clone(),
            ..ReadOptions::default()
        }
    }
}

pub async fn receive(mut body: Body, limit: u64, mut sink: impl AsyncWrite + Unpin) -> Result<(), ApiError> {
    let not_stored = |cause| ApiError::not_stored("the upload was not kept", cause);
    let mut received = 0;
    loop {
        // A declared length counts before its bytes come.
        if body.size_hint().lower().saturating_add(received) > limit {
            let message = format!("the body passes the limit of {limit} bytes");
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message));
        }
        let next =
            tokio::time::timeout(PATIENCE, poll_fn(|context| Pin::new(&mut body).poll_frame(context))).await;
        let next = next
            .map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body stopped coming"))?;
        let Some(frame) = next else { return sink.flush().await.map_err(not_stored) };
        let data = frame.map_err(ApiError::invalid)?.into_data().unwrap_or_default();
        received += data.len() as u64;
        sink.write_all(&data).await.map_err(not_stored)?;
    }
}

/// An empty body reads as `{}`.
pub async fn json<T: DeserializeOwned>(body: Body, limit: u64) -> Result<T, ApiError> {
    let mut bytes = Vec::new();
    receive(body, limit, &mut bytes).await?;
    let text = if bytes.is_empty() { b"{}" } else { bytes.trim_ascii_start() };
    // Serde would also fill a struct from a list, by position.
    if !text.starts_with(b"{") {
        return Err(ApiError::invalid("the body must be a JSON object"));
    }
    serde_json::from_slice(text).map_err(ApiError::invalid)
}
