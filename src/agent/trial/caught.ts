import { errorMonitor, type EventEmitter } from 'node:events';
import { expressLayer, watchFastify } from '../../model/http-failures.js';
import { intercept, spy } from '../../model/spy.js';
import { blaming } from '../adapters/express.js';
import { hasFetch, isFastify, isKoa, type Next } from '../adapters/kinds.js';
import type { Operation } from '../pin.js';

type HonoContext = { env?: { incoming?: object }; req?: { raw?: object } };

/** Finds the errors behind a candidate's 5xx. A framework answers for its routes, so no adapter sees them throw. */
export class Caught {
  readonly #operations = new WeakMap<object, Operation>();
  /** Each app or prototype that is watched, and how to leave it as it was. */
  readonly #watched = new Map<object, (() => void)[]>();
  #stopped = false;

  follow(operation: Operation, app: unknown, request: object): void {
    // An operation may be handed to its adapter just after the trial's end.
    if (this.#stopped) return;
    this.#operations.set(request, operation);
    if (isFastify(app)) this.#watch(watchFastify, () => [watchFastify(this.#note)]);
    else if (isKoa(app)) this.#watch(app, () => [this.#watchKoa(app as unknown as EventEmitter)]);
    else if (hasFetch(app)) this.#watch(app as object, () => [this.#watchHono(app as object)]);
    else if (typeof app === 'function')
      for (const layer of expressLayer(app)) this.#watch(layer, () => this.#watchExpress(layer));
  }

  stop(): void {
    this.#stopped = true;
    for (const undo of [...this.#watched.values()].flat()) undo();
    this.#watched.clear();
  }

  readonly #note = (error: unknown, request: unknown): void => {
    this.#operations.get(request as object)?.blame(error);
  };

  #watch(subject: object, begin: () => (() => void)[]): void {
    if (!this.#watched.has(subject)) this.#watched.set(subject, begin());
  }

  /** A listener for `error` would take the place of Koa's own, which prints it. */
  #watchKoa(app: EventEmitter): () => void {
    const listener = (error: unknown, context?: { req?: object }): void => this.#note(error, context?.req);
    app.on(errorMonitor, listener);
    return () => void app.off(errorMonitor, listener);
  }

  #watchHono(app: object): () => void {
    return spy(app, 'errorHandler', (error, context) => {
      const { env, req } = (context ?? {}) as HonoContext;
      for (const request of [req?.raw, env?.incoming]) this.#note(error, request);
    });
  }

  /** Whatever a handler throws, rejects with or passes on goes to its `next`. */
  #watchExpress(layer: object): (() => void)[] {
    const change = (args: unknown[]): unknown[] => {
      const [request, response, next] = args as [object, object, Next];
      const operation = this.#operations.get(request);
      return operation ? [request, response, blaming(operation, next)] : args;
    };
    return ['handle_request', 'handleRequest'].map((name) => intercept(layer, name, change));
  }
}
