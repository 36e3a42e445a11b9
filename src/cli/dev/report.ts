import type { TargetStatus } from '../../model/api.js';
import type { Registry } from '../../orchestrator/api/orchestrator.js';
import { note, printJson, showFailure, style, warn } from '../shared/output.js';
import { showResult } from '../shared/pushing.js';
import { showRefusal, TrialView } from '../shared/trial-view.js';

/** One JSON line for each push, warning and change of a target. */
export function reportAsJson(registry: Registry): void {
  for (const type of ['push', 'target', 'warning'] as const)
    registry.on(type, (data) => printJson({ type, data }));
}

function standing({ state, link, failure }: TargetStatus): string {
  if (state === 'closed') return 'left';
  if (link === 'lost') return 'was lost';
  return state === 'broken' && failure ? failure.message : 'joined';
}

/** Says what a developer waits to hear: each generation, each refusal, and who comes and goes. */
export function report(registry: Registry): void {
  const shown = new Map<string, string>();
  const failing = new Set<string>();
  let lastRefused = false;
  // The app writes to this terminal too, so nothing can be redrawn.
  const trial = new TrialView('lines');
  registry.on('canary', (status) => trial.update(status));
  // Each warning comes as an event too.
  registry.on('swap', (result) => showResult({ ...result, warnings: [] }));
  registry.on('warning', ({ target, message }) => {
    // A target that cannot load the code fails in the same way at each retry.
    if (target === undefined || shown.get(target) !== message) warn(message);
  });
  registry.on('unknown', ({ generation }) =>
    warn(`Whether generation ${generation} was committed is not yet known.`),
  );
  registry.on('push', ({ kind, outcome, failure, generation, canary }) => {
    if (canary) trial.stop();
    if (failure?.code === 'superseded' || failure?.code === 'closed') return;
    if (failure) showRefusal(failure, canary);
    else if (outcome === 'unchanged' && lastRefused)
      note(`The folder matches generation ${generation} again.`);
    else if (kind === 'rollback' && outcome === 'committed')
      note(style('dim', 'The folder was not rolled back. Its next change pushes all of it again.'));
    lastRefused = failure !== undefined;
  });
  registry.on('target', (target) => {
    const now = standing(target);
    if (target.link === 'handshaking' || shown.get(target.name) === now) return;
    // A retry has mended nothing yet.
    if (now === 'joined' && target.state === 'preparing' && failing.has(target.name)) return;
    failing.delete(target.name);
    const known = shown.delete(target.name);
    if (target.state !== 'closed') shown.set(target.name, now);
    if (target.failure?.message === now) {
      failing.add(target.name);
      showFailure(target.failure, 'broken');
    } else if (now === 'joined') note(style('dim', `${target.name} ${known ? 'is back' : now}`));
    else if (known) note(style(now === 'left' ? 'dim' : 'yellow', `${target.name} ${now}`));
  });
}
