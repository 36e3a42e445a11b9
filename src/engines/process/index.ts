// `rootswap/process`: runs an unchanged Node app, with a process for each generation.
import type { ProcessEngineOptions } from './options.js';
import { resolveOptions } from './options.js';
import { Supervisor } from './supervisor.js';
import type { Engine } from '../engine.js';

export type { ProcessEngineOptions };

export interface ProcessEngine extends Engine {
  /**
   * Runs `entry` from the disk of `base` until the first generation takes over its ports. Resolves once it is
   * ready or has been replaced, and rejects with the app's own error text.
   */
  startFallback(entry: string): Promise<void>;
  close(): Promise<void>;
  /** After `close`: how many requests outlasted `shutdownTimeoutMs` and never finished. */
  readonly cutRequests: number;
}

/**
 * An engine for what `push(dir, { app })` builds.
 *
 * @example
 * const agent = await connect({ engine: processEngine({ base: '/srv/shop', ready: '/health' }) });
 */
export function processEngine(options: ProcessEngineOptions = {}): ProcessEngine {
  return new Supervisor(resolveOptions(options));
}
