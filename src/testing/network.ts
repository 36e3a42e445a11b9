import { decode, lastFrame } from '../protocol/frames.js';
import type { Socket, SocketListener } from '../protocol/socket.js';
import type { CarryOut } from './faults.js';
import { Bottleneck } from './lasting.js';
import type { Life } from './time.js';
import type { Simulation } from './simulation.js';

/** One side of a connection. */
export interface Party {
  readonly name: string;
  readonly life: Life;
  /** Nothing reaches it or leaves it, and nobody is told. */
  readonly isolated: boolean;
}

export class Packet {
  readonly type: string;
  /** How often it has reached its reader. */
  deliveries = 0;

  constructor(readonly frame: Buffer) {
    const leading = frame[0] === lastFrame && /^\{"type":"([^"]+)/.exec(frame.toString('latin1', 9, 48));
    this.type = leading ? leading[1]! : 'part';
  }

  read<Message>(): Message {
    return decode(this.frame.subarray(1), Infinity).json as Message;
  }
}

export interface Wiretap {
  sent(from: End, packet: Packet): void;
  /** Called just before the reader gets it. */
  arriving(at: End, packet: Packet): void;
}

/** The two ends of one connection. */
export class Connection {
  readonly agentEnd: End;
  readonly orchestratorEnd: End;
  /** Half open: each end believes in it, and nothing gets through. */
  silent = false;

  constructor(
    readonly simulation: Simulation,
    readonly tap: Wiretap,
    readonly agent: Party,
    readonly orchestrator: Party,
  ) {
    this.agentEnd = new End(this, agent);
    this.orchestratorEnd = new End(this, orchestrator);
  }

  get passable(): boolean {
    return !this.silent && !this.agent.isolated && !this.orchestrator.isolated;
  }

  /** What was on its way is lost. Each of `ends` learns of it in its own time. */
  cut(ends = [this.agentEnd, this.orchestratorEnd]): void {
    this.silent = true;
    for (const end of ends) {
      this.simulation.time.after(this.simulation.latency(), () => end.hear(null), end.party.life);
    }
  }
}

export class End implements Socket {
  closed = false;
  #listener: SocketListener | undefined;
  /** Null stands for the other side's close. */
  readonly #early: (Packet | null)[] = [];
  /** When the last thing sent from here arrives. Later ones keep behind it. */
  #clearAt = 0;
  readonly #wire = new Bottleneck();

  constructor(
    readonly connection: Connection,
    readonly party: Party,
  ) {}

  get bufferedBytes(): number {
    return this.#wire.waiting(this.connection.simulation.time.now);
  }

  get peer(): End {
    const { agentEnd, orchestratorEnd } = this.connection;
    return this === agentEnd ? orchestratorEnd : agentEnd;
  }

  send(frame: Uint8Array): void {
    if (this.closed || this.party.life.over) return;
    const { simulation, tap, agent } = this.connection;
    const packet = new Packet(Buffer.from(frame.buffer, frame.byteOffset, frame.length));
    tap.sent(this, packet);
    simulation.faults.cross({ seam: 'message', at: packet.type, on: agent.name }, (fault, ms) =>
      this.#carry(packet, fault, ms),
    );
  }

  close(): void {
    if (!this.closed) this.#post(null, 0);
    this.closed = true;
  }

  listen(listener: SocketListener): void {
    this.#listener = listener;
    if (this.#early.length > 0) queueMicrotask(() => this.#early.splice(0).forEach((one) => this.hear(one)));
  }

  hear(packet: Packet | null): void {
    if (this.closed) return;
    if (!this.#listener) return void this.#early.push(packet);
    if (!packet) {
      this.closed = true;
      return this.#listener.close('the connection was closed');
    }
    this.connection.tap.arriving(this, packet);
    packet.deliveries++;
    this.#listener.frame(packet.frame);
  }

  #carry(packet: Packet, fault: Parameters<CarryOut>[0], ms: number): void {
    const { connection } = this;
    const { dice } = connection.simulation;
    switch (fault) {
      case 'drop':
        return;
      case 'cut':
        return connection.cut();
      case 'reset':
        return connection.cut([connection.agentEnd]);
      case 'half-open':
        return void (connection.silent = true);
      case 'reorder':
        return this.#arriveIn(ms, packet);
      case 'repeat':
        this.#post(packet, 0);
        return this.#arriveIn(this.#clearAt - connection.simulation.time.now + ms, packet);
      case 'garble': {
        const frame = Buffer.from(packet.frame);
        frame[dice.between(1, frame.length - 1)]! ^= dice.between(1, 255);
        return this.#post(Object.assign(new Packet(frame), { type: 'garbage' }), 0);
      }
      default:
        return this.#post(packet, ms);
    }
  }

  #post(packet: Packet | null, extraMs: number): void {
    const { simulation, agent } = this.connection;
    const slow = simulation.faults.lasting('slow-link', agent.name);
    const queuedMs = this.#wire.add(simulation.time.now, packet?.frame.length ?? 0, slow?.bytesPerSecond);
    const ms = queuedMs + (slow?.latencyMs ?? 0) + simulation.latency() + extraMs;
    this.#clearAt = Math.max(this.#clearAt, simulation.time.now + ms);
    this.#arriveIn(this.#clearAt - simulation.time.now, packet);
  }

  #arriveIn(ms: number, packet: Packet | null): void {
    const { connection, peer } = this;
    if (!connection.passable) return;
    connection.simulation.time.after(ms, () => connection.passable && peer.hear(packet), peer.party.life);
  }
}
