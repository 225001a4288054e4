//! ZeroMQ peers that stall, come and go, or do not speak the protocol.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use prost::Message;
use rustix::process::{Resource, Signal};
use spikeline::wire::{Frame, Input, Prediction, Status, input::Kind};
use zeromq::{Socket, SocketRecv, SocketSend};

use crate::harness::*;

/// A peer that speaks ZMTP 3.1 by hand, so that it can misbehave.
struct RawPeer(TcpStream);

impl RawPeer {
    fn connect(endpoint: &str, kind: &str) -> Self {
        let mut peer = Self(connect(endpoint));
        let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL".to_vec();
        greeting.resize(64, 0);
        peer.0.write_all(&greeting).unwrap();
        peer.0.read_exact(&mut greeting).unwrap();
        peer.command(&[b"\x05READY\x0bSocket-Type\0\0\0", &[kind.len() as u8][..], kind.as_bytes()].concat());
        assert!(peer.receive().unwrap().starts_with(b"\x05READY"));
        peer
    }

    fn subscriber(server: &Server) -> Self {
        let mut peer = Self::connect(&server.endpoints.predictions, "SUB");
        peer.command(b"\x09SUBSCRIBE");
        peer
    }

    fn command(&mut self, body: &[u8]) {
        self.0.write_all(&[&[4, body.len() as u8], body].concat()).unwrap();
    }

    /// A short frame, or `None` once the daemon has hung up.
    fn receive(&mut self) -> Option<Vec<u8>> {
        let mut head = [0; 2];
        if let Err(error) = self.0.read_exact(&mut head) {
            assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "neither a frame nor a hang-up");
            return None;
        }
        let mut body = vec![0; head[1].into()];
        self.0.read_exact(&mut body).ok().map(|()| body)
    }
}

fn frame(seq: u64) -> Frame {
    Frame {
        seq,
        counts: SESSION.counts_at(seq as usize % 1000).iter().map(|&n| n.into()).collect(),
        ..Frame::default()
    }
}

fn encoded(frame: Frame) -> Vec<u8> {
    Input { kind: Some(Kind::Frame(frame)) }.encode_to_vec()
}

#[test]
fn a_stalled_subscriber_costs_neither_memory_nor_the_healthy_ones_predictions() {
    let server = Server::start("history_minutes = 0.1\nrecording.enabled = false");
    let (rig, mut stalled) = (server.rig(), RawPeer::subscriber(&server));
    stalled.receive().unwrap();
    let play =
        |seqs: std::ops::Range<u64>| seqs.for_each(|seq| assert_eq!(rig.step(frame(seq)).unwrap().seq, seq));
    play(1..10_000);
    let before = server.megabytes("VmRSS");
    play(10_000..40_000);
    assert!(server.megabytes("VmRSS") <= before + 4);

    // It is cut off, and can read only what lay in its own kernel's buffer.
    eventually(|| (server.status().dropped_peers > 0).then_some(()));
    assert!(std::iter::from_fn(|| stalled.receive()).count() < 10_000);
}

#[test]
fn peers_come_go_and_babble_while_decoding_carries_on() {
    let (server, mut player) = Server::calibrated("");
    server.limit(Resource::As, Some((server.megabytes("VmSize") + 1024) << 20));
    let before = server.megabytes("VmRSS");
    let mut half_open = Vec::new();
    for round in 0..100 {
        drop(RawPeer::subscriber(&server));
        drop(RawPeer::connect(&server.endpoints.inputs, "PUSH"));
        for endpoint in [&server.endpoints.inputs, &server.endpoints.predictions] {
            let mut stranger = connect(endpoint);
            match round % 4 {
                0 => half_open.push(stranger),
                _ => stranger
                    .write_all(
                        b"GET / HTTP/1.1\r\nHost: localhost\r\nUser-Agent: not a ZeroMQ peer at all\r\n\r\n",
                    )
                    .unwrap(),
            }
        }
        assert!(player.step().moves());
    }
    for mut greedy in [RawPeer::connect(&server.endpoints.inputs, "PUSH"), RawPeer::subscriber(&server)] {
        greedy.0.write_all(&[&[2][..], &(1u64 << 40).to_be_bytes(), &[0; 100]].concat()).unwrap();
        while greedy.receive().is_some() {}
    }
    assert!(player.step().moves());
    assert!(server.megabytes("VmRSS") <= before + 12);
    assert!(server.status().dropped_peers >= 2);
}

#[test]
fn subscribers_past_the_limit_are_turned_away() {
    let server = Server::start("");
    let mut player = server.player();
    let _admitted: Vec<_> = (1..256).map(|_| RawPeer::subscriber(&server)).collect();
    let mut extra = RawPeer::connect(&server.endpoints.predictions, "SUB");
    assert_eq!(extra.receive(), None);
    assert_eq!(player.step().status(), Status::Uncalibrated);
}

#[test]
fn heartbeats_are_answered() {
    let server = Server::start("");
    let (rig, mut peer) = (server.rig(), RawPeer::connect(&server.endpoints.inputs, "PUSH"));
    peer.command(b"\x04PING\0\0hello");
    assert_eq!(peer.receive().unwrap(), b"\x04PONGhello");
    let message = encoded(frame(5));
    peer.0.write_all(&[&[0, message.len() as u8], &message[..]].concat()).unwrap();
    assert_eq!(rig.answer().unwrap().seq, 5);
}

#[test]
fn a_backlog_is_worked_off_in_order_and_its_old_frames_are_stale() {
    let (server, player) = Server::calibrated("");
    let seqs = 10_001..=10_400;
    server.signal(Signal::STOP);
    eventually(|| std::fs::read_to_string(format!("/proc/{}/stat", server.process.id())).ok()?.find(") T "));
    seqs.clone().for_each(|seq| player.rig.send(Kind::Frame(frame(seq))).unwrap());
    server.signal(Signal::CONT);
    for seq in seqs {
        let answer = player.rig.answer().unwrap();
        // Six newer frames are over 100 ms.
        let stale = 10_400 - seq >= 6;
        assert_eq!(
            (answer.seq, answer.status() == Status::Stale, speed(&answer) == 0.0),
            (seq, stale, stale)
        );
    }
    assert!(server.status().missed_deadlines >= 394);
}

#[tokio::test]
async fn a_rig_on_the_zeromq_crate_works_and_can_restart() {
    let server = Server::start("");
    let mut predictions = zeromq::SubSocket::new();
    predictions.connect(&server.endpoints.predictions).await.unwrap();
    predictions.subscribe("").await.unwrap();
    let mut receive = async || {
        let message = tokio::time::timeout(PATIENCE, predictions.recv()).await.unwrap().unwrap();
        Prediction::decode(&message.get(0).unwrap()[..]).unwrap()
    };
    assert_eq!(receive().await.status(), Status::Idle);
    for _run in 0..2 {
        let mut inputs = zeromq::PushSocket::new();
        inputs.connect(&server.endpoints.inputs).await.unwrap();
        for seq in 1..50 {
            inputs.send(encoded(frame(seq)).into()).await.unwrap();
            let mut answer = receive().await;
            while answer.status() == Status::Idle {
                answer = receive().await;
            }
            assert_eq!((answer.seq, answer.status()), (seq, Status::Uncalibrated));
        }
    }
}
