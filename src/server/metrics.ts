import type { RegistryStatus } from '../model/api.js';
import type { Traffic } from '../orchestrator/generations/traffic.js';
import type { InspectedOrchestrator, InspectedRegistry } from '../orchestrator/inspection/inspected.js';
import { Family, Histogram } from './exposition.js';
import type { Route } from './route.js';

export interface Measured extends Pick<InspectedOrchestrator, 'registries' | 'events'> {
  term:
    | { epoch: number; registries(): { status(): RegistryStatus; traffic: Pick<Traffic, 'totals'> }[] }
    | undefined;
}

const seconds = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];
/** From 1/8 ms to 33 s. Targets' histograms have a bound at each doubling, so these buckets are exact. */
const callBoundsMs = Array.from({ length: 19 }, (_, doublings) => 2 ** doublings / 8);

/** What is read off the registries at each scrape. A standby knows only that it does not lead. */
function present(orchestrator: Measured): Family[] {
  const gauge = (name: string, help: string): Family => new Family(`rootswap_${name}`, 'gauge', help);
  const families = {
    leader: gauge('leader', 'Whether this orchestrator leads.'),
    epoch: gauge('epoch', "The leader's epoch."),
    state: gauge('registry_state', "1 for the registry's state."),
    generation: gauge('generation', 'The last committed generation.'),
    queued: gauge('queued_pushes', 'Pushes that have not begun.'),
    targets: gauge('targets', 'Targets by state, link and generation.'),
    pins: gauge('draining_pins', 'Operations that keep a replaced generation alive.'),
    calls: new Family('rootswap_calls_total', 'counter', 'Operations begun on targets.'),
    errors: new Family('rootswap_call_errors_total', 'counter', 'Operations that failed on targets.'),
    durations: new Family('rootswap_call_duration_seconds', 'histogram', 'Operations timed during trials.'),
    share: gauge('canary_share', 'The share of operations that a candidate on trial gets, from 0 to 1.'),
  };
  const { term } = orchestrator;
  families.leader.add({}, Number(term !== undefined));
  if (term) families.epoch.add({}, term.epoch);
  for (const session of term?.registries() ?? []) {
    const { name: registry, state, generation, queued, targets, candidate } = session.status();
    families.state.add({ registry, state });
    families.generation.add({ registry }, generation ?? 0);
    families.queued.add({ registry }, queued);
    if (candidate?.canary)
      families.share.add({ registry, generation: candidate.generation }, candidate.canary.share / 100);
    for (const { state, link, generation, draining } of targets) {
      families.targets.add({ registry, state, link, generation: generation ?? 0 });
      for (const { generation, count } of draining) families.pins.add({ registry, generation }, count);
    }
    for (const [generation, { calls, errors, timed }] of session.traffic.totals) {
      families.calls.add({ registry, generation }, calls);
      families.errors.add({ registry, generation }, errors);
      if (!timed) continue;
      const { latency, totalMs } = timed;
      const buckets = callBoundsMs.map((ms) => [ms / 1000, latency.atMost(ms)] as const);
      families.durations.addHistogram({ registry, generation }, buckets, totalMs / 1000, latency.count);
    }
  }
  return Object.values(families);
}

/** `/metrics`. It holds registries' names and counts, and nothing of targets' names, code or callers. */
export function metricsRoute(orchestrator: Measured): Route {
  const pushes = new Family('rootswap_pushes_total', 'counter', 'Pushes and rollbacks by outcome.');
  const timed = new Map<string, Map<string, Histogram>>();
  const follow = (followed: InspectedRegistry): void => {
    const { name: registry } = followed;
    const phases = new Map<string, Histogram>();
    timed.set(registry, phases);
    // A series that starts at 1 shows no increase.
    for (const outcome of ['committed', 'unchanged', 'refused', 'unknown'])
      pushes.add({ registry, outcome }, 0);
    followed.on('unknown', () => pushes.add({ registry, outcome: 'unknown' }));
    followed.on('push', ({ outcome, timings }) => {
      pushes.add({ registry, outcome });
      if (outcome !== 'committed') return;
      for (const [phase, ms] of Object.entries(timings)) {
        if (!phases.has(phase)) phases.set(phase, new Histogram(seconds));
        phases.get(phase)!.observe(ms / 1000);
      }
    });
  };
  orchestrator.registries().forEach(follow);
  return {
    matches: (path) => path === '/metrics',
    close: orchestrator.events.on('registry', follow),
    answer({ response }) {
      const phases = new Family(
        'rootswap_push_phase_seconds',
        'histogram',
        'Time in each phase of a commit.',
      );
      for (const [registry, histograms] of timed) {
        for (const [phase, histogram] of histograms) histogram.addTo(phases, { registry, phase });
      }
      response.writeHead(200, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' });
      response.end([pushes, phases, ...present(orchestrator)].join(''));
    },
  };
}
