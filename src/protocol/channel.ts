import type { ZodMiniType } from '../model/zod.js';
import type { Clock } from '../model/clock.js';
import { clip, type Failure, RootswapError, toFailure } from '../model/errors.js';
import { Flow, sizeOf } from './flow.js';
import {
  decode,
  encode,
  envelopeDepth,
  type Frames,
  invalidMessage,
  moreFrames,
  pieceFrames,
} from './frames.js';
import { type Route, routeOf, slotRoute } from './routes.js';
import type { Socket } from './socket.js';

export interface ChannelLimits {
  frameBytes: number;
  messageBytes: number;
  jsonDepth: number;
  bufferedBytes: number;
}

/** What a peer may send before it has proved anything. */
export const handshakeLimits: Readonly<ChannelLimits> = {
  frameBytes: 1024,
  messageBytes: 16 * 1024,
  jsonDepth: 8,
  bufferedBytes: 64 * 1024,
};

export interface ChannelListener<Message> {
  schema: ZodMiniType<Message>;
  /** A throw closes the channel, with that failure. */
  message(message: Message, payload: Buffer): void;
  close(failure: Failure): void;
}

/** Bounds the cost of a message sent as a spray of tiny frames. */
const partOverheadBytes = 256;
/** A backlog of this many times `bufferedBytes` gives its reader only `briefStallMs`, not a lease. */
const hugeBacklog = 8;
const briefStallMs = 500;
/** A reader that keeps reading, but too slowly, is cut off this far beyond `bufferedBytes`. */
const mostExcessBytes = 1024 ** 3;

