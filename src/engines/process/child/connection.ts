import type { Server as HttpServer, ServerResponse } from 'node:http';
import type { ServerHttp2Session } from 'node:http2';
import type { Server, Socket } from 'node:net';
import type { ConnectionPin, Handle, Luggage } from '../messages.js';
import { isParsing, spareWhileSilent } from './parsers.js';
import { tell } from './supervisor.js';

/** What Node's HTTP server keeps on a socket. */
export interface HttpSocket extends Socket {
  _handle: Handle | null;
  server?: Server;
  /** The response being written, until its last byte is flushed. */
  _httpMessage?: ServerResponse | null;
  /** Gone once the connection is upgraded. */
  parser?: {
    _consumed?: boolean | undefined;
    consume(handle: Handle): void;
    unconsume(): void;
  } | null;
}

/**
 * Closing an idle connection fails a request that is just then on its way. So one that was used this recently is
 * left to make one more request, whose response says `Connection: close`.
 */
const quietMs = 500;
let lastId = 0;

export const speaksHttp = (server: Server) => 'httpAllowHalfOpen' in server || speaksHttp2(server);
export const speaksHttp2 = (server: Server) => 'updateSettings' in server;
export const speaksTls = (server: Server) => 'setSecureContext' in server;
export const speaksPlainHttp = (server: Server) => 'httpAllowHalfOpen' in server && !speaksTls(server);

/** One client's connection to one of the app's servers. */
export class Connection {
  readonly id = ++lastId;
  /** What the app reads and writes: `socket`, or the TLS socket over it. */
  stream: HttpSocket;
  session: ServerHttp2Session | undefined;
  /** Open HTTP/2 streams. */
  streams = 0;
  /** The latest request. */
  method = '';
  url = '';
  upgraded = false;
  /** When the latest request began, or else the connection. */
  since = performance.now();
  /** Set while a connection that carried requests in another process has carried none here. */
  adoptedTimer: NodeJS.Timeout | undefined;
  /** False for the ready check. */
  counted = true;
  /** In a trial: the start of a request, kept from the parser until its side is known. */
  held: Buffer | undefined;
  /** Bytes that another process read from it for this one. */
  #carried = 0;

  constructor(
    readonly socket: HttpSocket,
    readonly server: Server,
    readonly serverId: number,
  ) {
    this.stream = socket;
  }

  /** The connection carries HTTP requests, or will after its TLS handshake. */
  get carriesRequests(): boolean {
    return Boolean(this.session ?? this.stream.parser) || (this.#handshaking && speaksHttp(this.server));
  }

  /** No byte of a request has been read, and none of a response is left to write. */
  get idle(): boolean {
    if (this.session) return this.streams === 0;
    const { stream } = this;
    if (!stream.parser) return this.carriesRequests && stream.bytesRead === 0;
    if (this.held || stream._httpMessage || stream.writableLength > 0 || stream.readableLength > 0)
      return false;
    return (
      this.bytesReceived === 0 || !(isParsing(stream.server ?? this.server, stream.parser) ?? this.movable)
    );
  }

  get bytesReceived(): number {
    return this.stream.bytesRead + this.#carried;
  }

  /** The next byte that is read begins a request, and the connection could move. */
  get betweenRequests(): boolean {
    return this.carriesRequests && this.socket.writable && this.idle;
  }

  /** Gives the parser what another process has read. */
  carry(head: Buffer): void {
    this.#carried = head.length;
    this.socket.push(head);
  }

  get #handshaking(): boolean {
    return this.stream === this.socket && speaksTls(this.server);
  }

  /** Nothing but Node's HTTP parser has state about it. */
  get movable(): boolean {
    return speaksPlainHttp(this.server) && this.counted;
  }

  pin(now: number): ConnectionPin {
    return { id: this.id, label: this.#label(), ageMs: Math.round(now - this.since) };
  }

  #label(): string {
    const path = this.url.split('?', 1)[0]!.slice(0, 200);
    if (this.session) return `HTTP/2 ${this.method} ${path}`;
    if (this.upgraded || this.stream._httpMessage) return `${this.method} ${path}`;
    const { remoteAddress, remotePort } = this.socket;
    const from = remoteAddress ? ` from ${remoteAddress}:${remotePort}` : '';
    if (this.#handshaking) return `TLS handshake${from}`;
    return `${this.stream.parser ? 'incomplete request' : 'connection'}${from}`;
  }

  /** Takes whatever step towards leaving this process harms no request. Safe to repeat. */
  leave(): void {
    const { stream, session } = this;
    if (!this.carriesRequests || !stream.writable) return;
    const quiet = performance.now() - this.since >= quietMs;
    if (session) {
      // GOAWAY lets open streams finish. A new session first gets to make the request that it was opened for.
      if (this.method || quiet) session.close();
    } else if (this.movable) {
      if (this.idle) this.move();
    } else if (stream._httpMessage) {
      if (!stream._httpMessage.headersSent) stream._httpMessage.shouldKeepAlive = false;
    } else if (this.idle && quiet) {
      stream.destroySoon();
    }
  }

  move(luggage?: Omit<Luggage, 'used'>): void {
    const { socket } = this;
    const handle = socket._handle;
    if (!handle) return;
    const used = this.bytesReceived > 0 || this.adoptedTimer !== undefined;
    handle.readStop();
    // Without its handle, the socket closes for the app and not for the client.
    socket._handle = null;
    socket.destroy();
    tell({ type: 'connection', server: this.serverId, used, ...luggage }, handle, () => handle.close());
  }

  /** Node takes a moved connection for a new one, which it would answer with 408 if it stayed silent. */
  keepAlive(): void {
    const { keepAliveTimeout } = this.server as HttpServer;
    spareWhileSilent(this.server, this.socket);
    // Node too allows a second more than it announces.
    const limitMs = keepAliveTimeout ? Math.min(keepAliveTimeout + 1000, 2 ** 30) : 2 ** 30;
    this.adoptedTimer = setTimeout(() => this.closeIfUnused(), limitMs).unref();
  }

  closeIfUnused(): void {
    if (this.adoptedTimer && this.socket.bytesRead === 0) this.socket.destroy();
  }
}
