//! Sockets, HTTP, metrics and stored state.
//!
//! One thread decodes, one records, and one serves HTTP and supervises; requests that block get threads
//! from a pool. All but the first run at a lower priority.

mod calibrations;
pub mod config;
mod console;
mod core;
mod decoding;
mod error;
mod events;
mod files;
mod http;
mod keys;
mod metrics;
mod monitor;
pub mod open_ephys;
mod operator;
mod pace;
mod recorder;
mod scheduling;
mod status;
mod store;
mod supervisor;
pub(crate) mod zmq;

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, anyhow};
pub use calibrations::{ActivationRequest, CalibrationReply, CalibrationRequest};
pub use config::Config;
pub use console::{Scene, Screen};
pub use error::ApiError;
pub use events::{Change, Handover};
pub use keys::{CLIENT_KEYS, ClientKeys, DAEMON_KEYS, generate_keys};
pub use monitor::{LiveFeed, Percentiles, status_name};
pub use operator::{MaskedUnits, NewSession};
use serde::{Deserialize, Serialize};
pub use status::Status;
pub use store::{CalibrationSummary, StoredCalibration};
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::{Notify, mpsc},
};
use utoipa::ToSchema;

use self::{
    core::{Core, CoreHandle},
    decoding::{Decoding, Vitals},
    keys::DaemonKeys,
    monitor::Monitor,
    operator::{Operator, Turns},
    recorder::Recorder,
    store::Store,
};
use crate::{engine::Plan, model::Model, recording::journal::Header};

/// Where a daemon listens, with any port 0 resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Endpoints {
    pub inputs: String,
    pub predictions: String,
    #[schema(value_type = String)]
    pub http: SocketAddr,
}

/// A running daemon. It stops on SIGINT or SIGTERM, or when told to.
pub struct Daemon {
    pub endpoints: Endpoints,
    pub screen: Screen,
    stop: Arc<Notify>,
    control: JoinHandle<Result<()>>,
}

impl Daemon {
    /// Does all of `start` that touches no port and no state.
    pub fn check(config: &Config) -> Result<()> {
        load(config).map(drop)
    }

    pub fn start(config: Config) -> Result<Self> {
        scheduling::return_freed_memory();
        // An error means that the program has set up a pool of its own.
        let step_back = |_| scheduling::step_back(scheduling::COMPUTING);
        let _ = rayon::ThreadPoolBuilder::new().start_handler(step_back).build_global();
        let (model, keys) = load(&config)?;
        let (settings, directory) = (config.decoder(), config.state_directory()?);
        let store = Store::open(&directory)?;
        let mut state = store.read_state()?;
        if state.configured_output != config.output {
            (state.output, state.configured_output) = (config.output, config.output);
        }

        let (journal, unrecorded) = events::queue(1 << 15);
        let (monitor, unobserved) = events::queue(1 << 13);
        let header = Header {
            subject: state.subject.clone(),
            bin_us: settings.bin_us,
            directions: settings.directions,
            model_checksum: model.checksum().into(),
            started: jiff::Timestamp::now(),
        };
        let config::Recording { enabled, min_free_mb, directory: recordings } = config.recording.clone();
        let recordings = recordings.unwrap_or_else(|| directory.join("recordings"));
        let recorder = enabled.then(|| Recorder::new(recordings, min_free_mb, header, unrecorded));
        let mut core = Core::new(&config, enabled.then_some(journal), monitor);
        core.set_output(state.output);
        core.set_paused(store.is_paused());

        let (decoding_runtime, control_runtime) = (runtime()?, runtime()?);
        let listening = control_runtime.block_on(tokio::net::TcpListener::bind(config.http));
        let listener = listening.with_context(|| format!("http: cannot listen on {}", config.http))?;
        let ((handle, jobs), (binned, frames), vitals) =
            (CoreHandle::new(), mpsc::channel(256), Arc::<Vitals>::default());
        let curve = keys.as_ref().map(DaemonKeys::curve).transpose()?.unwrap_or_default();
        let opening = Decoding::open(&config, &curve, core, (jobs, frames), vitals.clone());
        let mut decoding = decoding_runtime.block_on(opening)?;
        let [inputs, predictions] = decoding.endpoints.clone();
        let endpoints = Endpoints { inputs, predictions, http: listener.local_addr()? };

        let mut operator = Operator {
            plan: Plan::new(model),
            store,
            core: handle,
            vitals,
            monitor: Mutex::new(Monitor::new(unobserved, settings.bin())),
            recording: recorder.as_ref().map(|recorder| recorder.status.clone()).unwrap_or_default(),
            endpoints: endpoints.clone(),
            started: Instant::now(),
            healthy: true.into(),
            refusals: Vec::new(),
            not_restored: Mutex::default(),
            state: Mutex::new(state),
            turns: Turns::default(),
            config,
        };
        restore(&operator, &mut decoding.core);
        if let Some(source) = operator.config.open_ephys.clone() {
            let runtime = runtime()?;
            spawn("open-ephys", move || report(runtime.block_on(source.run(settings.bin_us, binned))))?;
        }
        let (keep_recording, stop_recording) = crossbeam_channel::bounded(0);
        let recording = spawn("recorder", move || {
            scheduling::step_back(scheduling::SERVING);
            recorder.into_iter().for_each(|recorder| recorder.run(&stop_recording));
        })?;
        let (realtime, (refuse, refusals)) =
            (operator.config.realtime.clone(), crossbeam_channel::bounded(1));
        let decoding = spawn("decoder", move || {
            let _ = refuse.send(scheduling::step_forward(&realtime));
            // As a task it is woken through the runtime's own queue, without a system call.
            let task = decoding_runtime.spawn(decoding.run());
            report(decoding_runtime.block_on(task).unwrap_or_else(|panic| Err(panic.into())));
        })?;
        operator.refusals = refusals.recv()?;
        operator.refusals.iter().for_each(|refusal| tracing::warn!("{refusal}"));

        let (operator, stop) = (Arc::new(operator), Arc::new(Notify::new()));
        let screen = Screen::default();
        control_runtime.spawn(http::serve(
            listener,
            operator.clone(),
            screen.clone(),
            keys.map(|keys| keys.token),
        ));
        let stopped = control_runtime.block_on(async { stop_request(stop.clone()) })?;
        let control = spawn("control", move || {
            scheduling::step_back(scheduling::SERVING);
            let outcome = control_runtime.block_on(async {
                tokio::select! {
                    failure = supervisor::watch(&operator, &decoding) => Err(failure),
                    () = stopped => Ok(()),
                }
            });
            supervisor::notify(sd_notify::NotifyState::Stopping);
            operator.core.stop();
            await_end(&decoding, Duration::from_secs(1));
            drop(keep_recording);
            await_end(&recording, Duration::from_secs(10));
            control_runtime.shutdown_background();
            outcome
        })?;
        Ok(Self { endpoints, screen, stop, control })
    }

