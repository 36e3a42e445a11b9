import type { ZodMiniType } from 'zod/mini';
import { clip, type Failure, RootswapError, toFailure } from '../model/errors.js';
import {
  decode,
  encode,
  envelopeDepth,
  type Frames,
  invalidMessage,
  lastFrame,
  moreFrames,
} from './frames.js';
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

/** Checked messages over one socket. Nothing invalid gets past it: such a message closes the channel. */
export class Channel {
  limits: Readonly<ChannelLimits> = handshakeLimits;
  /** Why it closed. */
  failure: Failure | undefined;
  readonly #socket: Socket;
  #listener: ChannelListener<unknown> | undefined;
  #closeWatchers: ((failure: Failure) => void)[] = [];
  #parts: Uint8Array[] = [];
  #partBytes = 0;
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
    return this.#socket.bufferedBytes;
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

  send(message: object, payload?: readonly Uint8Array[]): void {
    if (!this.closed) this.sendFrames(encode(message, payload, this.limits.frameBytes));
  }

  /** Throws, sending nothing, for a message so large that the other side would close the channel. */
  sendChecked(message: object, payload: readonly Uint8Array[], subject: string): void {
    const { frameBytes, messageBytes } = this.limits;
    const frames = encode(message, payload, frameBytes);
    if (frames.reduce((sum, frame) => sum + frame.length, 0) > messageBytes) {
      throw new RootswapError(
        'limit-exceeded',
        'connect',
        `${subject} is larger than ${messageBytes} bytes.`,
      );
    }
    this.sendFrames(frames);
  }

  sendFrames(frames: Frames): void {
    if (this.closed) return;
    const waiting = this.#socket.bufferedBytes;
    if (waiting === 0) this.#largestBytes = 0;
    if (waiting - this.#largestBytes > this.limits.bufferedBytes) {
      const message = `More than ${this.limits.bufferedBytes} bytes are waiting for a slow reader.`;
      return this.close({ code: 'limit-exceeded', phase: 'connect', message });
    }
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
    this.#parts = [];
    this.#socket.close();
    queueMicrotask(() => this.#tell(failure));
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
    if (frame[0] !== lastFrame && frame[0] !== moreFrames) throw invalidMessage('it is not a rootswap frame');
    const { messageBytes } = this.limits;
    if (this.#partBytes + frame.length > messageBytes) {
      throw new RootswapError('limit-exceeded', 'connect', `A message is larger than ${messageBytes} bytes.`);
    }
    const part = Buffer.from(frame.buffer, frame.byteOffset + 1, frame.length - 1);
    if (frame[0] === moreFrames) {
      this.#parts.push(Buffer.from(part));
      this.#partBytes += Math.max(part.length, partOverheadBytes);
      return undefined;
    }
    this.#partBytes = 0;
    return this.#parts.length === 0 ? part : Buffer.concat([...this.#parts.splice(0), part]);
  }
}
