import { failureAt } from './failures.js';
import type { Instance, Loading } from './instance.js';
import { checkRequiredNames } from './required-names.js';

/** Checks the new instances, then runs their probes one at a time, dependencies first. */
export async function runProbes(load: Loading, fresh: readonly Instance[]): Promise<void> {
  const { phase } = load.plan;
  checkRequiredNames(fresh, phase);
  const probed = fresh.filter(({ effects }) => effects?.probes.length).sort((a, b) => a.order - b.order);
  for (const { effects } of probed) {
    for (const { check, place, timeoutMs } of effects!.probes) {
      const refuse = (why: string): Error => failureAt('probe-failed', phase, place, why);
      const late = (): void => load.fail(refuse(`The probe did not finish within ${timeoutMs} ms.`));
      const timer = timeoutMs === undefined ? undefined : setTimeout(late, timeoutMs).unref();
      load.waiting = { place, what: 'The probe', code: 'probe-failed' };
      try {
        let result: unknown;
        load.guarded(() => (result = check(effects!.signal)), timeoutMs);
        if ((await result) === false) throw refuse('The probe returned false.');
      } catch (error) {
        throw load.blame('probe-failed', error, place, 'The probe failed: ');
      } finally {
        clearTimeout(timer);
      }
      load.check();
    }
    effects!.probes.length = 0;
  }
  load.waiting = undefined;
}
