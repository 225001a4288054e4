use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Output, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Resource, Rlimit, Signal};
use serde_json::{Value, json};
use spikeline::{
    client::{Control, Rig, replay},
    daemon::{ApiError, Endpoints, Status},
    recording::Recording,
    simulate::{Setup, Simulation, TaskKind},
    wire::{Frame, Prediction, input::Kind},
};
use tempfile::TempDir;

pub const UNITS: usize = 96;
pub const PATIENCE: Duration = Duration::from_secs(60);
pub static SESSION: LazyLock<Recording> = LazyLock::new(|| simulation().record(60));

pub fn simulation() -> Simulation {
    Simulation::new(Setup {
        seed: 3,
        bin_us: Some(20_000),
        units: Some(UNITS),
        task: Some(TaskKind::CentreOut),
    })
}

pub fn spikeline(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spikeline"));
    command.args(arguments).env_remove("RUST_LOG").env_remove("SPIKELINE_KEYS").env_remove("NOTIFY_SOCKET");
    command
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[track_caller]
pub fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn assert_fails(output: Output, cause: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains(cause), "{}: {said}", output.status);
}

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Server {
    pub process: Child,
    pub home: TempDir,
    pub endpoints: Endpoints,
    pub control: Control,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `serve` on free ports. Each test has a loopback address to itself, so that a restart finds its ports free.
pub fn serve(home: &Path, at: Option<&Endpoints>) -> Command {
    let host = format!("127.{}.{}.2", rand::random_range(1..255), rand::random_range(1..255));
    let (zmq, http) = (format!("tcp://{host}:0"), format!("{host}:0").parse().unwrap());
    let at = at.cloned().unwrap_or(Endpoints { inputs: zmq.clone(), predictions: zmq, http });
    let mut command = spikeline(&["serve", "--json", "--config", "config.toml", "--state-dir", "state"]);
    command.args(["--inputs", &at.inputs, "--predictions", &at.predictions, "--http", &at.http.to_string()]);
    command.current_dir(home);
    command
}

pub fn home(config: &str) -> TempDir {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("config.toml"), config).unwrap();
    home
}

fn launch(home: &Path, at: Option<&Endpoints>, adjust: impl FnOnce(&mut Command)) -> (Child, Endpoints) {
    let mut command = serve(home, at);
    command
        .stdout(Stdio::piped())
        .stderr(File::options().create(true).append(true).open(home.join("log")).unwrap());
    adjust(&mut command);
    let mut process = command.spawn().unwrap();
    let Some(Ok(line)) = BufReader::new(process.stdout.take().unwrap()).lines().next() else {
        panic!("{}: {}", process.wait().unwrap(), fs::read_to_string(home.join("log")).unwrap());
    };
    (process, serde_json::from_str(&line).unwrap())
}

impl Server {
    pub fn start(config: &str) -> Self {
        Self::start_in(home(config), |_| {})
    }

    pub fn start_in(home: TempDir, adjust: impl FnOnce(&mut Command)) -> Self {
        let (process, endpoints) = launch(home.path(), None, adjust);
        Self { process, home, control: Control::new(&endpoints.http.to_string(), None), endpoints }
    }

    /// A daemon that is decoding, and the rig that calibrated it.
    pub fn calibrated(config: &str) -> (Self, Player) {
        let server = Self::start(config);
        let mut player = server.player();
        player.play_trials(16);
        server.calibrate(json!({}));
        (server, player)
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }

    /// `kill -9`, and a start on the same ports, with a new configuration if one is given.
    pub fn restart(&mut self, config: Option<&str>) {
        self.kill();
        config.inspect(|config| fs::write(self.home.path().join("config.toml"), config).unwrap());
        self.process = launch(self.home.path(), Some(&self.endpoints), |_| {}).0;
        self.control = Control::new(&self.endpoints.http.to_string(), None);
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn limit(&self, resource: Resource, current: Option<u64>) {
        let limit = Rlimit { current, ..rustix::process::getrlimit(resource) };
        rustix::process::prlimit(Some(Pid::from_child(&self.process)), resource, limit).unwrap();
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually(|| self.process.try_wait().unwrap())
    }

    /// A figure of the process's memory, such as `VmRSS`, in megabytes.
    pub fn megabytes(&self, figure: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn status(&self) -> Status {
        self.control.status().unwrap()
    }

    pub fn recording(&self) -> PathBuf {
        self.path(&eventually(|| self.status().recording.path))
    }

    pub fn rig(&self) -> Rig {
        let rig = Rig::connect(&self.endpoints.inputs, &self.endpoints.predictions, None).unwrap();
        eventually(|| rig.await_idle().ok());
        rig
    }

    pub fn player(&self) -> Player {
        Player::new(self.rig(), &SESSION)
    }

    pub fn get(&self, path: &str) -> Value {
        self.control.get(path).unwrap()
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: Value) -> Value {
        self.control.send(method, path, &body).unwrap()
    }

    #[track_caller]
    pub fn calibrate(&self, request: Value) -> Value {
        self.send("POST", "/v1/calibrations", request)
    }

    /// The status and code of a request that must be refused, as in "404 unknown_route".
    #[track_caller]
    pub fn refusal(&self, method: &str, path: &str, body: Value) -> String {
        refusal(self.control.send(method, path, &body))
    }

    pub fn command(&self, arguments: &[&str]) -> Output {
        spikeline(arguments).args(["--http", &self.endpoints.http.to_string()]).output().unwrap()
    }

    /// The whole response to a request line and headers of the caller's choosing.
    pub fn raw_http(&self, head: &str) -> String {
        let mut stream = connect(&self.endpoints.http.to_string());
        write!(stream, "{}\r\nConnection: close\r\n\r\n", head.replace('\n', "\r\n")).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn metric(&self, name: &str) -> f64 {
        let metrics = self.raw_http("GET /metrics HTTP/1.1\nHost: localhost");
        metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).expect(name)
    }
}

#[track_caller]
pub fn refusal(outcome: anyhow::Result<Value>) -> String {
    let error: ApiError = outcome.unwrap_err().downcast().unwrap();
    format!("{} {}", error.status.as_u16(), error.code)
}

pub fn connect(endpoint: &str) -> TcpStream {
    let stream = TcpStream::connect(endpoint.trim_start_matches("tcp://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Plays a session in lockstep, a little at a time.
pub struct Player {
    pub rig: Rig,
    pub script: std::vec::IntoIter<Kind>,
    pub layout: String,
}

impl Player {
    pub fn new(rig: Rig, recording: &Recording) -> Self {
        Self { rig, script: replay::script(recording).collect::<Vec<_>>().into_iter(), layout: String::new() }
    }

    /// Sends the labels and trials up to the next frame, and hands that over unsent.
    pub fn frame(&mut self) -> Frame {
        loop {
            match self.script.next().expect("the session is over") {
                Kind::Frame(frame) => return Frame { layout: self.layout.clone(), ..frame },
                other => self.rig.send(other).unwrap(),
            }
        }
    }

    /// Leaves frames unsent, and their labels too.
    pub fn skip(&mut self, frames: usize) {
        self.script.by_ref().filter(|input| matches!(input, Kind::Frame(_))).nth(frames - 1);
    }

    pub fn step_with(&mut self, alter: impl FnOnce(&mut Frame)) -> Prediction {
        let mut frame = self.frame();
        alter(&mut frame);
        self.rig.step(frame).unwrap()
    }

    pub fn step(&mut self) -> Prediction {
        self.step_with(|_| {})
    }

    pub fn play(&mut self, frames: usize) -> Vec<Prediction> {
        (0..frames).map(|_| self.step()).collect()
    }

    /// Ends with one frame more, whose answer shows that the trials have arrived.
    pub fn play_trials(&mut self, trials: usize) {
        let script = self.script.as_slice();
        let ends = script
            .iter()
            .enumerate()
            .filter(|(_, input)| matches!(input, Kind::Trial(trial) if !trial.failed));
        let left = script.len() - ends.map(|(position, _)| position).nth(trials - 1).unwrap();
        while self.script.len() >= left {
            self.step();
        }
    }
}

pub fn speed(prediction: &Prediction) -> f32 {
    prediction.values.iter().map(|value| value * value).sum::<f32>().sqrt()
}

/// Against the session's labels, for predictions whose `seq` is still the script's.
pub fn r2(predictions: &[Prediction]) -> f32 {
    let pairs = || {
        predictions.iter().flat_map(|it| it.values.iter().zip(SESSION.label_at(it.seq as usize - 1).unwrap()))
    };
    1.0 - pairs().map(|(got, truth)| (got - truth).powi(2)).sum::<f32>()
        / pairs().map(|(_, truth)| truth * truth).sum::<f32>()
}
