import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Exports } from '../../engines/engine.js';
import type { Agent } from '../agent.js';
import type { Key } from '../pin.js';
import { printError } from './common.js';
import { checkConversations, type ConversationOptions, converse } from './conversation.js';
import { isCallable } from './kinds.js';

/** A WebSocket of the `ws` package, or a `net.Socket`. */
export interface Connection extends Pick<EventEmitter, 'on'> {
  close?(code?: number, reason?: string): void;
  destroy?(): unknown;
}

export interface SocketOptions<Socket> extends ConversationOptions<Socket> {
  /** During a canary, connections with one key go to one side. Default: each is its own key. */
  key?: ((socket: Socket, request: IncomingMessage) => Key | string[]) | undefined;
  /** Told of a handler's error, or the socket's if the module exports no `error`. Default: `console.error`. */
  onError?: ((error: unknown, socket: Socket) => void) | undefined;
}

const events = ['open', 'message', 'close', 'error'];
/** WebSocket's "service restart" and "try again later". */
const closeCodes = { evicted: 1012, dropped: 1013 };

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
  checkConversations('socketHandler', agent, module, options);
  const { key, onError = printError } = options;
  const need = { adapter: 'socketHandler', module, expected: 'a function', fits: isCallable };
  // This checks only that the module has some handler. Each handler's kind is checked separately.
  agent.serves({ ...need, names: events, fits: () => true });
  for (const name of events) agent.serves({ ...need, names: [name], optional: true });

  return (socket, ...request) => {
    const upgrade = request[0] as IncomingMessage;
    const conversation = converse(agent, module, options, {
      socket,
      headers: upgrade?.headers,
      key: () => key?.(socket, upgrade),
      hangUp: (why) => (socket.close ? socket.close(closeCodes[why]) : socket.destroy?.()),
    });
    const call =
      (event: string, args: unknown[]) =>
      (exports: Exports): unknown => {
        const handler: unknown = exports[event];
        if (typeof handler === 'function') return handler(socket, ...args);
        return event === 'error' ? onError(args[0], socket) : undefined;
      };

    conversation.handle('open', call('open', request));
    socket.on(socket.close ? 'message' : 'data', (...args) =>
      conversation.handle('message', call('message', args)),
    );
    socket.on('error', (...args) => conversation.handle('error', call('error', args)));
    socket.on('close', (...args) => conversation.end('close', call('close', args)));
  };
}
