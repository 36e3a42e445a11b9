import type { Server } from 'node:net';
import type { Address, Handle, Luggage } from '../messages.js';
import { closeAdopted, connectionOf, track } from './connections.js';
import { ask } from './supervisor.js';

/** The app's open servers, by id. */
export const listeners = new Map<number, Listener>();

/**
 * Stands where a server keeps its socket, so that the server stays open as the real socket comes and goes.
 * Closing its copy of that socket is the only way for a process to stop accepting.
 */
export class Listener {
  /** Node sets this. It makes a `net.Socket` and emits `connection`. */
  onconnection!: (errno: number, client: Handle) => void;
  /** Absent for a Unix socket, which is how Node tells. */
  readonly getsockname?: (out: object) => number;
  closed = false;
  #socket: Handle | undefined;
  /** Keeps the process alive as a listening socket would. */
  readonly #alive = setInterval(() => {}, 2 ** 30);
  readonly #untrack: () => void;

  constructor(
    readonly id: number,
    readonly server: Server,
    readonly address: Address,
    readonly backlog: number,
  ) {
    if (typeof address !== 'string') this.getsockname = (out) => (Object.assign(out, address), 0);
    this.#untrack = track(server, id);
    listeners.set(id, this);
  }

  /** Even a process that does not accept calls listen(2), so that clients wait and are not refused. */
  receive(socket: Handle, accept: boolean): void {
    this.stopAccepting();
    socket.onconnection = (errno, client) => this.onconnection(errno, client);
    const errno = socket.listen(this.backlog);
    socket.unref();
    if (accept && !errno) this.#socket = socket;
    else socket.close();
    if (!errno) return;
    const code = process.getBuiltinModule('node:util').getSystemErrorName(errno);
    const error = new Error(`listen ${code} ${JSON.stringify(this.address)}`);
    this.server.close().emit('error', Object.assign(error, { code, errno, syscall: 'listen' }));
  }

  stopAccepting(): void {
    this.#socket?.close();
    this.#socket = undefined;
  }

  adopt(client: Handle, { used, head }: Luggage): void {
    this.onconnection(0, client);
    if (head !== undefined) connectionOf(client)?.carry(Buffer.from(head, 'base64'));
    else if (used) connectionOf(client)?.keepAlive();
  }

  // Node calls the rest.

  listen(): number {
    return 0;
  }

  ref(): void {
    this.#alive.ref();
  }

  unref(): void {
    this.#alive.unref();
  }

  /** For `readableAll` (1) and `writableAll` (2). */
  fchmod(access: number): number {
    const fs = process.getBuiltinModule('node:fs');
    const file = this.address as string;
    fs.chmodSync(file, fs.statSync(file).mode | (access & 1 ? 0o444 : 0) | (access & 2 ? 0o222 : 0));
    return 0;
  }

  close(): void {
    this.closed = true;
    listeners.delete(this.id);
    clearInterval(this.#alive);
    this.stopAccepting();
    this.#untrack();
    closeAdopted(this.id);
    ask({ type: 'close', server: this.id });
  }
}