    pub fn is_running(&self) -> bool {
        !self.control.is_finished()
    }

    /// Until a signal stops the daemon, or decoding fails.
    pub fn wait(self) -> Result<()> {
        self.control.join().map_err(|_| anyhow!("the control thread died"))?
    }

    pub fn stop(self) -> Result<()> {
        self.stop.notify_one();
        self.wait()
    }
}

fn load(config: &Config) -> Result<(Model, Option<DaemonKeys>)> {
    config.check()?;
    let model = Model::open(config.model.as_deref())?;
    model.check_bin(config.decoder().bin_us)?;
    model.check_directions(config.directions)?;
    Ok((model, config.security.keys.as_deref().map(DaemonKeys::read).transpose()?))
}

/// Before the first frame is taken, so that a rig that stayed connected sees no uncalibrated bin.
fn restore(operator: &Operator, core: &mut Core) {
    match operator.restore() {
        Ok(None) => {}
        Ok(Some((live, handover, activated))) => {
            let id = handover.stored.id;
            core.install(live, handover, activated);
            core.check_age(SystemTime::now());
            match core.decoder.suspended {
                true => {
                    tracing::warn!(id, "the last calibration is too old, so it is offered but not active")
                }
                false => tracing::info!(id, "calibration restored"),
            }
        }
        Err(error) => {
            let warning = format!("the last calibration was not restored: {}", error.message);
            tracing::warn!("{warning}");
            *lock(&operator.not_restored) = Some(warning);
        }
    }
}

fn stop_request(told: Arc<Notify>) -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Caught, so that passing a limit on file size fails the write and not the process.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            () = told.notified() => {}
        }
        tracing::info!("stopping");
    })
}

pub(crate) fn runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    Ok(thread::Builder::new().name(name.into()).spawn(work)?)
}

fn report(outcome: Result<()>) {
    if let Err(cause) = outcome {
        tracing::error!("{}: {cause:#}", thread::current().name().unwrap_or_default());
    }
}

/// A join that a hung thread or a dead disk cannot hold up for ever.
fn await_end(thread: &JoinHandle<()>, patience: Duration) {
    let deadline = Instant::now() + patience;
    while !thread.is_finished() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
}

/// A request that panicked leaves nothing half done under these locks, and must not bar the next.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
