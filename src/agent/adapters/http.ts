import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Agent } from '../agent.js';
import type { Operation, Pin, Root } from '../pin.js';
import {
  type AdapterOptions,
  addRouting,
  checkAdapter,
  Exchange,
  isResponse,
  labelOf,
  notAHandler,
  printError,
} from './common.js';
import { blaming, mountable, mountApp, restoring } from './express.js';
import { startApp } from './fastify-apps.js';
import {
  exportOf,
  type HttpHandler,
  isCallable,
  isExpressApp,
  isFastify,
  isKoa,
  type Next,
} from './kinds.js';

declare module 'node:http' {
  interface IncomingMessage {
    /** Set by rootswap's adapters: the request's generation and signal. */
    rootswap?: Root;
  }
}

export type { HttpHandler };

export interface HttpOptions extends AdapterOptions<IncomingMessage> {
  /** Told of a handler's error when there is no `next` to take it. Default: `console.error`. */
  onError?: ((error: unknown, request: IncomingMessage) => void) | undefined;
  /** @internal Makes a handler of an export that is none. */
  convert?: ((exported: unknown) => unknown) | undefined;
}

const kinds = 'a (request, response) function, or an Express, Koa or Fastify app';
const expected = `${kinds}. What returns a Response is for fetchHandler, or for \`rootswap run\` if it has one parameter`;

/** A fetch handler in the wrong adapter would leave its request waiting, and pinned, for good. */
const unanswered = (result: unknown, response: ServerResponse): boolean =>
  !response.headersSent && isResponse(result);

const handlers = new WeakMap<object, HttpHandler>();

function handlerOf(app: unknown): HttpHandler | undefined {
  if (typeof app === 'function') return app as HttpHandler;
  if (isFastify(app)) {
    return (request, response) => {
      const route = (): unknown => app.routing(request, response);
      return startApp(app)?.then(route) ?? route();
    };
  }
  if (!isKoa(app)) return undefined;
  if (!handlers.has(app)) handlers.set(app, app.callback());
  return handlers.get(app);
}

function answer(response: ServerResponse, status: 500 | 503): void {
  if (response.writableEnded) return;
  if (response.headersSent) return void response.destroy();
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  response.writeHead(status, { 'content-type': 'text/plain', ...(status === 503 && { 'retry-after': '1' }) });
  response.end(status === 503 ? 'Service Unavailable\n' : 'Internal Server Error\n');
}

/**
 * Serves a module's `node:http` handler, Express app or router, or Koa or Fastify app. A request is pinned until
 * its response ends or aborts, and waits through a hold.
 *
 * @example
 * http.createServer(httpHandler(agent, 'app')).listen(3000);
 * expressApp.use(httpHandler(agent, 'routes'));
 */
export function httpHandler(agent: Agent, module: string, options: HttpOptions = {}): HttpHandler {
  checkAdapter('httpHandler', agent, module, options, ['export', 'label', 'key', 'onError', 'convert']);
  const { export: name = 'default', label = labelOf, key, onError = printError, convert } = options;
  agent.serves({
    adapter: convert ? 'rootswap run' : 'httpHandler',
    module,
    names: [name],
    expected: convert ? `a fetch handler, a Hono app, ${kinds}` : kinds,
    fits: (value) => isCallable(convert?.(value) ?? value) || isFastify(value) || isKoa(value),
  });

  const fail = (error: unknown, request: IncomingMessage, response: ServerResponse, next?: Next): void => {
    // To Express, no error means "go on".
    if (next) return next(error || new Error('The handler threw or rejected with no reason.'));
    answer(response, 500);
    onError(error, request);
  };

  const misfit = (): Error => notAHandler(module, name, expected);

  const serve = (pin: Pin, request: IncomingMessage, response: ServerResponse, next?: Next): void => {
    request.rootswap = pin;
    try {
      const result = new Exchange(pin, response).run(() => {
        const exported = exportOf(pin.module(module), name);
        const handler = handlerOf(convert ? convert(exported) : exported);
        if (!handler) throw misfit();
        (pin as Operation).servedBy(exported, request);
        if (next && agent.trying) next = blaming(pin as Operation, next);
        if (next && isExpressApp(handler)) {
          mountApp(handler, request, adapter.mountpath);
          next = restoring(request, response, next);
        }
        return handler(request, response, next);
      });
      if (result instanceof Promise) {
        result.then(
          (value) => unanswered(value, response) && fail(misfit(), request, response, next),
          (error: unknown) => fail(error, request, response, next),
        );
      } else if (unanswered(result, response)) throw misfit();
    } catch (error) {
      fail(error, request, response, next);
    }
  };

  const adapter = mountable((request, response, next) => {
    // Two adapters on one request must not see two generations, nor wait for a hold that the first prevents.
    const operation = { label: label(request), within: request.rootswap };
    if (agent.trying) addRouting(operation, request.headers, () => key?.(request));
    const pin = agent.tryPin(operation);
    if (pin) return serve(pin, request, response, next);
    agent.acquire(operation).then(
      (pin) => (response.destroyed ? pin.release() : serve(pin, request, response, next)),
      () => answer(response, 503),
    );
  });
  return adapter;
}
