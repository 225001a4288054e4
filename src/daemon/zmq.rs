//! All use of the ZeroMQ library. A socket does its I/O on the runtime that opened it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
pub use omq_tokio::Message;
use omq_tokio::{
    CurveKeypair, CurvePublicKey, CurveSecretKey, CurveServerOptions, DisconnectReason, Endpoint, KeepAlive,
    MechanismSetup, MonitorEvent, MonitorRecvError, Options, SocketType, endpoint::Host,
};

/// A peer that declares a larger message is disconnected.
pub const MAX_MESSAGE_BYTES: usize = 128 << 10;
/// On each socket.
pub const MAX_PEERS: usize = 256;

/// Whether only this machine can reach an endpoint.
pub fn is_local(endpoint: &str) -> Result<bool> {
    match endpoint.parse() {
        Ok(Endpoint::Tcp { host: Host::Ip(address), .. }) => Ok(address.is_loopback()),
        Ok(Endpoint::Tcp { host, .. }) => Ok(matches!(host, Host::Name(name) if name == "localhost")),
        Ok(Endpoint::Ipc(_)) => Ok(true),
        _ => bail!("{endpoint:?} is not an endpoint such as tcp://127.0.0.1:5570 or ipc:///run/inputs"),
    }
}

/// A public and a secret key, in Z85.
pub fn key_pair() -> (String, String) {
    let pair = CurveKeypair::generate();
    (pair.public.to_z85(), pair.secret.to_z85())
}

/// One side of an encrypted connection; by default, no encryption.
#[derive(Clone)]
pub struct Curve(MechanismSetup);

impl Default for Curve {
    fn default() -> Self {
        Self(MechanismSetup::Null)
    }
}

impl Curve {
    pub fn server(secret_key: &str, clients: &[String]) -> Result<Self> {
        let clients: Vec<_> = clients.iter().map(|key| public(key)).collect::<Result<_>>()?;
        let options = CurveServerOptions::new()
            .authenticator(move |peer| clients.iter().any(|key| *key.as_bytes() == peer.public_key));
        Ok(Self(MechanismSetup::CurveServer { our_keypair: pair(secret_key)?, options }))
    }

    pub fn client(secret_key: &str, server: &str) -> Result<Self> {
        Ok(Self(MechanismSetup::CurveClient {
            our_keypair: pair(secret_key)?,
            server_public: public(server)?,
        }))
    }
}

fn public(key: &str) -> Result<CurvePublicKey> {
    CurvePublicKey::from_z85(key).map_err(|_| anyhow!("a public key is not 40 characters of Z85"))
}

fn pair(secret_key: &str) -> Result<CurveKeypair> {
    let secret =
        CurveSecretKey::from_z85(secret_key).map_err(|_| anyhow!("the secret key is not valid Z85"))?;
    Ok(CurveKeypair { public: secret.derive_public(), secret })
}

#[derive(Clone, Copy)]
pub enum Role {
    Pull,
    /// Queues so many messages for each subscriber, and drops the rest.
    Publish(u32),
    Push,
    Subscribe,
    Request,
}

#[derive(Clone)]
pub struct Socket(omq_tokio::Socket);

impl Socket {
    fn new(role: Role, curve: &Curve) -> Result<Self> {
        let second = Duration::from_secs(1);
        let mut options = Options {
            mechanism: curve.0.clone(),
            max_message_size: Some(MAX_MESSAGE_BYTES),
            // TCP finds the dead peers, because some ZeroMQ libraries hang up on a ZeroMQ heartbeat.
            tcp_keepalive: KeepAlive::Enabled { idle: 5 * second, intvl: second, cnt: 5 },
            tcp_user_timeout: Some(10 * second),
            ..Options::default()
        };
        let kind = match role {
            Role::Pull => {
                options.recv_hwm = 128;
                SocketType::Pull
            }
            Role::Publish(queue) => {
                // The kernel would otherwise hold many minutes of old predictions for a stalled subscriber.
                (options.send_hwm, options.send_buffer_size) = (queue, Some(8 << 10));
                // And it hangs up, dropping what is left, on one that takes nothing for a second.
                options.tcp_user_timeout = Some(second);
                SocketType::Pub
            }
            Role::Push => SocketType::Push,
            Role::Subscribe => SocketType::Sub,
            Role::Request => SocketType::Req,
        };
        Ok(Self(omq_tokio::Socket::try_new(kind, options)?))
    }

    /// Also returns the endpoint, with the port filled in if it was 0.
    pub async fn bind(role: Role, endpoint: &str, curve: &Curve) -> Result<(Self, String)> {
        let socket = Self::new(role, curve)?;
        let bound =
            socket.0.bind(endpoint).await.map_err(|cause| anyhow!("cannot listen on {endpoint}: {cause}"))?;
        Ok((socket, bound.to_string()))
    }

    /// Returns at once, and keeps reconnecting.
    pub async fn connect(role: Role, endpoint: &str, curve: &Curve) -> Result<Self> {
        let socket = Self::new(role, curve)?;
        if let Role::Subscribe = role {
            socket.0.subscribe("").await?;
        }
        socket.0.connect(endpoint).await.with_context(|| format!("cannot connect to {endpoint}"))?;
        Ok(socket)
    }

    pub fn try_receive(&self) -> Option<Message> {
        self.0.try_recv().ok()
    }

    pub async fn receive(&self) -> Result<Message> {
        Ok(self.0.recv().await?)
    }

    /// Returns once the socket's own tasks have had their turn to write the message.
    pub async fn send(&self, bytes: &[u8]) -> Result<()> {
        self.0.send(Message::from_slice(bytes)).await?;
        // A yielding task runs again only when no other is ready.
        tokio::task::yield_now().await;
        Ok(())
    }

    /// Enforces the limit on peers, and counts and logs those that are turned away or cut off.
    pub fn police(&self, name: &'static str, refused: Arc<AtomicU64>) {
        let (socket, mut events) = (self.0.clone(), self.0.monitor());
        tokio::spawn(async move {
            let mut quiet_until = Instant::now();
            loop {
                let cause = match events.recv().await {
                    Ok(MonitorEvent::HandshakeSucceeded { .. }) | Err(MonitorRecvError::Lagged(_)) => {
                        let peers = socket.connections().await.unwrap_or_default();
                        let mut ids: Vec<_> = peers.iter().map(|peer| peer.connection_id).collect();
                        if ids.len() <= MAX_PEERS {
                            continue;
                        }
                        ids.sort_unstable();
                        for &id in &ids[MAX_PEERS..] {
                            let _ = socket.disconnect_peer(id).await;
                        }
                        format!("more than {MAX_PEERS} peers")
                    }
                    Ok(
                        MonitorEvent::HandshakeFailed { reason, .. }
                        | MonitorEvent::Disconnected { reason: DisconnectReason::Error(reason), .. },
                    ) => reason,
                    Ok(_) => continue,
                    Err(_) => break,
                };
                refused.fetch_add(1, Ordering::Relaxed);
                if Instant::now() >= quiet_until {
                    quiet_until = Instant::now() + Duration::from_secs(1);
                    tracing::warn!(socket = name, ?cause, "dropped a peer");
                }
            }
        });
    }
}

/// The protobuf in a message of one part.
pub fn decode<T: prost::Message + Default>(message: &Message) -> Option<T> {
    T::decode(message.part_slice(0).filter(|_| message.len() == 1)?).ok()
}
