import type { IncomingMessage, ServerResponse } from 'node:http';
import { RootswapError } from '../../model/errors.js';
import type { Agent } from '../agent.js';
import { releaseWhenDropped } from '../iterator.js';
import type { Operation, Pin } from '../pin.js';
import { watchAbandoned } from './abandoned.js';
import { type AdapterOptions, addRouting, checkAdapter, Exchange, labelOf, notAHandler } from './common.js';
import { exportOf, hasFetch, isPlainFunction } from './kinds.js';

export type FetchHandler = (request: Request, ...rest: unknown[]) => Promise<Response>;

const labelOfUrl = ({ method, url }: Request): string =>
  labelOf({ method, url: url.slice(url.indexOf('/', url.indexOf('//') + 2)) });

/** The same response, whose body releases the pin when it ends, fails or is cancelled. */
function pinBody(response: Response, pin: Pin, signal: AbortSignal): Response {
  const operation = pin as Operation;
  // A server answers 500 for what is no response, and for `Response.error()`, whose status is 0.
  if (!response?.status) operation.blame(`${operation.label} gave no Response that can be sent`);
  const refused = operation.answered(response?.status || 500);
  if (!response?.body) return (pin.release(refused), response);
  const reader = response.body.getReader();
  const end = (failed = refused, error?: unknown): void => {
    signal.removeEventListener('abort', stop);
    pin.release(failed, error);
  };
  const cancel = (reason?: unknown): Promise<void> => {
    const cancelled = reader.cancel(reason).finally(() => end());
    return cancelled.finally(watchAbandoned(cancelled, pin));
  };
  let stopped = false;
  const stop = (): void => {
    stopped = true;
    cancel(signal.reason).catch(() => {});
  };
  operation.stoppable = { destroy: stop };
  if (signal.aborted || operation.stopped) stop();
  else signal.addEventListener('abort', stop);
  const body = new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await reader
          .read()
          .catch((error: unknown) => (end(true, error), Promise.reject(error)));
        // A body that was cut short must not look complete to its reader.
        if (stopped) throw new RootswapError('aborted', 'call', 'The response was stopped before its end.');
        if (!done) return controller.enqueue(value);
        end();
        controller.close();
      },
      cancel,
    },
    { highWaterMark: 0 },
  );
  releaseWhenDropped(body, pin);
  return new Response(body, response);
}

/** The handler's response. Once `signal` says that the client has left, a handler that cannot continue lets go. */
function responseOf(result: Response | Promise<Response>, pin: Pin, signal: AbortSignal): typeof result {
  if (!(result instanceof Promise)) return result;
  let unwatch: (() => void) | undefined;
  const left = (): void => void (unwatch = watchAbandoned(result, pin));
  if (signal.aborted) left();
  else signal.addEventListener('abort', left, { once: true });
  return result.finally(() => {
    signal.removeEventListener('abort', left);
    unwatch?.();
  });
}

/**
 * Serves a module's fetch handler, or its object with a `fetch` method, such as a Hono app. A request is pinned
 * until its response's body ends, and waits through a hold.
 *
 * @example
 * serve({ fetch: fetchHandler(agent, 'app'), port: 3000 });
 */
export function fetchHandler(
  agent: Agent,
  module: string,
  options: AdapterOptions<Request> = {},
): FetchHandler {
  checkAdapter('fetchHandler', agent, module, options);
  const { export: name = 'default', label = labelOfUrl, key } = options;
  const expected = 'a fetch handler, or an object with a fetch method';
  const fits = (value: unknown): boolean => hasFetch(value) || isPlainFunction(value);
  agent.serves({ adapter: 'fetchHandler', module, names: [name], expected, fits });

  return async (request, ...rest) => {
    // Hono's Node server passes these. Watching the response there spares wrapping its body in a stream.
    const { incoming, outgoing } = (rest[0] ?? {}) as {
      incoming?: IncomingMessage;
      outgoing?: ServerResponse;
    };
    const operation = { label: label(request), within: incoming?.rootswap };
    if (agent.trying) addRouting(operation, request.headers, () => key?.(request));
    const pin = agent.tryPin(operation) ?? (await agent.acquire(operation).catch(() => undefined));
    if (!pin) return new Response('Service Unavailable\n', { status: 503, headers: { 'retry-after': '1' } });
    const call = (): Response | Promise<Response> => {
      const app = exportOf(pin.module(module), name) as (FetchHandler & { fetch?: FetchHandler }) | undefined;
      (pin as Operation).servedBy(app, request);
      if (typeof app?.fetch === 'function') return app.fetch(request, ...rest);
      if (typeof app === 'function') return app(request, ...rest);
      throw notAHandler(module, name, expected);
    };
    if (incoming && typeof outgoing?.on === 'function') {
      incoming.rootswap = pin;
      return new Exchange(pin, outgoing).run(call);
    }
    try {
      return pinBody(await responseOf(call(), pin, request.signal), pin, request.signal);
    } catch (error) {
      pin.release(true, error);
      throw error;
    }
  };
}
