//! A rig's side of the wire, without async. Its sockets work only during its calls.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use prost::Message;
use tokio::{runtime::Runtime, time::timeout};

use crate::{
    daemon::{
        self, ClientKeys,
        zmq::{self, Role, Socket},
    },
    wire::{Frame, Input, Prediction, Status, input::Kind},
};

const PATIENCE: Duration = Duration::from_secs(20);

pub struct Rig {
    inputs: Socket,
    predictions: Socket,
    runtime: Runtime,
}

impl Rig {
    /// Returns at once. Predictions can be missed until the first has been received.
    pub fn connect(inputs: &str, predictions: &str, keys: Option<&ClientKeys>) -> Result<Self> {
        let (runtime, curve) =
            (daemon::runtime()?, keys.map(ClientKeys::curve).transpose()?.unwrap_or_default());
        let inputs = runtime.block_on(Socket::connect(Role::Push, inputs, &curve))?;
        let predictions = runtime.block_on(Socket::connect(Role::Subscribe, predictions, &curve))?;
        Ok(Self { inputs, predictions, runtime })
    }

    /// Waits until the daemon says that nobody is sending frames.
    pub fn await_idle(&self) -> Result<()> {
        let idle = self.next(PATIENCE / 4, |prediction| prediction.status() == Status::Idle);
        idle.map(drop).context("no idle message: the daemon is down, needs keys, or has another sender")
    }

    pub fn send(&self, input: Kind) -> Result<()> {
        self.send_bytes(&Input { kind: Some(input) }.encode_to_vec())
    }

    pub fn send_bytes(&self, message: &[u8]) -> Result<()> {
        let sending = async { timeout(PATIENCE, self.inputs.send(message)).await };
        self.runtime.block_on(sending).context("the daemon takes no input")?
    }

    fn next(&self, patience: Duration, wanted: impl Fn(&Prediction) -> bool) -> Result<Prediction> {
        let search = async {
            loop {
                if let Some(prediction) = zmq::decode(&self.predictions.receive().await?).filter(&wanted) {
                    return Ok(prediction);
                }
            }
        };
        self.runtime
            .block_on(async { timeout(patience, search).await })
            .context("the daemon does not answer")?
    }

    /// The next answer to any frame.
    pub fn answer(&self) -> Result<Prediction> {
        self.next(PATIENCE, |prediction| prediction.status() != Status::Idle)
    }

    /// Sends a frame and waits for its answer.
    pub fn step(&self, frame: Frame) -> Result<Prediction> {
        let sent = (frame.stream_id, frame.seq, frame.time_ns);
        self.send(Kind::Frame(frame))?;
        self.next(PATIENCE, |got| {
            got.status() != Status::Idle && (got.stream_id, got.seq, got.time_ns) == sent
        })
    }

    pub fn sleep_until(&self, time: Instant) {
        // The runtime's timer keeps the sockets working, but is good only to a millisecond or two.
        let margin = Duration::from_millis(3);
        if time > Instant::now() + margin {
            self.runtime.block_on(async { tokio::time::sleep_until((time - margin).into()).await });
        }
        std::thread::sleep(time.saturating_duration_since(Instant::now()));
    }
}