/** Checked messages over one socket. Nothing invalid gets past it: such a message closes the channel. */
export class Channel {
  limits: Readonly<ChannelLimits> = handshakeLimits;
  /** Why it closed. */
  failure: Failure | undefined;
  readonly #socket: Socket;
  #listener: ChannelListener<unknown> | undefined;
  #closeWatchers: ((failure: Failure) => void)[] = [];
  /** The messages that have arrived in part, by the leading byte of their last frame. */
  readonly #unfinished = new Map<number, { parts: Uint8Array[]; bytes: number }>();
  #flow: Flow | undefined;
  #watch: { clock: Clock; leaseMs: number; timer?: unknown } | undefined;
  readonly #awaitingRoom: (() => void)[] = [];
  #occupiedBytes = 0;
  #seemedStalled = false;
  /** The largest message that may still be on its way. It does not make its reader a slow one. */
  #largestBytes = 0;
  /** Frames that arrived between two stages. */
  #held: Uint8Array[] | undefined;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  get closed(): boolean {
    return this.failure !== undefined;
  }

  /** Sent, and not yet taken by the reader. */
  get waitingBytes(): number {
    return this.#socket.bufferedBytes + (this.#flow?.waitingBytes ?? 0);
  }

  /** Whether what was sent may be long in arriving, so that repeating it would only add to the load. */
  get busy(): boolean {
    return this.#flow?.busy ?? this.#socket.bufferedBytes > 0;
  }

  /** Starts flow control. Both sides must call this at the welcome, or neither. */
  controlFlow(clock: Clock, leaseMs: number): void {
    this.#flow = new Flow((frame) => this.#socket.send(frame), clock, this.limits.frameBytes);
    this.#watch = { clock, leaseMs };
  }

  /** Starts work that will send more, in order, once the backlog allows it. Never after a close. */
  whenRoom(start: () => void): void {
    this.#awaitingRoom.push(start);
    this.#useRoom();
  }

  /** Counts memory that the peer's requests hold, until the returned function is called. Too much pauses its data. */
  occupy(bytes: number): () => void {
    const change = (by: number): void => {
      this.#occupiedBytes += by;
      if (!this.closed) this.#flow?.pausePeer(this.#occupiedBytes > this.limits.bufferedBytes);
    };
    change(bytes);
    return () => change(-bytes);
  }

  /** Drops the messages of a topic of which nothing is sent yet. Returns whether there were any. */
  withdraw(topic: string): boolean {
    return this.#flow?.withdraw(topic) ?? false;
  }

  /** Replaces the listener. Each stage of a connection brings its own. */
  listen<Message>(listener: ChannelListener<Message>): void {
    const first = this.#listener === undefined;
    this.#listener = listener;
    const { failure } = this;
    if (failure) queueMicrotask(() => this.#tell(failure));
    else if (this.#held) queueMicrotask(() => this.#resume());
    else if (first) {
      this.#socket.listen({
        frame: (bytes) => this.#receive(bytes),
        close: (reason) => this.close({ code: 'unreachable', phase: 'connect', message: clip(reason) }),
      });
    }
  }

  /** Ends a stage. What arrives from now on waits for the next `listen`, which must follow without delay. */
  pause(): void {
    this.#held ??= [];
  }

  /** For whoever must know of the end without being the listener. */
  onClose(watcher: (failure: Failure) => void): void {
    const { failure } = this;
    if (failure) queueMicrotask(() => watcher(failure));
    else this.#closeWatchers.push(watcher);
  }

  send(message: object, payload?: readonly Uint8Array[], route = routeOf(message)): void {
    if (!this.closed) this.sendFrames(encode(message, payload, this.limits.frameBytes), route);
  }

  /** Throws, sending nothing, for a message so large that the other side would close the channel. */
  sendChecked(message: object, payload: readonly Uint8Array[], subject: string, route: Route): void {
    const { frameBytes, messageBytes } = this.limits;
    const frames = encode(message, payload, frameBytes);
    if (sizeOf(frames) > messageBytes) {
      throw new RootswapError(
        'limit-exceeded',
        'connect',
        `${subject} is larger than ${messageBytes} bytes.`,
      );
    }
    this.sendFrames(frames, route);
  }

  /** Takes each message only when the link has room for it. `bytes` is the memory that they hold until then. */
  stream(messages: Iterable<Frames>, route: Route, bytes: number): void {
    if (this.closed) return;
    if (!this.#flow) throw invalidMessage('it asks for a stream without flow control');
    this.#flow.stream(messages, route, bytes);
    this.#checkReader();
  }

  sendFrames(frames: Frames, route = slotRoute): void {
    if (this.closed) return;
    if (this.#flow) {
      this.#flow.send(frames, route);
      return this.#checkReader();
    }
    const waiting = this.#socket.bufferedBytes;
    if (waiting === 0) this.#largestBytes = 0;
    if (waiting - this.#largestBytes > this.limits.bufferedBytes) return this.#cutOff();
    let bytes = 0;
    for (const frame of frames) {
      bytes += frame.length;
      this.#socket.send(frame);
    }
    this.#largestBytes = Math.max(this.#largestBytes, bytes);
  }

  /** No message is delivered after this. The listener is told in a microtask, so never in mid-transition. */
  close(failure: Failure = { code: 'closed', phase: 'close', message: 'the connection was closed' }): void {
    if (this.closed) return;
    this.failure = failure;
    this.#unfinished.clear();
    this.#awaitingRoom.length = 0;
    if (this.#watch?.timer !== undefined) this.#watch.clock.clearTimeout(this.#watch.timer);
    this.#flow?.end();
    this.#socket.close();
    queueMicrotask(() => this.#tell(failure));
  }

  #cutOff(): void {
    const message = `More than ${this.limits.bufferedBytes} bytes are waiting for a slow reader.`;
    this.close({ code: 'limit-exceeded', phase: 'connect', message });
  }

  /** A backlog alone is a burst. With a reader that has stopped, it ends the connection. */
  #checkReader(): void {
    const { bufferedBytes } = this.limits;
    const { waitingBytes } = this;
    const watch = this.#watch!;
    if (waitingBytes <= bufferedBytes) return;
    // The socket's own buffer fills only if the reader acknowledges what it has not read, or gets a flood of small messages.
    const unread = this.#socket.bufferedBytes > bufferedBytes + 16 * 1024 ** 2;
    const patienceMs = waitingBytes > bufferedBytes * hugeBacklog ? briefStallMs : watch.leaseMs;
    if (unread || waitingBytes > bufferedBytes + mostExcessBytes) return this.#cutOff();
    watch.timer ??= watch.clock.setTimeout(() => {
      watch.timer = undefined;
      // Two looks in a row, since after a pause of this process the acknowledgements may only be unread.
      const stalled = this.#flow!.stalledMs >= patienceMs / 2;
      if (stalled && this.#flow!.stalledMs >= patienceMs && this.#seemedStalled) return this.#cutOff();
      this.#seemedStalled = stalled;
      this.#checkReader();
    }, briefStallMs / 4);
  }

  #useRoom(): void {
    while (this.#awaitingRoom.length > 0 && (this.#flow?.waitingBytes ?? 0) <= this.limits.bufferedBytes) {
      this.#awaitingRoom.shift()!();
    }
  }

  #tell(failure: Failure): void {
    const listener = this.#listener;
    this.#listener = undefined;
    listener?.close(failure);
    for (const watcher of this.#closeWatchers.splice(0)) watcher(failure);
  }

  #resume(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const frame of held) this.#receive(frame);
  }

  #receive(frame: Uint8Array): void {
    if (this.closed) return;
    if (this.#held) return void this.#held.push(frame);
    try {
      if (this.#flow?.receive(frame)) return this.#useRoom();
      const body = this.#join(frame);
      if (!body) return;
      const { json, payload } = decode(body, this.limits.jsonDepth + envelopeDepth);
      const checked = this.#listener!.schema.safeParse(json);
      if (!checked.success) {
        const path = clip(checked.error.issues[0]?.path.join('.') ?? '', 80);
        throw invalidMessage(
          path ? `its ${JSON.stringify(path)} is not as expected` : 'it has no known form',
        );
      }
      this.#listener!.message(checked.data, payload);
    } catch (error) {
      this.close(toFailure(error, 'internal', 'connect'));
    }
  }

  #join(frame: Uint8Array): Buffer | undefined {
    const lead = frame[0] ?? Infinity;
    if (lead > (this.#flow ? pieceFrames.data.more : moreFrames))
      throw invalidMessage('it is not a rootswap frame');
    // Each byte that says "more follow" is one above its byte for "last".
    const more = lead % 2;
    const begun = this.#unfinished.get(lead - more);
    const { messageBytes } = this.limits;
    if ((begun?.bytes ?? 0) + frame.length > messageBytes) {
      throw new RootswapError('limit-exceeded', 'connect', `A message is larger than ${messageBytes} bytes.`);
    }
    const part = Buffer.from(frame.buffer, frame.byteOffset + 1, frame.length - 1);
    if (more) {
      const message = begun ?? { parts: [], bytes: 0 };
      message.parts.push(Buffer.from(part));
      message.bytes += Math.max(part.length, partOverheadBytes);
      this.#unfinished.set(lead - more, message);
      return undefined;
    }
    if (!begun) return part;
    this.#unfinished.delete(lead);
    return Buffer.concat([...begun.parts, part]);
  }
}
