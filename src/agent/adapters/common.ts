// adapters/ hands a server's requests and messages to swapped modules, as one operation each.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { canaryHeader } from '../../model/canary.js';
import { RootswapError } from '../../model/errors.js';
import { checkOptions, invalidOption } from '../../model/options.js';
import type { Agent } from '../agent.js';
import type { Key, Operation, OperationOptions, Pin } from '../pin.js';
import { watchAbandoned, weakly } from './abandoned.js';

export interface AdapterOptions<Request> {
  /** The export to call. Default `default`. */
  export?: string | undefined;
  /** Names the operation in status. Default: the method and the path, without its query. */
  label?: ((request: Request) => string) | undefined;
  /** During a canary, requests with one key go to one side. It is called only then. Default: none. */
  key?: ((request: Request) => Key | string[]) | undefined;
}

/** Adds to an operation what a trial chooses its side by. */
export function addRouting(
  operation: OperationOptions,
  headers: IncomingMessage['headers'] | Headers | undefined,
  keyOf: () => unknown,
): void {
  operation.keyOf = keyOf;
  operation.secret =
    typeof headers?.get === 'function'
      ? headers.get(canaryHeader)
      : headers && Reflect.get(headers, canaryHeader);
}

export function checkAdapter(
  adapter: string,
  agent: Agent,
  module: unknown,
  options: object,
  known: readonly string[] = ['export', 'label', 'key'],
): void {
  if (typeof agent?.tryPin !== 'function' || typeof module !== 'string') {
    throw invalidOption(`${adapter} takes an agent, from await connect(), and a module's name.`, 'start');
  }
  checkOptions(adapter, options, known, 'start');
  for (const name of ['label', 'key', 'onError']) {
    const given: unknown = Reflect.get(options, name);
    if (given !== undefined && typeof given !== 'function') {
      throw invalidOption(`The ${name} of ${adapter} must be a function.`, 'start');
    }
  }
}

/** By its tag, since reading the global `Response` loads Node's fetch, and packages have their own. */
export const isResponse = (value: unknown): boolean =>
  (value as { [Symbol.toStringTag]?: string } | undefined)?.[Symbol.toStringTag] === 'Response';

/** A query may hold secrets, and labels are shown to viewers. */
export function labelOf({
  method,
  url = '',
}: {
  method?: string | undefined;
  url?: string | undefined;
}): string {
  const query = url.indexOf('?');
  return `${method} ${query === -1 ? url : url.slice(0, query)}`;
}

export function notAHandler(module: string, name: string, expected: string): RootswapError {
  const message = `The export ${name} of ${module} must be ${expected}.`;
  return new RootswapError('unknown-export', 'call', message, { module });
}

/** An error of the user's that no caller is left to take. Servers print these, and so does this. */
export const printError = (error: unknown): void => console.error(error);

/** Whether someone listens for an event that a closed exchange never emits. Node has one `finish` listener itself. */
const awaitsClient = (response: ServerResponse): boolean =>
  (!response.req.readableEnded && response.req.listenerCount('end') > 0) ||
  response.listenerCount('drain') > 0 ||
  (!response.writableFinished && response.listenerCount('finish') > 1);

/** Keeps a pin until both the response and the handler have ended, or the handler can never continue. */
export class Exchange {
  readonly #pin: Operation;
  #open = 2;
  #failed = false;
  #unwatch: (() => void) | undefined;

  constructor(pin: Pin, response: ServerResponse) {
    this.#pin = pin as Operation;
    this.#pin.stoppable = response;
    // A pipelined response that has no socket yet never closes if the connection is lost.
    const socket = response.socket ? undefined : response.req.socket;
    const closed = (): void => {
      socket?.off('close', closed);
      response.off('close', closed);
      this.end(this.#pin.answered(response.statusCode, response));
      if (this.#open > 0) this.#unwatch = watchAbandoned(this, pin, weakly(response, awaitsClient));
    };
    if (response.destroyed || socket?.destroyed) closed();
    else {
      response.on('close', closed);
      socket?.setMaxListeners(0).on('close', closed);
    }
  }

  end(failed: boolean): void {
    this.#failed ||= failed;
    if (--this.#open > 0) return;
    this.#unwatch?.();
    this.#pin.release(this.#failed);
  }

  /** Runs the handler, and gives its result or error back unchanged. */
  run<T>(handler: () => T): T | Promise<Awaited<T>> {
    let result: T;
    try {
      result = handler();
    } catch (error) {
      return this.#fail(error);
    }
    if (!(result instanceof Promise)) return (this.end(false), result);
    return result.then(
      (value: Awaited<T>) => (this.end(false), value),
      (error: unknown) => this.#fail(error),
    );
  }

  #fail(error: unknown): never {
    this.#pin.blame(error);
    this.end(true);
    throw error;
  }
}
