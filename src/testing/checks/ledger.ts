import type { Ledger } from '../../../machines/ledger.js';
import type { RegistrySession } from '../../orchestrator/session.js';
import type { Simulation } from '../simulation.js';
import type { Facts } from './facts.js';

const checked = new WeakMap<RegistrySession, Ledger>();

/** Checks that a leader holds exactly the artifacts that its generations need, and has forgotten no commit. */
export function checkLedger(simulation: Simulation, facts: Facts, session: RegistrySession): void {
  const { generations, term } = session;
  const { ledger, committed, entries } = generations;
  if (term.failure || checked.get(session) === ledger) return;
  checked.set(session, ledger);

  const known = committed?.generation ?? 0;
  if (known < facts.confirmed && !facts.leases.has(term.epoch + 1)) {
    simulation.violated('P3', `The leader is on generation ${known}, and ${facts.confirmed} was confirmed.`);
  }
  if (committed && facts.commits.get(known)?.digest !== committed.digest) {
    simulation.violated('P4', `The leader shows generation ${known}, which the store lacks.`);
  }
  const manifests = generations.status().map(({ generation }) => generations.find(generation)!.manifest);

  const needed = new Set(manifests.flatMap(({ modules }) => modules.map(({ artifact }) => artifact)));
  for (const digest of (ledger.pending ?? ledger.quarantined)?.registrations ?? []) needed.add(digest);
  if ([...needed].some((digest) => !entries.has(digest))) {
    simulation.violated('P5', 'The leader released an artifact that a generation needs.');
  }
  if (entries.size > needed.size)
    simulation.violated('P5', 'The leader keeps an artifact that nothing needs.');
}
