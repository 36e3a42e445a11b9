import type { IncomingMessage } from 'node:http';
import type { Exports } from '../../engines/engine.js';
import type { Agent } from '../agent.js';
import type { Key } from '../pin.js';
import { checkConversations, type ConversationOptions, converse } from './conversation.js';
import { isCallable } from './kinds.js';

type Packet = [event: string, ...args: unknown[]];
type Middleware = (packet: Packet, next: (error?: Error) => void) => void;

/** What the adapter uses of a socket.io `Socket`, since the agent does not import socket.io. */
export interface SocketIoSocket {
  readonly handshake: { readonly headers: IncomingMessage['headers'] };
  readonly rooms: Set<string>;
  readonly conn: { close(): unknown };
  use(middleware: Middleware): unknown;
  on(event: 'disconnecting' | 'disconnect', listener: (reason: string) => void): unknown;
}

export interface SocketIoOptions<Socket> extends ConversationOptions<Socket> {
  /** During a canary, sockets with one key go to one side. Default: each is its own key. */
  key?: ((socket: Socket) => Key | string[]) | undefined;
}

const adapter = 'socketIoHandler';
const stages = ['connection', 'disconnecting', 'disconnect'];
/** How many events of one socket may wait for its `connection` to begin. */
const maxEarly = 1000;

const isEventTable = (value: unknown): boolean =>
  typeof value === 'object' &&
  value !== null &&
  [null, Object.prototype].includes(Object.getPrototypeOf(value)) &&
  Object.entries(value).every(([name, each]) => isCallable(each) && !['connect', ...stages].includes(name));

/**
 * Hands a socket.io socket to a module's exports `connection(socket)`, `events[name](socket, ...args)`,
 * `disconnecting(socket, reason, rooms)` and `disconnect(socket, reason, rooms)`. Each is optional. Events begin
 * in order, and wait through a hold.
 *
 * @example
 * io.on('connection', socketIoHandler(agent, 'chat'));
 */
export function socketIoHandler<Socket extends SocketIoSocket>(
  agent: Agent,
  module: string,
  options: SocketIoOptions<Socket> = {},
): (socket: Socket) => void {
  checkConversations(adapter, agent, module, options);
  const need = { adapter, module, expected: 'a function', fits: isCallable, optional: true };
  const expected = `a plain object of functions, without ${stages.join(', ')}, which are exports of their own`;
  agent.serves({ ...need, names: ['events', ...stages], fits: () => true, optional: false });
  agent.serves({ ...need, names: ['events'], expected, fits: isEventTable });
  for (const name of stages) agent.serves({ ...need, names: [name] });

  return (socket) => {
    // A client connects again after its transport closes, but not after `socket.disconnect()`.
    const hangUp = (): void => void socket.conn.close();
    const key = (): unknown => options.key?.(socket);
    const conversation = converse(agent, module, options, {
      socket,
      headers: socket.handshake.headers,
      key,
      hangUp,
    });
    const call =
      (name: string, ...args: unknown[]) =>
      (exports: Exports) =>
        exports[name]?.(socket, ...args);

    /** Set until `connection` has begun, which may add middleware that no event must get past. */
    let early: (() => void)[] | undefined = [];
    let ended = false;
    let rooms: Set<string> | undefined;
    const later: Middleware[] = [];
    const pass = (packet: Packet, next: (error?: Error) => void, index = 0): void => {
      const middleware = later[index];
      if (middleware)
        return middleware(packet, (error) => (error ? next(error) : pass(packet, next, index + 1)));
      const [event, ...args] = packet;
      // The client chooses the name, so it must not reach what an object inherits.
      const handler = ({ events }: Exports): unknown =>
        events && Object.hasOwn(events, event) ? events[event](socket, ...args) : undefined;
      if (!ended) conversation.handle(String(event), handler);
      next();
    };

    const inTurn = (step: () => void): void => void (early ? early.push(step) : step());

    // `onAny` runs before any middleware. So events are taken in one of the adapter's, which runs the later ones itself.
    socket.use((packet, next) => {
      if (early && early.length >= maxEarly) hangUp();
      else inTurn(() => pass(packet, next));
    });
    socket.use = (middleware) => (later.push(middleware), socket);
    // A socket has left its rooms by the time that a handler which had to wait runs.
    socket.on('disconnecting', (reason) => {
      rooms = new Set(socket.rooms);
      inTurn(() => conversation.handle('disconnecting', call('disconnecting', reason, rooms)));
    });
    socket.on('disconnect', (reason) =>
      inTurn(() => {
        ended = true;
        conversation.end('disconnect', call('disconnect', reason, rooms));
      }),
    );
    conversation.handle('connection', call('connection'), () => {
      const waiting = early!;
      early = undefined;
      // In a microtask, so that `connection` goes first.
      if (waiting.length > 0) queueMicrotask(() => waiting.forEach((step) => step()));
    });
  };
}
