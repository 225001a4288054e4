//! The operator's console: its files, and the view of the task that a rig in this process can add.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, http::header, routing::get};
use serde::Serialize;

use super::lock;

/// Nothing inline, and nothing from anywhere else.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal)*) => { &[$((concat!("/console/", $name), include_str!(concat!("web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "api.js" "calibration.js" "chart.js" "console.css" "controls.js" "cursor.js" "directions.js" "dom.js"
    "glance.js" "main.js" "raster.js" "recent.js" "timing.js" "traces.js" "trials.js" "tuning.js"
    "vendor/uPlot.iife.min.js" "vendor/uPlot.min.css" "vendor/uPlot.LICENSE"
};

/// What the subject sees. Lengths are centimetres from the centre.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Scene {
    pub caption: &'static str,
    pub cursor: [f32; 2],
    pub goal: [f32; 2],
    pub radius: f32,
    pub hits: usize,
    pub trials: usize,
}

/// The wire carries no positions, so this stays empty unless the rig is the demo's.
#[derive(Clone, Default)]
pub struct Screen(Arc<Mutex<Option<Scene>>>);

impl Screen {
    pub fn show(&self, scene: Scene) {
        *lock(&self.0) = Some(scene);
    }
}

pub fn router(screen: Screen) -> Router {
    let mut router = Router::new().route("/console/scene", get(async move || Json(*lock(&screen.0))));
    for &(path, text) in FILES.iter().chain(&[("/", include_str!("web/index.html"))]) {
        let kind = match path.rsplit_once('.') {
            None => "text/html; charset=utf-8",
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some((_, "css")) => "text/css; charset=utf-8",
            Some(_) => "text/plain; charset=utf-8",
        };
        let reply = ([(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)], text);
        router = router.route(path, get(reply));
    }
    router
}
