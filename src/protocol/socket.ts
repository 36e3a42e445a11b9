export interface SocketListener {
  frame(bytes: Uint8Array): void;
  /** Called once, unless this side closed the socket. */
  close(reason: string): void;
}

/** Carries binary frames: a WebSocket, a pair in one process, or the simulator's network. No method throws. */
export interface Socket {
  send(frame: Uint8Array): void;
  /** Delivers what was sent if it can, and lets go of the connection within a bounded time. */
  close(): void;
  readonly bufferedBytes: number;
  /** Called once. Whatever arrived before it is delivered afterwards, in order. */
  listen(listener: SocketListener): void;
}

/** Opens a socket to an orchestrator's address. Gives up when the signal fires. */
export type Dial = (address: string, signal: AbortSignal) => Promise<Socket>;

class PairedSocket implements Socket {
  readonly bufferedBytes = 0;
  peer!: PairedSocket;
  #listener: SocketListener | undefined;
  /** Null stands for the peer's close. */
  #arrived: (Uint8Array | null)[] = [];
  #closed = false;

  send(frame: Uint8Array): void {
    if (!this.#closed) this.peer.#receive(frame);
  }

  close(): void {
    if (!this.#closed) this.peer.#receive(null);
    this.#closed = true;
  }

  listen(listener: SocketListener): void {
    this.#listener = listener;
    setImmediate(() => this.#deliver());
  }

  // A turn of the event loop, not a microtask: a loop of pushes must not starve timers and I/O.
  #receive(frame: Uint8Array | null): void {
    if (this.#arrived.push(frame) === 1) setImmediate(() => this.#deliver());
  }

  #deliver(): void {
    if (!this.#listener) return;
    for (const frame of this.#arrived.splice(0)) {
      if (this.#closed) return;
      this.#closed = frame === null;
      if (frame) this.#listener.frame(frame);
      else this.#listener.close('the other side closed the connection');
    }
  }
}

/** Two ends of a connection inside one process. */
export function socketPair(): [Socket, Socket] {
  const [a, b] = [new PairedSocket(), new PairedSocket()];
  a.peer = b;
  b.peer = a;
  return [a, b];
}
