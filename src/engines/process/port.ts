import fs from 'node:fs';
import { bind } from './bind.js';
import type { Address, Binding, Handle, Luggage } from './messages.js';

/** A connection on its way between processes. Nothing reads from it meanwhile. */
export interface Moving extends Luggage {
  handle: Handle;
}

/** One server of one process. */
export interface PortUser {
  readonly owner: object;
  accepts(): boolean;
  /** Sends the process the listening socket. */
  offer(): void;
  take(connection: Moving): void;
  /** Takes a connection for one request, if this is a candidate in a trial that admits its offer. */
  borrow(connection: Moving): boolean;
}

/** A listening socket that the supervisor holds, and the connections that wait for a process to take them. */
export class Port {
  readonly users = new Set<PortUser>();
  /** Clients may know of it, so it stays open while no process has it. */
  served = false;
  closed = false;
  unusedTimer: NodeJS.Timeout | undefined;
  #waiting: Moving[] = [];
  #turn = 0;
  #file: fs.Stats | undefined;

  constructor(
    public handle: Handle,
    readonly binding: Binding,
    readonly address: Address,
  ) {
    this.noteFile();
  }

  usedBy(owner: object): boolean {
    return [...this.users].some((user) => user.owner === owner);
  }

  route(connection: Moving): void {
    if (this.closed) return connection.handle.close();
    if (connection.offer) {
      const users = [...this.users];
      // Moving the borrower to the end of the set gives a candidate's instances equal turns.
      const borrower = users.find((user) => user.borrow(connection));
      if (borrower) return void (this.users.delete(borrower) && this.users.add(borrower));
      connection.offer = undefined;
    }
    const accepting = [...this.users].filter((user) => user.accepts());
    const user = accepting[this.#turn++ % accepting.length];
    if (user) user.take(connection);
    else this.#waiting.push(connection);
  }

  routeWaiting(): void {
    for (const connection of this.#waiting.splice(0)) this.route(connection);
  }

  /** Remembers a Unix socket's file, with the mode that the app gave it. */
  noteFile(): void {
    if (typeof this.address !== 'string' || !this.address.startsWith('/')) return;
    this.#file = fs.statSync(this.address, { throwIfNoEntry: false }) ?? this.#file;
  }

  /** Apps delete their Unix socket's file before they listen and as they exit, which cuts off whoever serves. */
  restoreFile(): void {
    if (typeof this.address !== 'string' || !this.#file || fs.existsSync(this.address)) return;
    // Closing unlinks the path, so the old socket goes before the new one is bound.
    this.handle.close();
    const handle = bind(this.binding);
    if (typeof handle === 'number') return this.close();
    this.handle = handle;
    fs.chmodSync(this.address, this.#file.mode);
    for (const user of this.users) user.offer();
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.unusedTimer);
    this.handle.close();
    this.routeWaiting();
  }
}
