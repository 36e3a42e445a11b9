import { keptPushes, withPushes } from '../../feed/state.js';
import { troublesOf } from '../../feed/troubles.js';
import type { RegistryTrouble } from '../../feed/types.js';
import { warningsOf } from '../../feed/warnings.js';
import type { PushRecord } from '../../model/push.js';
import type { InspectedOrchestrator, InspectedRegistry } from './inspected.js';

interface LastCommit {
  /** The term in which history was read. */
  epoch?: number | undefined;
  pushes: PushRecord[];
}

const lastCommits = new WeakMap<InspectedRegistry, LastCommit>();

/**
 * The record of the active generation's push, whose warnings outlast a restart. Pages ask every few seconds, so history
 * is read once in a term, and nobody waits for it.
 */
function lastCommitOf({ store, term }: InspectedOrchestrator, registry: InspectedRegistry): PushRecord[] {
  const last = lastCommits.get(registry) ?? { pushes: [] };
  const keep = (pushes: PushRecord[]): void => {
    last.pushes = pushes.filter(({ outcome }) => outcome === 'committed').slice(0, 1);
  };
  if (!lastCommits.has(registry)) {
    lastCommits.set(registry, last);
    registry.on('push', (push) => keep([push, ...last.pushes]));
  }
  if (last.epoch !== term?.epoch) {
    Object.assign(last, { epoch: term?.epoch, pushes: [] });
    // A store that does not answer ends the term, and the next one asks again.
    store.history(registry.name, keptPushes).then(
      (stored) => keep(withPushes(stored, last.pushes)),
      () => {},
    );
  }
  return last.pushes;
}

/** The worst that is wrong with a registry. */
export function troubleOf(
  orchestrator: InspectedOrchestrator,
  registry: InspectedRegistry,
): RegistryTrouble | undefined {
  const { name } = registry;
  const session = orchestrator.term?.find(name);
  if (!session) return undefined;
  const { targets, ...summary } = session.status();
  const warnings = warningsOf({ warnings: registry.warnings, pushes: lastCommitOf(orchestrator, registry) });
  const [worst] = troublesOf({ summary, targets, orders: session.orders.list(), warnings });
  if (worst) return { registry: name, tone: worst.tone, headline: worst.headline };
  const stuck = summary.waiting?.some(({ waitsFor }) => waitsFor === 'targets' || waitsFor === 'members');
  return stuck ? { registry: name, tone: 'warn', headline: 'A push is waiting' } : undefined;
}
