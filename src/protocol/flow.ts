// Flow control for one channel. Large messages travel in pieces, and only as many bytes are on their way as the
// reader acknowledges in a moment. The rest wait here, not in a socket, so a small message can overtake them.
import type { Clock } from '../model/clock.js';
import { ackFrame, type Frames, invalidMessage, pieceFrames } from './frames.js';
import type { Lane, Route } from './routes.js';

const KiB = 1024;
const pieceBytes = 64 * KiB;
/** Less than the smallest window, so that a sender who waits is always owed an acknowledgement. */
const ackEveryBytes = 32 * KiB;
const windowBytes = { least: 64 * KiB, first: 256 * KiB, most: 16 * KiB * KiB };
/** The window grows until it delays a message by this much more than an idle link does. */
const queueingMs = 200;
/** Messages up to this size are sent however full the window is. */
const urgentBytes: Record<Lane, number> = { code: 32 * KiB, data: 2 * KiB };
/** What a waiting message costs besides its bytes, so that tiny ones are bounded too. */
const overheadBytes = 256;
const ackBytes = 8;

interface Waiting {
  route: Route;
  bytes: number;
  started: boolean;
  frames: Iterator<Uint8Array>;
}

export const sizeOf = (frames: Frames): number => frames.reduce((sum, frame) => sum + frame.length, 0);

function* cut(messages: Iterable<Frames>, lane: Lane, size: number): Generator<Uint8Array> {
  const { more, last } = pieceFrames[lane];
  for (const frames of messages) {
    if (frames.length === 1 && frames[0]!.length <= size) {
      yield frames[0]!;
      continue;
    }
    for (const frame of frames) {
      for (let from = 1; from < frame.length; from += size - 1) {
        const ends = frame === frames.at(-1) && from + size - 1 >= frame.length;
        yield Buffer.concat([Buffer.of(ends ? last : more), frame.subarray(from, from + size - 1)]);
      }
    }
  }
}

export class Flow {
  /** The size of the messages that are not yet sent in full. */
  waitingBytes = 0;
  readonly #write: (frame: Uint8Array) => void;
  readonly #clock: Pick<Clock, 'now'>;
  readonly #pieceBytes: number;
  readonly #lanes: Record<Lane, Waiting[]> = { code: [], data: [] };
  /** How many waiting messages have each topic. */
  readonly #topics = new Map<string, number>();
  /** Messages that follow all others. */
  #farewells: Frames[] = [];
  #lastLane: Lane = 'data';
  #sent = 0;
  #acknowledged = 0;
  #window = windowBytes.first;
  /** When the windowed frames that are on their way were sent, and `#sent` after each. */
  readonly #marks: { at: number; sent: number }[] = [];
  #fastestMs = Infinity;
  #progressAt = 0;
  #received = 0;
  #reported = 0;
  #pausing = false;
  #pausedByPeer = false;

  constructor(write: (frame: Uint8Array) => void, clock: Pick<Clock, 'now'>, frameBytes: number) {
    this.#write = write;
    this.#clock = clock;
    this.#pieceBytes = Math.min(pieceBytes, frameBytes);
  }

  /** How long the reader has owed an acknowledgement. */
  get stalledMs(): number {
    return this.#owed ? this.#clock.now() - this.#progressAt : 0;
  }

  /** Whether calls, orders or their results wait, or a reader is still taking in large ones. */
  get busy(): boolean {
    return this.#lanes.data.length > 0 || this.#owed;
  }

