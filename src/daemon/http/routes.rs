//! The routes, and their OpenAPI description.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{
    Json, Router,
    body::Body,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, patch, post, put},
};
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use utoipa::{IntoParams, OpenApi};

use super::upload::{self, UploadQuery, json};
use crate::{
    daemon::{
        ActivationRequest, ApiError, CalibrationReply, CalibrationRequest, CalibrationSummary, LiveFeed,
        MaskedUnits, NewSession, Status, lock, metrics,
        operator::{Operator, OutputPatch},
    },
    decoder::Output,
    recording::history::TrialSummary,
};

const MAX_JSON_BYTES: u64 = 256 << 10;
const MAX_IMPORT_BYTES: u64 = 64 << 20;
/// One is computed at a time, and the others wait.
const MAX_CALIBRATIONS: usize = 4;

#[derive(OpenApi)]
#[openapi(
    info(title = "spikeline", description = "Every error is an ApiError."),
    paths(
        calibrate,
        calibrate_from_file,
        import,
        calibrations,
        calibration,
        activate,
        trials,
        mask,
        output,
        pause,
        resume,
        session,
        status,
        live,
        scrape,
        health
    ),
    components(schemas(ApiError))
)]
struct Api;

#[derive(Clone)]
struct App {
    operator: Arc<Operator>,
    calibrations: Arc<Semaphore>,
}

type Reply<T> = Result<Json<T>, ApiError>;

impl App {
    async fn run<T: Send + 'static>(
        self,
        verb: impl FnOnce(&Operator) -> Result<T, ApiError> + Send + 'static,
    ) -> Reply<T> {
        let outcome = tokio::task::spawn_blocking(move || verb(&self.operator)).await;
        outcome
            .map_err(|cause| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", cause))?
            .map(Json)
    }

    fn join_queue(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        let busy =
            |_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "busy", "other calibrations are under way");
        self.calibrations.clone().try_acquire_owned().map_err(busy)
    }
}

pub fn router(operator: Arc<Operator>, console: Router) -> Router {
    let wrong_method = ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "see /openapi.json");
    Router::new()
        .route("/v1/calibrations", post(calibrate).get(calibrations))
        .route(upload::PATH, post(calibrate_from_file))
        .route("/v1/calibrations/import", post(import))
        .route("/v1/calibrations/active", put(activate))
        .route("/v1/calibrations/{id}", get(calibration))
        .route("/v1/trials", get(trials))
        .route("/v1/mask", put(mask))
        .route("/v1/output", patch(output))
        .route("/v1/pause", post(pause))
        .route("/v1/resume", post(resume))
        .route("/v1/sessions", post(session))
        .route("/v1/status", get(status))
        .route("/v1/live", get(live))
        .route("/metrics", get(scrape))
        .route("/healthz", get(health))
        .route("/openapi.json", get(async || Json(Api::openapi())))
        .merge(console.with_state(()))
        .method_not_allowed_fallback(async || wrong_method)
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "unknown_route", "see /openapi.json"))
        .with_state(App { operator, calibrations: Arc::new(Semaphore::new(MAX_CALIBRATIONS)) })
}

/// Calibrate on trials in the history. Answers once the calibration is stored and live.
#[utoipa::path(post, path = "/v1/calibrations", request_body = CalibrationRequest,
    responses((status = OK, body = CalibrationReply), (status = 422, body = ApiError)))]
async fn calibrate(State(app): State<App>, body: Body) -> Reply<CalibrationReply> {
    let request = json(body, MAX_JSON_BYTES).await?;
    let place = app.join_queue()?;
    app.run(move |operator| (operator.calibrate(&request), place).0).await
}

/// Calibrate on the trials of an NWB, .npz or MCAP file, sent as the body.
#[utoipa::path(post, path = "/v1/calibrations/upload", params(UploadQuery),
    request_body(content_type = "application/octet-stream"),
    responses((status = OK, body = CalibrationReply), (status = 422, body = ApiError)))]
async fn calibrate_from_file(
    State(app): State<App>,
    query: Result<Query<UploadQuery>, QueryRejection>,
    body: Body,
) -> Reply<CalibrationReply> {
    let Query(query) = query.map_err(ApiError::invalid)?;
    let (request, place) = (query.request()?, app.join_queue()?);
    let create = |operator: &Operator| {
        operator.store.upload_file().map_err(|cause| ApiError::not_stored("the upload was not kept", cause))
    };
    let (file, path) = app.clone().run(create).await?.0.into_parts();
    let limit = u64::from(app.operator.config.calibration.max_upload_mb) << 20;
    upload::receive(body, limit, tokio::fs::File::from_std(file)).await?;
    let options = query.read_options();
    app.run(move |operator| (operator.calibrate_from_file(&path, options, query.layout, &request), place).0)
        .await
}

/// Store and activate the calibration of a recording's `calibration` change, as `replay` does.
#[utoipa::path(post, path = "/v1/calibrations/import", request_body = Object,
    responses((status = OK, body = CalibrationSummary), (status = 409, body = ApiError)))]
