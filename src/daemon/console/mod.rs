//! The operator's console: its files, and the view of the task that a rig in this process can add.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing::get};
use serde::Serialize;

use super::lock;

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
    Router::new().route("/console/scene", get(async move || Json(*lock(&screen.0))))
}
