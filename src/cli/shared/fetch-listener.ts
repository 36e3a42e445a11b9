import { getRequestListener } from '@hono/node-server';
import { isResponse, notAHandler } from '../../agent/adapters/common.js';
import { hasFetch, isPlainFunction } from '../../agent/adapters/kinds.js';

type Fetch = Parameters<typeof getRequestListener>[0];

/** The listener's request only imitates a `Request`, so `new Request(request)` and `fetch(request)` reject it. */
function realRequest(request: Request): Request {
  const { url, method, headers, signal } = request;
  // No `Request` can have this method.
  if (method === 'TRACE') return request;
  // The body is read only on demand, since a Hono app may read Node's request instead.
  async function* chunks(): AsyncGenerator<Uint8Array> {
    yield* request.body!;
  }
  const body = method === 'GET' || method === 'HEAD' ? null : chunks();
  return new Request(url, { method, headers: [...headers], signal, body, duplex: 'half' });
}

/** Makes a `(request, response)` function of an export that is a fetch handler, and leaves any other as it is. */
export function fetchListeners(module: string, name: string): (exported: unknown) => unknown {
  const checked = (result: unknown): unknown => {
    if (result instanceof Promise) return result.then(checked);
    if (isResponse(result)) return result;
    const given = result === undefined ? 'nothing' : `a value of type ${typeof result}`;
    const expected = `a function that returns a Response, or takes (request, response). It returned ${given}`;
    throw notAHandler(module, name, expected);
  };
  const errorHandler = (error: unknown): never => {
    throw error;
  };

  const listeners = new WeakMap<object, unknown>();
  return (exported) => {
    const app = exported as Fetch & { fetch: Fetch };
    const known = listeners.get(app);
    if (known) return known;
    // A handler of Node's kind needs its second parameter, so a function without one is a fetch handler.
    const isFunction = typeof exported === 'function';
    if (isFunction ? app.length >= 2 || !isPlainFunction(app) : !hasFetch(app)) return exported;
    const fetch = isFunction ? app : app.fetch.bind(app);
    const answer: Fetch = (request, env) => checked(fetch(realRequest(request), env));
    const listener = getRequestListener(answer, { overrideGlobalObjects: false, errorHandler });
    listeners.set(app, listener);
    return listener;
  };
}
