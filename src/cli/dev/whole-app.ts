// `dev --app`: this process is both the orchestrator and the app's supervisor.
import path from 'node:path';
import type { Agent } from '../../agent/index.js';
import { invalidOption } from '../../model/options.js';
import type { OrchestratorOptions } from '../../orchestrator/api/orchestrator.js';
import { appEngine, type AppFlags } from '../shared/app-options.js';
import type { Local } from '../shared/local.js';

/** A browser tab's WebSocket would otherwise keep the code of earlier saves, and its timers, running. */
const drainTimeoutMs = 2000;

/**
 * A stored generation would be the first thing that the new target runs, and it is the code from last time.
 * The folder is the truth here, so nothing is stored.
 */
export function withoutHistory(options: OrchestratorOptions): OrchestratorOptions {
  if (options.store === undefined || options.store === 'memory') return { ...options, store: 'memory' };
  const message =
    '`dev --app` starts from the folder each time and keeps its generations in memory, so --store and ROOTSWAP_STORE do not apply.';
  throw invalidOption(message, 'start');
}

/** Shared paths lie in the watched folder, where each write by the app would count as a save and restart it. */
export function sharedGlobs(dir: string, { shared = [] }: AppFlags): string[] {
  return shared.flatMap((given) => {
    const name = path.relative(dir, path.resolve(dir, given)).replaceAll(path.sep, '/');
    const glob = name.replace(/[!()*+?@[\]{|}]/g, '\\$&');
    return [glob, `${glob}-{wal,shm,journal}`];
  });
}

export async function joinAsApp(local: Local, args: string[], flags: AppFlags): Promise<Agent> {
  const { connect } = await import('../../agent/index.js');
  const { url, tokens, tls, registry, dir } = local;
  const engine = await appEngine(dir!, args, {
    ...flags,
    startAhead: true,
    drainTimeoutMs: flags.drainTimeoutMs ?? drainTimeoutMs,
  });
  return connect({ url, token: tokens.agent, tls, registry, name: 'app', onLeaseLost: 'serve', engine });
}
