import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Agent } from '../agent.js';
import type { Pin, Root } from '../pin.js';
import {
  type AdapterOptions,
  checkAdapter,
  Exchange,
  isResponse,
  labelOf,
  notAHandler,
  printError,
} from './common.js';

declare module 'node:http' {
  interface IncomingMessage {
    /** Set by rootswap's adapters: the request's generation and signal. */
    rootswap?: Root;
  }
}

type Next = (error?: unknown) => void;
export type HttpHandler = (request: IncomingMessage, response: ServerResponse, next?: Next) => unknown;

export interface HttpOptions extends AdapterOptions<IncomingMessage> {
  /** Told of a handler's error when there is no `next` to take it. Default: `console.error`. */
  onError?: ((error: unknown, request: IncomingMessage) => void) | undefined;
  /** @internal Makes a handler of an export that is none. */
  convert?: ((exported: unknown) => unknown) | undefined;
}

interface FastifyInstance {
  ready(): PromiseLike<unknown>;
  routing: HttpHandler;
}

const expected =
  'a (request, response) function, an Express app or a Fastify instance. ' +
  'What returns a Response is for fetchHandler, or for `rootswap run` if it has one parameter';

/** A fetch handler in the wrong adapter would leave its request waiting, and pinned, for good. */
const unanswered = (result: unknown, response: ServerResponse): boolean =>
  !response.headersSent && isResponse(result);

const readied = new WeakSet<object>();

function route(app: FastifyInstance, request: IncomingMessage, response: ServerResponse): unknown {
  if (readied.has(app)) return app.routing(request, response);
  return Promise.resolve(app.ready()).then(() => (readied.add(app), app.routing(request, response)));
}

function answer(response: ServerResponse, status: 500 | 503): void {
  if (response.writableEnded) return;
  if (response.headersSent) return void response.destroy();
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  response.writeHead(status, { 'content-type': 'text/plain', ...(status === 503 && { 'retry-after': '1' }) });
  response.end(status === 503 ? 'Service Unavailable\n' : 'Internal Server Error\n');
}

/**
 * Serves a module's `node:http` handler, Express app or router, or Fastify instance. A request is pinned until
 * its response ends or aborts, and waits through a hold.
 *
 * @example
 * http.createServer(httpHandler(agent, 'app')).listen(3000);
 * expressApp.use(httpHandler(agent, 'routes'));
 */
export function httpHandler(agent: Agent, module: string, options: HttpOptions = {}): HttpHandler {
  checkAdapter('httpHandler', agent, module, options, ['export', 'label', 'onError', 'convert']);
  const { export: name = 'default', label = labelOf, onError = printError, convert } = options;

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
        const exported: unknown = pin.module(module)[name];
        const handler = convert ? convert(exported) : exported;
        if (typeof handler === 'function') return (handler as HttpHandler)(request, response, next);
        const app = handler as Partial<FastifyInstance> | undefined;
        if (typeof app?.routing === 'function') return route(app as FastifyInstance, request, response);
        throw misfit();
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

  return (request, response, next) => {
    // Two adapters on one request must not see two generations, nor wait for a hold that the first prevents.
    const operation = { label: label(request), within: request.rootswap };
    const pin = agent.tryPin(operation);
    if (pin) return serve(pin, request, response, next);
    agent.acquire(operation).then(
      (pin) => (response.destroyed ? pin.release() : serve(pin, request, response, next)),
      () => answer(response, 503),
    );
  };
}
