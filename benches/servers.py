"""The daemon's peers, each a process: an empty echo, a Python daemon, and a busy operator."""

import argparse
import time
import urllib.request
from pathlib import Path

import numpy as np
import zmq
from runtimes import onnx_runtime

from spikeline import wire_pb2 as wire


def serve(inputs: str, predictions: str, onnx: Path | None) -> None:
    step = onnx_runtime(onnx) if onnx else None
    context = zmq.Context()
    pull, pub = context.socket(zmq.PULL), context.socket(zmq.PUB)
    pull.bind(inputs)
    pub.bind(predictions)
    idle, ok = (
        wire.Prediction(status=status).SerializeToString() for status in (wire.STATUS_IDLE, wire.STATUS_OK)
    )
    while not pull.poll(100):
        pub.send(idle)
    while step is None:
        pull.recv()
        pub.send(ok)
    while True:
        frame = wire.Input.FromString(pull.recv()).frame
        outputs = step(np.array([frame.counts], np.float32))
        pub.send(
            wire.Prediction(seq=frame.seq, status=wire.STATUS_OK, values=outputs[0, :2]).SerializeToString()
        )


def operate(url: str) -> None:
    """Scrapes ten times a second, and calibrates once a second."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    calibrate = urllib.request.Request(f"{url}/v1/calibrations", b"{}", {"Content-Type": "application/json"})
    scrape = urllib.request.Request(f"{url}/metrics")
    while True:
        for request in [calibrate, *[scrape] * 10]:
            opener.open(request).read()
            time.sleep(0.09)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in ("--inputs", "--predictions", "--operate"):
        parser.add_argument(flag)
    parser.add_argument("--onnx", type=Path)
    args, _ = parser.parse_known_args()
    if args.operate:
        operate(args.operate)
    serve(args.inputs, args.predictions, args.onnx)
