// When `rootswap supervise` may start the app on its disk, which runs outside any root of the agent.
import { maxDelayMs } from '../model/clock.js';
import type { Failure } from '../model/errors.js';
import { cacheOf, createRuntime, startAgent, type Starting } from './connect.js';
import { refusals } from './link.js';
import { type ConnectOptions, resolveOptions } from './options.js';

export interface Fallback {
  /** Starts the code on disk, which is to yield to the first generation. `why` is a sentence. Called at most once. */
  start(why: string): void;
  /** The token was refused while no generation is active. The code on disk must stop. */
  refused(failure: Failure): void;
}

/**
 * Like `connect()`, but starts `fallback` if the registry is empty, or if no orchestrator answers and the cache
 * holds nothing. It then dials for as long as it takes. `agent` can be listened to and closed meanwhile.
 */
export async function connectWithFallback(options: ConnectOptions, fallback: Fallback): Promise<Starting> {
  const settings = resolveOptions(options);
  if (settings.holdsWithoutLease) return startAgent(await createRuntime(settings));

  // A cached generation that fails to start is no reason to run code that may be older still.
  const cached = await (await cacheOf(settings))?.read().then(Boolean, () => false);
  const runtime = await createRuntime(cached ? settings : { ...settings, connectTimeoutMs: maxDelayMs });
  const { actor, events, link, roots } = runtime;
  let started = false;
  let refused = false;
  const start = (why: string): void => {
    if (started || refused || roots.active) return;
    started = true;
    fallback.start(why);
  };
  const refuse = (failure: Failure): void => {
    if (refused || roots.active || !refusals.includes(failure.code)) return;
    refused = true;
    fallback.refused(failure);
  };
  events.on('connect', () => {
    if (link.welcome?.floor === 0) start(`The registry ${settings.registry} is empty.`);
  });
  events.on('warning', refuse);
  events.on('dismissed', refuse);
  actor.subscribe((snapshot) => {
    // The agent's link reaches `waiting` only once every address has been tried.
    if (!cached && snapshot.matches({ life: 'starting', link: 'waiting' }))
      start(`No orchestrator answers at ${settings.addresses.join(', ')}, and no generation is cached.`);
  });
  return startAgent(runtime);
}
