import { Agent } from './agent.js';
import type { Cache } from './cache.js';
import { type AgentSettings, type ConnectOptions, resolveOptions } from './options.js';
import { Runtime } from './runtime.js';

/**
 * Makes this process a target. Resolves once it is connected, or serving from `cacheDir` or `fallback`.
 *
 * @example
 * const agent = await connect({ url, token, registry: 'shop', base: './logic' });
 * await agent.run((root) => root.module('pricing').quote(order));
 */
export async function connect(options: ConnectOptions = {}): Promise<Agent> {
  const { agent, connected } = startAgent(await createRuntime(resolveOptions(options)));
  await connected;
  return agent;
}

export async function cacheOf({ cacheDir, registry }: AgentSettings): Promise<Cache | undefined> {
  return cacheDir === undefined ? undefined : new (await import('./cache.js')).AgentCache(cacheDir, registry);
}

export async function createRuntime(settings: AgentSettings): Promise<Runtime> {
  const { base, originals, keepInstances } = settings;
  const engine =
    settings.engine ??
    (await import('../engines/node/index.js')).nodeEngine({ base, originals, keepInstances });
  return new Runtime(settings, engine, await cacheOf(settings));
}

/** An agent that is still connecting. If `connected` rejects, the agent has been closed. */
export interface Starting {
  agent: Agent;
  connected: Promise<void>;
}

export function startAgent(runtime: Runtime): Starting {
  const agent = new Agent(runtime);
  const connected = runtime.start().catch(async (error: unknown) => {
    // The first cause is the one reported.
    await agent.close().catch(() => {});
    throw error;
  });
  return { agent, connected };
}
