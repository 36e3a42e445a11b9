import type { RegistrySession } from '../../orchestrator/session.js';
import { hasEnded } from '../../model/order.js';
import type { SimulatedTarget } from '../target.js';
import type { PromiseName } from '../simulation.js';
import type { Facts } from './facts.js';

type Shortfall = [PromiseName, string];

const isLeased = ({ orders }: RegistrySession, generation: number): boolean =>
  orders.list().some((order) => !hasEnded(order.state) && order.generation === generation);

/** The first thing that keeps a healed fleet from being at rest on the last commit. */
export function shortfallOf(
  facts: Facts,
  session: RegistrySession | undefined,
  targets: readonly SimulatedTarget[],
): Shortfall | undefined {
  if (!session || facts.leases.has(session.term.epoch + 1)) return ['P3', 'no orchestrator leads'];
  const { generations, candidate, scheduler, fleet, settings } = session;
  if (candidate) return ['P3', `the push of generation ${candidate.generation} is still ${candidate.state}`];
  if (scheduler.size > 0) return ['P3', 'a push is still waiting'];
  if ((generations.committed?.generation ?? 0) !== facts.last)
    return ['P3', 'the leader lacks the last commit'];
  if (generations.state === 'broken') return ['P4', 'the registry is still broken'];

  for (const { name, run, alive, generation } of targets) {
    if (!alive || run!.closing) return ['P3', `${name} is not running`];
    const { runtime, serving, dismissal } = run!;
    if (dismissal) return ['P3', `${name} was ${dismissal.code}`];
    const seen = fleet.find(name);
    if (!runtime.online || !seen || !fleet.connected.has(seen)) return ['P3', `${name} is not connected`];
    if ((generation ?? 0) !== facts.last)
      return ['P3', `${name} runs generation ${generation}, not ${facts.last}`];
    if (!fleet.available.has(seen) || seen.broken || (seen.root?.generation ?? null) !== generation) {
      return ['P3', `status shows ${name} as ${seen.status().state} on generation ${seen.root?.generation}`];
    }
    if (runtime.gate.held) return ['P7', `${name} is still held`];
    if (runtime.gate.queued > 0 && generation) return ['P7', `operations still wait on ${name}`];
    if (!runtime.actor.getSnapshot().matches({ slot: 'free' }))
      return ['P5', `${name} still has a candidate`];
    for (const root of serving.roots.keys()) {
      if (root !== serving.active && !isLeased(session, root.generation))
        return ['P5', `${name} has not disposed of generation ${root.generation}`];
    }
  }
  const spare = generations.ledger.live.filter(
    ({ generation, pins }) => pins === 0 && generations.find(generation)?.retention !== 'explicit',
  );
  if (spare.length > settings.keep) return ['P5', `the leader keeps ${spare.length} generations`];
  return undefined;
}
