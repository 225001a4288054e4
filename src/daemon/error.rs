//! A refused request.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::calibration::Refusal;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message} [{code}]")]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    /// A stable name for programs.
    pub code: String,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self { status, code: code.into(), message: message.to_string() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn conflict(code: &str, message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, code, message)
    }

    pub fn not_stored(consequence: &str, cause: std::io::Error) -> Self {
        let message = format!("cannot write to the state directory ({cause}), so {consequence}");
        tracing::error!("{message}");
        Self::new(StatusCode::INSUFFICIENT_STORAGE, "not_stored", message)
    }

    pub fn decoder_down() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "decoder_down", "the decoding thread has died or hangs")
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, refusal.code(), refusal)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