async fn import(State(app): State<App>, body: Body) -> Reply<CalibrationSummary> {
    let place = app.join_queue()?;
    let handover = json(body, MAX_IMPORT_BYTES).await?;
    app.run(move |operator| (operator.import(handover), place).0).await
}

/// The newest 100 calibrations, newest first.
#[utoipa::path(get, path = "/v1/calibrations", responses((status = OK, body = Vec<CalibrationSummary>)))]
async fn calibrations(State(app): State<App>) -> Reply<Vec<CalibrationSummary>> {
    app.run(Operator::calibrations).await
}

/// One calibration with its report.
#[utoipa::path(get, path = "/v1/calibrations/{id}", params(("id" = u64, Path)),
    responses((status = OK, body = CalibrationReply), (status = 404, body = ApiError)))]
async fn calibration(
    State(app): State<App>,
    id: Result<Path<u64>, PathRejection>,
) -> Reply<CalibrationReply> {
    let Path(id) = id.map_err(ApiError::invalid)?;
    app.run(move |operator| operator.calibration(id)).await
}

/// Activate a stored calibration: a previewed one, an offered one, or an earlier one to roll back.
#[utoipa::path(put, path = "/v1/calibrations/active", request_body = ActivationRequest,
    responses((status = OK, body = Option<CalibrationSummary>), (status = 409, body = ApiError)))]
async fn activate(State(app): State<App>, body: Body) -> Reply<Option<CalibrationSummary>> {
    let request = json(body, MAX_JSON_BYTES).await?;
    app.run(move |operator| operator.activate(&request)).await
}

/// The current layout's trials in the history.
#[utoipa::path(get, path = "/v1/trials", responses((status = OK, body = Vec<TrialSummary>)))]
async fn trials(State(app): State<App>) -> Reply<Vec<TrialSummary>> {
    app.run(Operator::trials).await
}

/// Set the units that decoding and later calibrations leave out.
#[utoipa::path(put, path = "/v1/mask", request_body = MaskedUnits, responses((status = OK, body = MaskedUnits)))]
async fn mask(State(app): State<App>, body: Body) -> Reply<MaskedUnits> {
    let MaskedUnits { units } = json(body, MAX_JSON_BYTES).await?;
    app.run(move |operator| operator.set_mask(units)).await
}

/// Change gain, smoothing or the speed limit.
#[utoipa::path(patch, path = "/v1/output", request_body = OutputPatch, responses((status = OK, body = Output)))]
async fn output(State(app): State<App>, body: Body) -> Reply<Output> {
    let patch = json(body, MAX_JSON_BYTES).await?;
    app.run(move |operator| operator.patch_output(&patch)).await
}

/// Zero the output until it is resumed.
#[utoipa::path(post, path = "/v1/pause", responses((status = OK, body = Status)))]
async fn pause(State(app): State<App>) -> Reply<Status> {
    app.run(|operator| operator.set_paused(true).and_then(|()| operator.status())).await
}

/// End a pause.
#[utoipa::path(post, path = "/v1/resume", responses((status = OK, body = Status)))]
async fn resume(State(app): State<App>) -> Reply<Status> {
    app.run(|operator| operator.set_paused(false).and_then(|()| operator.status())).await
}

/// Name the subject, drop the calibration, the trials and the mask, and open a new recording.
#[utoipa::path(post, path = "/v1/sessions", request_body = NewSession, responses((status = OK, body = Status)))]
async fn session(State(app): State<App>, body: Body) -> Reply<Status> {
    let NewSession { subject } = json(body, MAX_JSON_BYTES).await?;
    app.run(move |operator| operator.begin_session(&subject).and_then(|()| operator.status())).await
}

/// The daemon's state.
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Status)))]
async fn status(State(app): State<App>) -> Reply<Status> {
    app.run(Operator::status).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Cursor {
    /// The `cursor` of the last reply.
    after: Option<u64>,
}

/// The last seconds of bins, predictions and labels. Polling it costs the decoding thread nothing.
#[utoipa::path(get, path = "/v1/live", params(Cursor), responses((status = OK, body = LiveFeed)))]
async fn live(State(app): State<App>, query: Result<Query<Cursor>, QueryRejection>) -> Reply<LiveFeed> {
    let after = query.map_err(ApiError::invalid)?.after.unwrap_or(0);
    Ok(Json(lock(&app.operator.monitor).feed(after)))
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
async fn scrape(State(app): State<App>) -> Result<impl IntoResponse, ApiError> {
    let Json(status) = app.clone().run(Operator::status).await?;
    let latency = lock(&app.operator.monitor).latency_buckets.clone();
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&status, latency)))
}

/// Whether the decoding thread is alive.
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = Object), (status = 503, body = ApiError)))]
async fn health(State(app): State<App>) -> Reply<serde_json::Value> {
    let healthy = app.operator.healthy.load(Relaxed);
    healthy.then(|| Json(serde_json::json!({"healthy": true}))).ok_or_else(ApiError::decoder_down)
}
