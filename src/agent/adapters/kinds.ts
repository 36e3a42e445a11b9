// Tells the frameworks' apps apart by their shape, since the agent imports none of them.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Exports } from '../../engines/engine.js';

export type Next = (error?: unknown) => void;
export type HttpHandler = (request: IncomingMessage, response: ServerResponse, next?: Next) => unknown;

export interface FastifyApp {
  ready(): PromiseLike<unknown>;
  close(): PromiseLike<unknown>;
  routing: HttpHandler;
}

export interface ExpressApp extends HttpHandler {
  mountpath: unknown;
  parent: unknown;
  emit(event: 'mount', parent: unknown): void;
}

interface KoaApp {
  callback(): HttpHandler;
}

const has = (value: unknown, method: string): boolean =>
  typeof (value as Exports | null | undefined)?.[method] === 'function';

/** tsc and Babel compile `export default` to `exports.default`, which Node leaves one level down. */
export function exportOf(exports: Exports, name: string): unknown {
  const value = exports[name];
  return name === 'default' && value?.__esModule && !isServable(value) ? value.default : value;
}

/** Some modules mark the app itself, as in `module.exports = app; app.__esModule = true`. */
const isServable = (value: Exports): boolean =>
  !('default' in value) && (typeof value === 'function' || hasFetch(value));

export const isFastify = (value: unknown): value is FastifyApp =>
  has(value, 'routing') && has(value, 'ready');
export const isKoa = (value: unknown): value is KoaApp =>
  has(value, 'callback') && has(value, 'createContext');
export const isExpressApp = (value: unknown): value is ExpressApp =>
  has(value, 'handle') && has(value, 'set') && has(value, 'emit');
export const hasFetch = (value: unknown): boolean => has(value, 'fetch');

const isClass = (value: unknown): boolean =>
  typeof value === 'function' && /^class\b[^(]/.test(Function.prototype.toString.call(value));
const isRouter = (value: unknown): boolean => has(value, 'handle') && has(value, 'use');

export const isCallable = (value: unknown): boolean => typeof value === 'function' && !isClass(value);
/** Express's apps and routers are functions too, but take only Node's request and response. */
export const isPlainFunction = (value: unknown): boolean => isCallable(value) && !isRouter(value);

/** What an export is, for the message that says why it cannot be served. */
export function describeKind(value: unknown): string {
  if (value === null) return 'null';
  if (isClass(value)) return 'a class';
  if (isFastify(value)) return 'a Fastify app';
  if (isKoa(value)) return 'a Koa app';
  if (has(value, 'getHttpAdapter'))
    return 'a NestJS app: await init(), and export getHttpAdapter().getInstance()';
  if (isRouter(value)) return 'an Express app or router';
  if (hasFetch(value)) return 'an object with a fetch method, which is for fetchHandler';
  if (value instanceof Promise) return 'a promise: await it';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}
