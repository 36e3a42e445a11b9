import { randomUUID } from 'node:crypto';
import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { RootswapError } from '../../model/errors.js';
import { invalidOption } from '../../model/options.js';
import type { Agent } from '../agent.js';
import type { Key, Operation, OperationOptions, Pin, Root } from '../pin.js';
import { watchAbandoned, weakly } from './abandoned.js';
import { addRouting, checkAdapter, printError } from './common.js';
import { isCallable } from './kinds.js';

/** A WebSocket of the `ws` package, or a `net.Socket`. */
export interface Connection extends Pick<EventEmitter, 'on'> {
  close?(code?: number, reason?: string): void;
  destroy?(): unknown;
}

export interface SocketOptions<Socket> {
  /** `newest`: each event runs the newest code. `pinned`: a connection stays on its first. Default `newest`. */
  mode?: 'newest' | 'pinned' | undefined;
  /** Names the operations in status. Default: the module, and the event or `connection`. */
  label?: ((socket: Socket) => string) | undefined;
  /** During a canary, connections with one key go to one side. Default: each is its own key. */
  key?: ((socket: Socket, request: IncomingMessage) => Key | string[]) | undefined;
  /** Told of a handler's error, or the socket's if the module exports no `error`. Default: `console.error`. */
  onError?: ((error: unknown, socket: Socket) => void) | undefined;
}

const events = ['open', 'message', 'close', 'error'];
const serviceRestart = 1012;
const tryAgainLater = 1013;

function hangUp(socket: Connection, code: number): void {
  if (socket.close) socket.close(code);
  else socket.destroy?.();
}

const awaitsPeer = (socket: Connection): boolean =>
  ((socket as Partial<EventEmitter>).listenerCount?.('drain') ?? 0) > 0;

function abandon(result: Promise<unknown>, pin: Pin, socket: Connection): void {
  const unwatch = watchAbandoned(result, pin, weakly(socket, awaitsPeer));
  result.then(unwatch, unwatch);
}

/**
 * Hands a connection's events to a module's exports `open(socket, request)`, `message(socket, data, isBinary)`,
 * `close(socket, code, reason)` and `error(socket, error)`. Each is optional. Events begin in order, and wait
 * through a hold.
 *
 * @example
 * new WebSocketServer({ port: 3000 }).on('connection', socketHandler(agent, 'chat'));
 */
export function socketHandler<Socket extends Connection>(
  agent: Agent,
  module: string,
  options: SocketOptions<Socket> = {},
): (socket: Socket, ...request: unknown[]) => void {
  checkAdapter('socketHandler', agent, module, options, ['mode', 'label', 'key', 'onError']);
  const { mode = 'newest', label, key, onError = printError } = options;
  if (mode !== 'newest' && mode !== 'pinned')
    throw invalidOption("mode must be 'newest' or 'pinned'.", 'start');
  const need = { adapter: 'socketHandler', module, expected: 'a function', fits: isCallable };
  // This checks only that the module has some handler. Each handler's kind is checked separately.
  agent.serves({ ...need, names: events, fits: () => true });
  for (const name of events) agent.serves({ ...need, names: [name], optional: true });

  return (socket, ...request) => {
    const name = (what: string): string => label?.(socket) ?? `${module} ${what}`;
    const upgrade = request[0] as IncomingMessage;
    let ownKey: string | undefined;
    const keyOf = (): unknown => {
      const given = key?.(socket, upgrade) ?? '';
      return given === '' ? (ownKey ??= randomUUID()) : given;
    };
    const routed = (operation: OperationOptions): OperationOptions => {
      if (agent.trying) addRouting(operation, upgrade?.headers, keyOf);
      return operation;
    };
    const evict = (): void => hangUp(socket, serviceRestart);
    const pinned =
      mode === 'pinned' ? agent.acquire(routed({ label: name('connection'), evict })) : undefined;
    pinned?.then(
      (pin) => ((pin as Operation).stoppable = { destroy: evict }),
      () => {},
    );

    const running = new Map<Promise<unknown>, Pin>();
    let closed = false;
    const follow = (result: unknown, pin: Pin): unknown => {
      if (!(result instanceof Promise)) return result;
      if (closed) return (abandon(result, pin, socket), result);
      running.set(result, pin);
      return result.finally(() => running.delete(result));
    };

    const handle = (event: string, args: unknown[]): void => {
      let begun = false;
      const work = (root: Root): unknown => {
        begun = true;
        const handler: unknown = root.module(module)[event];
        if (typeof handler === 'function') return follow(handler(socket, ...args), root as Pin);
        return event === 'error' ? onError(args[0], socket) : undefined;
      };
      const run = (within?: Root): Promise<unknown> =>
        agent.run(work, routed({ label: name(event), within }));
      (pinned ? pinned.then(run) : run()).catch((error: unknown) => {
        // An event that was dropped leaves a gap, which the peer must not be left unaware of.
        if (!begun) hangUp(socket, tryAgainLater);
        if (begun || (error as RootswapError).code !== 'closed') onError(error, socket);
      });
    };

    handle('open', request);
    socket.on(socket.close ? 'message' : 'data', (...args) => handle('message', args));
    socket.on('error', (...args) => handle('error', args));
    socket.on('close', (...args) => {
      closed = true;
      for (const [result, pin] of running) abandon(result, pin, socket);
      running.clear();
      handle('close', args);
      pinned?.then(
        (pin) => pin.release(),
        () => {},
      );
    });
  };
}