  get #owed(): boolean {
    return this.#sent - this.#acknowledged >= windowBytes.least;
  }

  send(frames: Frames, route: Route): void {
    const bytes = sizeOf(frames);
    const urgent = bytes <= urgentBytes[route.lane] && !route.topics.some((one) => this.#topics.has(one));
    if (route.place === 'last' && this.waitingBytes > 0) this.#farewells.push(frames);
    else if (urgent || route.place) for (const frame of frames) this.#put(frame);
    else this.stream([frames], route, bytes);
  }

  /** Takes each message only when the link has room for it. `bytes` is the memory that they hold until then. */
  stream(messages: Iterable<Frames>, route: Route, bytes: number): void {
    const frames = cut(messages, route.lane, this.#pieceBytes);
    const waiting = { route, bytes: bytes + overheadBytes, started: false, frames };
    this.#lanes[route.lane].push(waiting);
    this.#count(waiting, 1);
    this.#pump();
  }

  /** Drops the messages of a topic of which nothing is sent yet. Returns whether there were any. */
  withdraw(topic: string): boolean {
    if (!this.#topics.has(topic)) return false;
    const before = this.waitingBytes;
    for (const lane of ['code', 'data'] as const) {
      this.#lanes[lane] = this.#lanes[lane].filter((waiting) => {
        const stays = waiting.started || !waiting.route.topics.includes(topic);
        if (!stays) this.#count(waiting, -1);
        return stays;
      });
    }
    return this.waitingBytes < before;
  }

  /** Asks the other side to keep its data lane waiting, or to go on. */
  pausePeer(pausing: boolean): void {
    if (pausing === this.#pausing) return;
    this.#pausing = pausing;
    this.#acknowledge();
  }

  /** Must see every frame that arrives. Returns whether it was an acknowledgement, and so is dealt with. */
  receive(frame: Uint8Array): boolean {
    if (frame[0] !== ackFrame) {
      if ((this.#received += frame.length) - this.#reported >= ackEveryBytes) this.#acknowledge();
      return false;
    }
    if (frame.length !== ackBytes) throw invalidMessage('its acknowledgement has no known form');
    const total = Math.min(Buffer.from(frame).readUIntBE(2, 6), this.#sent);
    if (total < this.#acknowledged) return true;
    this.#pausedByPeer = frame[1] === 1;
    if (total > this.#acknowledged) this.#advance(total);
    this.#pump();
    return true;
  }

  /** Before a close. A farewell goes to the socket with all that it follows; otherwise what waits is dropped. */
  end(): void {
    this.#pausedByPeer = false;
    this.#window = Infinity;
    if (this.#farewells.length > 0) this.#pump();
    this.#lanes.code = [];
    this.#lanes.data = [];
    this.waitingBytes = 0;
  }

  #advance(total: number): void {
    const bytes = total - this.#acknowledged;
    this.#acknowledged = total;
    this.#progressAt = this.#clock.now();
    let sentAt: number | undefined;
    while (this.#marks[0] && this.#marks[0].sent <= total) sentAt = this.#marks.shift()!.at;
    if (sentAt === undefined) return;
    const tookMs = this.#progressAt - sentAt;
    this.#fastestMs = Math.min(this.#fastestMs, tookMs);
    if (tookMs > this.#fastestMs + queueingMs) {
      this.#window = Math.max(windowBytes.least, this.#window - bytes / 2);
    } else if (this.waitingBytes > 0) this.#window = Math.min(windowBytes.most, this.#window + bytes);
  }

  #acknowledge(): void {
    const frame = Buffer.alloc(ackBytes);
    frame[0] = ackFrame;
    frame[1] = Number(this.#pausing);
    frame.writeUIntBE((this.#reported = this.#received), 2, 6);
    this.#write(frame);
  }

  /** The lanes take turns, so that neither code nor data starves the other. */
  #pump(): void {
    const { code, data } = this.#lanes;
    while (this.#sent - this.#acknowledged < this.#window) {
      const hasData = data.length > 0 && !this.#pausedByPeer;
      if (!hasData && code.length === 0) break;
      this.#lastLane = hasData && (code.length === 0 || this.#lastLane === 'code') ? 'data' : 'code';
      const lane = this.#lanes[this.#lastLane];
      const waiting = lane[0]!;
      waiting.started = true;
      const next = waiting.frames.next();
      if (next.done) this.#count(lane.shift()!, -1);
      else {
        this.#put(next.value);
        this.#marks.push({ at: this.#clock.now(), sent: this.#sent });
      }
    }
    if (this.waitingBytes === 0) for (const frame of this.#farewells.splice(0).flat()) this.#put(frame);
  }

  #put(frame: Uint8Array): void {
    const owed = this.#owed;
    this.#sent += frame.length;
    if (!owed && this.#owed) this.#progressAt = this.#clock.now();
    this.#write(frame);
  }

  #count({ route, bytes }: Waiting, change: 1 | -1): void {
    this.waitingBytes += bytes * change;
    for (const topic of route.topics) {
      const count = (this.#topics.get(topic) ?? 0) + change;
      if (count > 0) this.#topics.set(topic, count);
      else this.#topics.delete(topic);
    }
  }
}
