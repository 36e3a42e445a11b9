// A message is a CRC-32 of the rest, the length of its JSON, the JSON, and a payload of bytes. It travels in
// one or more frames, each led by a byte that says whether more follow.
import { crc32 } from 'node:zlib';
import { RootswapError } from '../model/errors.js';
import { defaultLimits } from '../model/limits.js';

/** An encoded message, which can be sent on any number of channels. */
export type Frames = readonly Uint8Array[];

export const lastFrame = 0;
export const moreFrames = 1;
/** With flow control, each lane's pieces have leading bytes of their own, so that two messages can interleave. */
export const pieceFrames = { code: { last: 2, more: 3 }, data: { last: 4, more: 5 } } as const;
export const ackFrame = 6;
const headBytes = 9;

export function encode(message: object, payload: readonly Uint8Array[] = [], frameBytes = Infinity): Frames {
  const json = JSON.stringify(message);
  const jsonBytes = Buffer.byteLength(json);
  const whole = Buffer.allocUnsafe(payload.reduce((sum, part) => sum + part.length, headBytes + jsonBytes));
  whole[0] = lastFrame;
  whole.writeUInt32BE(jsonBytes, 5);
  let offset = headBytes + whole.write(json, headBytes);
  for (const part of payload) {
    whole.set(part, offset);
    offset += part.length;
  }
  whole.writeUInt32BE(crc32(whole.subarray(5)), 1);

  // Every peer takes a frame of the default size, whatever this side was set to take.
  const most = Math.min(frameBytes, defaultLimits.frameBytes);
  if (whole.length <= most) return [whole];
  const frames: Uint8Array[] = [];
  for (let from = 1; from < whole.length; from += most - 1) {
    const lead = from + most - 1 < whole.length ? moreFrames : lastFrame;
    frames.push(Buffer.concat([Buffer.of(lead), whole.subarray(from, from + most - 1)]));
  }
  return frames;
}

export function invalidMessage(why: string): RootswapError {
  return new RootswapError('invalid-message', 'connect', `An invalid message arrived: ${why}.`);
}

/** `body` is a message's frames, joined without their leading bytes. */
export function decode(body: Buffer, jsonDepth: number): { json: unknown; payload: Buffer } {
  if (body.length < 8 || crc32(body.subarray(4)) !== body.readUInt32BE(0)) {
    throw invalidMessage('its checksum is wrong');
  }
  const end = 8 + body.readUInt32BE(4);
  if (end > body.length) throw invalidMessage('it is cut short');
  return { json: parseJson(body.subarray(8, end), jsonDepth), payload: body.subarray(end) };
}

/** Room for the levels that a message puts around a call's arguments or result. */
export const envelopeDepth = 4;

export function parseJson(text: Buffer, jsonDepth: number): unknown {
  if (nestsDeeper(text, jsonDepth)) {
    throw new RootswapError('limit-exceeded', 'connect', `A message nests deeper than ${jsonDepth} levels.`);
  }
  try {
    return JSON.parse(text.toString());
  } catch {
    // The parser's own message quotes the text, which may hold a call's arguments.
    throw invalidMessage('it is not JSON');
  }
}

function nestsDeeper(json: Buffer, limit: number): boolean {
  if (json.length <= limit * 2 || (json.length > 1024 && !opensMore(json, limit))) return false;
  let depth = 0;
  let quoted = false;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (quoted) {
      if (byte === 0x5c) at++;
      else if (byte === 0x22) quoted = false;
    } else if (byte === 0x22) quoted = true;
    else if (byte === 0x5d || byte === 0x7d) depth--;
    else if ((byte === 0x5b || byte === 0x7b) && ++depth > limit) return true;
  }
  return false;
}

/** Few long messages have that many brackets in all, and Node counts them far faster than a loop can read. */
function opensMore(json: Buffer, limit: number): boolean {
  for (const bracket of [0x5b, 0x7b]) {
    for (let at = json.indexOf(bracket); at >= 0; at = json.indexOf(bracket, at + 1))
      if (--limit < 0) return true;
  }
  return false;
}

/** Cuts a payload into the parts that a message lists by size. */
export function splitPayload(payload: Buffer, sizes: readonly number[]): Buffer[] {
  let offset = 0;
  const parts = sizes.map((size) => payload.subarray(offset, (offset += size)));
  if (offset !== payload.length) throw invalidMessage('its payload is not the size it states');
  return parts;
}
