// Just enough of ZMTP 3.0 and protobuf to PUSH short messages to the daemon.

import { once } from "node:events";
import { connect } from "node:net";

const varint = (value) => (value < 128 ? [value] : [128 | (value & 127), ...varint(value >> 7)]);
const field = (number, bytes) => [8 * number + 2, ...varint(bytes.length), ...bytes];

export async function rig(endpoint) {
  const socket = connect(Number(new URL(endpoint).port), "127.0.0.1").unref();
  const greeting = Buffer.alloc(64);
  greeting.write("\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL", "latin1");
  socket.write(greeting);
  await once(socket, "data");
  const send = (bytes, flags = 0) => socket.write(Buffer.from([flags, bytes.length, ...bytes]));
  send(Buffer.from("\x05READY\x0bSocket-Type\0\0\0\x04PUSH"), 4);
  return {
    frame: (seq, counts, layout) => send(field(1, [8, ...varint(seq), ...field(3, counts), ...field(5, Buffer.from(layout))])),
    label: (seq, values) => send(field(2, [8, ...varint(seq), ...field(2, new Uint8Array(new Float32Array(values).buffer))])),
    close: () => socket.destroy(),
  };
}
