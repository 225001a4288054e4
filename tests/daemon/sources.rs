//! Frames that the daemon fetches: from a publisher, and from Open Ephys.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use serde_json::{Value, json};
use spikeline::{
    daemon::LiveFeed,
    wire::{Behavior, Frame, Input, input::Kind},
};
use zeromq::{PubSocket, PushSocket, RepSocket, Socket, SocketRecv, SocketSend, ZmqMessage};

use crate::harness::*;

#[tokio::test]
async fn frames_can_come_from_a_publisher_and_labels_from_elsewhere() {
    let mut publisher = PubSocket::new();
    let endpoint = publisher.bind("tcp://127.0.0.1:0").await.unwrap();
    let server = Server::start(&format!("subscribe = '{endpoint}'"));

    for seq in 1.. {
        let frame = Frame { seq, counts: vec![1; 5], ..Frame::default() };
        publisher.send(Input { kind: Some(Kind::Frame(frame)) }.encode_to_vec().into()).await.unwrap();
        tokio::time::sleep(Duration::from_millis(20)).await;
        if server.status().counters.frames > 0 {
            break;
        }
        assert!(seq < 3000, "no frame arrived");
    }
    let label = Behavior { seq: server.status().stream.unwrap().seq, values: vec![1.0, 2.0], stream_id: 0 };
    let mut task = PushSocket::new();
    task.connect(&server.endpoints.inputs).await.unwrap();
    task.send(Input { kind: Some(Kind::Behavior(label)) }.encode_to_vec().into()).await.unwrap();
    // The sender's tasks need this thread, so the waiting is done on another.
    let labelled = move || eventually(|| (server.status().counters.labels == 1).then_some(()));
    tokio::task::spawn_blocking(labelled).await.unwrap();
}

/// Stands in for the ZMQ Interface plugin at 30 kHz, where a 20 ms bin is 600 samples.
struct Plugin {
    events: PubSocket,
    message_num: u64,
}

impl Plugin {
    async fn send(&mut self, envelope: &'static str, mut header: Value) {
        self.message_num += 1;
        (header["message_num"], header["timestamp"]) = (self.message_num.into(), 0.into());
        let parts = vec![
            Bytes::from(envelope),
            serde_json::to_vec_pretty(&header).unwrap().into(),
            vec![0; 160].into(),
        ];
        self.events.send(ZmqMessage::try_from(parts).unwrap()).await.unwrap();
        tokio::task::yield_now().await;
    }

    async fn spike(&mut self, electrode: &str, sorted_id: u32, sample_num: u64) {
        let spike = json!({"stream": "example_data", "source_node": 104, "electrode": electrode, "sample_num": sample_num,
            "num_channels": 1, "num_samples": 40, "sorted_id": sorted_id, "threshold": [-50.0]});
        self.send("EVENT\0", json!({"type": "spike", "spike": spike})).await;
    }

    async fn block(&mut self, sample_num: u64, num_samples: u64) {
        for channel_num in 0..2 {
            let content = json!({"stream": "example_data", "channel_num": channel_num, "num_samples": num_samples,
                "sample_num": sample_num, "sample_rate": 30000.0});
            self.send("DATA\0", json!({"type": "data", "content": content, "data_size": 160})).await;
        }
    }
}

/// The `seq` and counts of the frames after a cursor, once the one with the last `seq` has come.
async fn frames_up_to(server: &Server, cursor: &mut u64, last: u64) -> Vec<(u64, Vec<u32>)> {
    for _ in 0..6000 {
        let feed: LiveFeed = server.control.get(&format!("/v1/live?after={cursor}")).unwrap();
        if feed.bins.last().is_some_and(|bin| bin.seq == last) {
            *cursor = feed.cursor;
            return feed.bins.into_iter().map(|bin| (bin.seq, bin.counts)).collect();
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("frame {last} never came");
}

#[tokio::test]
async fn open_ephys_spikes_are_binned_on_the_sample_clock() {
    let host = format!("tcp://127.{}.{}.3", rand::random_range(1..255), rand::random_range(1..255));
    let (mut plugin, mut heartbeats) =
        (Plugin { events: PubSocket::new(), message_num: 0 }, RepSocket::new());
    plugin.events.bind(&format!("{host}:25556")).await.unwrap();
    heartbeats.bind(&format!("{host}:25557")).await.unwrap();
    let source = format!("endpoint = '{host}:25556', sample_rate = 30000, electrodes = 2, sorted_units = 2");
    let server = Server::start(&format!("open_ephys = {{ {source} }}"));
    let heartbeat = tokio::time::timeout(PATIENCE, heartbeats.recv()).await.unwrap().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(heartbeat.get(0).unwrap()).unwrap()["type"], "heartbeat");

    let mut seq = 100_000;
    while server.status().counters.frames == 0 {
        seq += 1;
        plugin.block(600 * seq, 600).await;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let mut cursor = 0;
    frames_up_to(&server, &mut cursor, seq).await;

    // A new acquisition, in blocks that straddle the bins, with the spikes of a block in no order.
    plugin.message_num = 0;
    plugin.block(0, 640).await;
    for (electrode, sorted_id, sample) in
        [("Electrode 2", 2, 1200), ("Electrode 1", 1, 1199), ("Electrode 1", 0, 1210)]
    {
        plugin.spike(electrode, sorted_id, sample).await;
    }
    plugin.block(640, 640).await;
    for (electrode, sample) in
        [("Electrode 2", 1799), ("Electrode 9", 1300), ("Electrode 2", 1800), ("Electrode 1", 1300)]
    {
        plugin.spike(electrode, 2, sample).await;
    }
    plugin.block(1280, 640).await;
    plugin.block(1920, 1100).await;
    let expected = [(2, vec![0, 1, 0, 2]), (3, vec![0, 0, 0, 1]), (4, vec![0; 4])];
    assert_eq!(frames_up_to(&server, &mut cursor, 4).await, expected);

    // Lost messages leave a gap. With no continuous channel selected, later spikes close the bins.
    plugin.message_num += 10;
    for sample in [6000, 7900, 8400, 10_500] {
        plugin.spike("Electrode 1", 1, sample).await;
    }
    assert_eq!(
        frames_up_to(&server, &mut cursor, 14).await,
        [(13, vec![1, 0, 0, 0]), (14, vec![1, 0, 0, 0])]
    );
    eventually(|| server.log().find("electrode \"Electrode 9\" is not in the configuration"));
}
