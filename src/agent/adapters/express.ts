// What Express's `app.use` does for a sub-app, done for an app that is known only when a request comes.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Operation } from '../pin.js';
import { type ExpressApp, type HttpHandler, isExpressApp, type Next } from './kinds.js';

const parents = new WeakMap<ExpressApp, WeakSet<ExpressApp>>();

/** `app.use` tells its path only to what has an app's `handle`, `set` and `emit`. */
export function mountable(handler: HttpHandler): HttpHandler & { mountpath: unknown } {
  return Object.assign(handler, { mountpath: '/', handle: handler, set() {}, emit() {} });
}

/** Makes `app` inherit the settings, engines and prototypes of the app that the request is in. */
export function mountApp(app: ExpressApp, request: IncomingMessage, mountpath: unknown): void {
  const parent = (request as { app?: unknown }).app;
  if (!isExpressApp(parent) || parent === app || parents.get(app)?.has(parent)) return;
  parents.set(app, (parents.get(app) ?? new WeakSet()).add(parent));
  Object.assign(app, { mountpath, parent }).emit('mount', parent);
}

/** An Express app puts its own prototypes on the request and response. The host's later routes need theirs. */
export function restoring(request: IncomingMessage, response: ServerResponse, next: Next): Next {
  const [ofRequest, ofResponse] = [Object.getPrototypeOf(request), Object.getPrototypeOf(response)];
  return (error) => {
    Object.setPrototypeOf(request, ofRequest);
    Object.setPrototypeOf(response, ofResponse);
    next(error);
  };
}

/** Tells `operation` of an error that is passed to `next`. Two words there only skip handlers. */
export function blaming(operation: Operation, next: Next): Next {
  return (error) => {
    if (error && error !== 'route' && error !== 'router') operation.blame(error);
    return next(error);
  };
}
