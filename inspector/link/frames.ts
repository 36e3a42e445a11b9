// The frames of `src/protocol/frames.ts`, for a browser. The page sends only small messages, with no payload.
const headBytes = 9;

const table = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

function crc32(bytes: Uint8Array): number {
  let crc = -1;
  for (let at = 0; at < bytes.length; at++) crc = (crc >>> 8) ^ table[(crc ^ bytes[at]!) & 255]!;
  return ~crc >>> 0;
}

export function encode(message: object): Uint8Array<ArrayBuffer> {
  const json = new TextEncoder().encode(JSON.stringify(message));
  const frame = new Uint8Array(headBytes + json.length);
  const view = new DataView(frame.buffer);
  frame.set(json, headBytes);
  view.setUint32(5, json.length);
  view.setUint32(1, crc32(frame.subarray(5)));
  return frame;
}

/** Returns a function that takes each frame, and gives a message for its last one. */
export function decoder(): (frame: Uint8Array) => unknown {
  const parts: Uint8Array[] = [];
  return (frame) => {
    parts.push(frame.subarray(1));
    if (frame[0] !== 0) return undefined;
    const body = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
    parts.splice(0).reduce((at, part) => (body.set(part, at), at + part.length), 0);
    const view = new DataView(body.buffer);
    if (view.getUint32(0) !== crc32(body.subarray(4))) throw new Error('A message has a wrong checksum.');
    return JSON.parse(new TextDecoder().decode(body.subarray(8, 8 + view.getUint32(4))));
  };
}
