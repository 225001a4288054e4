//! The secrets that admit peers from off loopback. None of these types can be printed.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use rand::{RngExt, distr::Alphanumeric};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{config::read_text, files, zmq};

pub const DAEMON_KEYS: &str = "daemon.toml";
pub const CLIENT_KEYS: &str = "client.toml";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DaemonKeys {
    pub token: String,
    secret_key: String,
    /// The public keys of the peers that may connect.
    clients: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientKeys {
    pub token: String,
    public_key: String,
    secret_key: String,
    server_public_key: String,
}

impl DaemonKeys {
    pub fn read(path: &Path) -> Result<Self> {
        let keys: Self = read_secret(path)?;
        ensure!(keys.token.len() >= 16, "{}: the token must have at least 16 characters", path.display());
        keys.curve().with_context(|| path.display().to_string())?;
        Ok(keys)
    }

    pub fn curve(&self) -> Result<zmq::Curve> {
        zmq::Curve::server(&self.secret_key, &self.clients)
    }
}

impl ClientKeys {
    pub fn read(path: &Path) -> Result<Self> {
        read_secret(path)
    }

    pub fn curve(&self) -> Result<zmq::Curve> {
        zmq::Curve::client(&self.secret_key, &self.server_public_key)
    }
}

fn read_secret<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path)?;
    let shared = fs::metadata(path)?.permissions().mode() & 0o077 != 0;
    ensure!(!shared, "others can read {}; run chmod 600 on it", path.display());
    // The parser's message would quote the secret.
    toml::from_str(&text).map_err(|_| {
        anyhow!(
            "{}: not the right key file; the daemon reads {DAEMON_KEYS}, peers {CLIENT_KEYS}",
            path.display()
        )
    })
}

/// Writes a matching pair of key files, and never replaces one.
pub fn generate_keys(directory: &Path) -> Result<()> {
    let token: String = rand::rng().sample_iter(Alphanumeric).take(40).map(char::from).collect();
    let [(server_public_key, server_secret_key), (public_key, secret_key)] =
        [(); 2].map(|()| zmq::key_pair());
    let daemon =
        DaemonKeys { token: token.clone(), secret_key: server_secret_key, clients: vec![public_key.clone()] };
    let client = ClientKeys { token, public_key, secret_key, server_public_key };
    let texts = [(DAEMON_KEYS, toml::to_string(&daemon)?), (CLIENT_KEYS, toml::to_string(&client)?)];
    for (name, _) in &texts {
        ensure!(!directory.join(name).exists(), "{} exists already", directory.join(name).display());
    }
    let write = || {
        files::create_directory(directory)?;
        texts
            .iter()
            .try_for_each(|(name, text)| files::create(&directory.join(name))?.write_all(text.as_bytes()))
    };
    write().with_context(|| format!("cannot write to {}", directory.display()))
}
