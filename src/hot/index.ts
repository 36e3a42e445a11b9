// What `rootswap/hot` does outside rootswap, in a unit test say. In a target, the engine answers the import.
import type { Activation, Cleanup, Disposer, ProbeOptions, StateOptions } from './types.js';

export type { OrderContext } from '../model/order.js';
export type { Activation, Cleanup, Disposer, Migration, ProbeOptions, StateOptions } from './types.js';

const values = new Map<string, unknown>();

/** Fires when this instance of the module is discarded, or is replaced and its last operation has ended. */
export const signal: AbortSignal = new AbortController().signal;

/**
 * A value that is made once and handed to every generation that asks for `key`.
 *
 * @example
 * const pool = state('pool', () => createPool(), (pool) => pool.end());
 */
export function state<T>(key: string, init: () => T, options?: Disposer<T> | StateOptions<T>): T;
export function state(key: string, init: () => unknown): unknown {
  if (!values.has(key)) values.set(key, init());
  return values.get(key);
}

/**
 * Runs `start` at the swap, and never for a refused candidate. The clean-up that it returns runs once, before
 * the module's successor starts. Outside rootswap, `start` runs once the module has loaded.
 *
 * @example
 * onActivate(() => {
 *   const timer = setInterval(tick, 1000);
 *   return () => clearInterval(timer);
 * });
 */
export function onActivate(start: Activation): void {
  queueMicrotask(() => void start(signal));
}

/**
 * Runs `cleanup` once this instance of the module has drained: it is replaced and its last operation has ended,
 * or its candidate is refused. Outside rootswap it never runs.
 *
 * @example
 * const app = await NestFactory.create(AppModule);
 * onDispose(() => app.close());
 */
export function onDispose(cleanup: Cleanup): void;
export function onDispose(): void {}

/**
 * The generation that this instance of the module serves, or last served. In a candidate it is the candidate's.
 * In an app's process it is `ROOTSWAP_GENERATION`. It is null in the `fallback`, and outside rootswap.
 *
 * @example
 * logger.info({ generation: generation() }, 'order placed');
 */
export function generation(): number | null {
  return Number(process.env['ROOTSWAP_GENERATION']) || null;
}

/**
 * Runs `check` once the candidate has loaded. If it throws, rejects, returns `false` or takes too long, the
 * push is refused. Outside rootswap it never runs.
 *
 * @example
 * probe(async () => assert((await quote(sample)) > 0));
 */
export function probe(check: (signal: AbortSignal) => unknown, options?: ProbeOptions): void;
export function probe(): void {}
