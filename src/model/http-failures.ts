// Where the failure of a request shows, other than in its status. Both kinds of trial look there.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';

const fastifyChannel = 'tracing:fastify.request.handler:error';

type Router = { stack?: object[] };

/** Whether a closed socket was ended by its client, or by the client's malformed request. */
export function closedByClient(socket: Socket): boolean {
  const error = (socket.errored ?? {}) as NodeJS.ErrnoException;
  return (
    socket.readableEnded || error.syscall === 'read' || error.syscall === 'write' || 'bytesParsed' in error
  );
}

/** Tells `note` of each error of a Fastify route, until the returned function is called. */
export function watchFastify(note: (error: unknown, request: unknown) => void): () => void {
  const listener = (message: unknown): void => {
    const { error, request } = message as { error?: unknown; request?: { raw?: unknown } };
    note(error, request?.raw);
  };
  subscribe(fastifyChannel, listener);
  return () => void unsubscribe(fastifyChannel, listener);
}

/** The prototype through which an app or router of Express 4 or 5 calls its handlers. None for any other function. */
export function expressLayer(listener: object): object[] {
  const app = listener as Router & { _router?: Router; router?: Router; lazyrouter?: unknown };
  // In Express 4, reading an app's `router` throws.
  const layer = (app.lazyrouter ? app._router : (app.router ?? app))?.stack?.[0];
  return layer ? [Object.getPrototypeOf(layer) as object] : [];
}
