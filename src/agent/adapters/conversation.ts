// What the adapters of long-lived connections share: each event is one operation, on the connection's side of a trial.
import { randomUUID } from 'node:crypto';
import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Exports } from '../../engines/engine.js';
import type { RootswapError } from '../../model/errors.js';
import { invalidOption } from '../../model/options.js';
import type { Agent } from '../agent.js';
import type { Operation, OperationOptions, Pin, Root } from '../pin.js';
import { watchAbandoned, weakly } from './abandoned.js';
import { addRouting, checkAdapter, printError } from './common.js';

export interface ConversationOptions<Socket> {
  /** `newest`: each event runs the newest code. `pinned`: a connection stays on its first. Default `newest`. */
  mode?: 'newest' | 'pinned' | undefined;
  /** Names the operations in status. Default: the module, and the event or `connection`. */
  label?: ((socket: Socket) => string) | undefined;
  /** Told of a handler's error. Default: `console.error`. */
  onError?: ((error: unknown, socket: Socket) => void) | undefined;
}

/** One connection, as its adapter describes it. */
interface Peer<Socket> {
  socket: Socket;
  headers: IncomingMessage['headers'] | undefined;
  /** The user's key, if there is one. */
  key(): unknown;
  /** `evicted`: its generation is taken from it. `dropped`: an event of it could not be queued. */
  hangUp(why: 'evicted' | 'dropped'): void;
}

export interface Conversation {
  /** Runs `call` on the module as one operation. Operations begin in the order of these calls. */
  handle(event: string, call: (exports: Exports) => unknown, onBegin?: () => void): void;
  /** Runs the last event. */
  end(event: string, call: (exports: Exports) => unknown): void;
}

export function checkConversations(
  adapter: string,
  agent: Agent,
  module: string,
  options: { mode?: unknown },
): void {
  checkAdapter(adapter, agent, module, options, ['mode', 'label', 'key', 'onError']);
  const { mode = 'newest' } = options;
  if (mode !== 'newest' && mode !== 'pinned')
    throw invalidOption("mode must be 'newest' or 'pinned'.", 'start');
}

const awaitsPeer = (socket: object): boolean =>
  ((socket as Partial<EventEmitter>).listenerCount?.('drain') ?? 0) > 0;

function abandon(result: Promise<unknown>, pin: Pin, socket: object): void {
  const unwatch = watchAbandoned(result, pin, weakly(socket, awaitsPeer));
  result.then(unwatch, unwatch);
}

export function converse<Socket extends object>(
  agent: Agent,
  module: string,
  { mode, label, onError = printError }: ConversationOptions<Socket>,
  { socket, headers, key, hangUp }: Peer<Socket>,
): Conversation {
  const name = (what: string): string => label?.(socket) ?? `${module} ${what}`;
  let ownKey: string | undefined;
  const keyOf = (): unknown => {
    const given = key() ?? '';
    return given === '' ? (ownKey ??= randomUUID()) : given;
  };
  const routed = (operation: OperationOptions): OperationOptions => {
    if (agent.trying) addRouting(operation, headers, keyOf);
    return operation;
  };
  const evict = (): void => hangUp('evicted');
  const pinned = mode === 'pinned' ? agent.acquire(routed({ label: name('connection'), evict })) : undefined;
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

  const handle: Conversation['handle'] = (event, call, onBegin) => {
    let begun = false;
    const work = (root: Root): unknown => {
      begun = true;
      onBegin?.();
      return follow(call(root.module(module)), root as Pin);
    };
    const run = (within?: Root): Promise<unknown> => agent.run(work, routed({ label: name(event), within }));
    (pinned ? pinned.then(run) : run()).catch((error: unknown) => {
      // An event that was dropped leaves a gap, which the peer must not be left unaware of.
      if (!begun) hangUp('dropped');
      if (begun || (error as RootswapError).code !== 'closed') onError(error, socket);
    });
  };

  return {
    handle,
    end(event, call) {
      closed = true;
      for (const [result, pin] of running) abandon(result, pin, socket);
      running.clear();
      handle(event, call);
      pinned?.then(
        (pin) => pin.release(),
        () => {},
      );
    },
  };
}
