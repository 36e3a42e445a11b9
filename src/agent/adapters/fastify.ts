import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Agent } from '../agent.js';
import type { Pin } from '../pin.js';
import { type AdapterOptions, addRouting, checkAdapter, Exchange, labelOf, notAHandler } from './common.js';
import { exportOf, isPlainFunction } from './kinds.js';

interface Request {
  raw: IncomingMessage;
}
interface Reply {
  raw: ServerResponse;
}

/**
 * A Fastify route handler that calls a module's export. The route, its schema and its hooks stay the host's.
 *
 * @example
 * fastify.post('/quote', fastifyHandler(agent, 'routes', { export: 'quote' }));
 */
export function fastifyHandler(
  agent: Agent,
  module: string,
  options: AdapterOptions<IncomingMessage> = {},
): (request: Request, reply: Reply) => unknown {
  checkAdapter('fastifyHandler', agent, module, options);
  const { export: name = 'default', label = labelOf, key } = options;
  const expected = 'a (request, reply) function';
  agent.serves({ adapter: 'fastifyHandler', module, names: [name], expected, fits: isPlainFunction });

  const serve = (pin: Pin, instance: unknown, request: Request, reply: Reply): unknown => {
    request.raw.rootswap = pin;
    return new Exchange(pin, reply.raw).run(() => {
      const handler = exportOf(pin.module(module), name);
      if (typeof handler !== 'function') throw notAHandler(module, name, expected);
      return handler.call(instance, request, reply);
    });
  };

  return function (this: unknown, request, reply) {
    const operation = { label: label(request.raw), within: request.raw.rootswap };
    if (agent.trying) addRouting(operation, request.raw.headers, () => key?.(request.raw));
    const pin = agent.tryPin(operation);
    if (pin) return serve(pin, this, request, reply);
    return agent.acquire(operation).then(
      (pin) => {
        // A handler that returns nothing sends later. From a promise, Fastify must be told so with the reply.
        const result = serve(pin, this, request, reply);
        return result === undefined ? reply : result;
      },
      (error: Error) => Promise.reject(Object.assign(error, { statusCode: 503 })),
    );
  };
}
