import { Agent } from './agent.js';
import { type ConnectOptions, resolveOptions } from './options.js';
import { Runtime } from './runtime.js';

/**
 * Makes this process a target. Resolves once it is connected, or serving from `cacheDir`.
 *
 * @example
 * const agent = await connect({ url, token, registry: 'shop', base: './logic' });
 * await agent.run((root) => root.module('pricing').quote(order));
 */
export async function connect(options: ConnectOptions = {}): Promise<Agent> {
  const settings = resolveOptions(options);
  const { base, originals, keepInstances, cacheDir, registry } = settings;
  const engine =
    settings.engine ??
    (await import('../engines/node/index.js')).nodeEngine({ base, originals, keepInstances });
  const cache =
    cacheDir === undefined ? undefined : new (await import('./cache.js')).AgentCache(cacheDir, registry);
  const runtime = new Runtime(settings, engine, cache);
  const agent = new Agent(runtime);
  try {
    await runtime.start();
  } catch (error) {
    // The first cause is the one reported.
    await agent.close().catch(() => {});
    throw error;
  }
  return agent;
}
