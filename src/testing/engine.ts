import type { Engine, EngineHost, EngineRoot } from '../engines/engine.js';
import { RootswapError } from '../model/errors.js';
import type { Manifest } from '../model/manifest.js';
import type { Party } from './network.js';
import type { Simulation } from './simulation.js';

/** Told what a target's engine is made to do. */
export interface EngineWitness {
  prepared(root: EngineRoot, manifest: Manifest): void;
  migrating(root: EngineRoot): void;
  activated(root: EngineRoot): void;
  disposed(root: EngineRoot, reason: 'discarded' | 'retired'): void;
}

/** Puts any engine on virtual time, where its steps can be slow, fail or hang. */
export function simulatedEngine(
  inner: Engine,
  simulation: Simulation,
  { name, life }: Party,
  witness: EngineWitness,
): Engine & { host?: EngineHost } {
  const { time, faults } = simulation;
  const real = async <T>(work: () => T | Promise<T>): Promise<T> => time.waitFor(Promise.resolve(work()));
  const step = (call: 'prepare' | 'migrate' | 'swap', usualMs: number): Promise<void> =>
    new Promise((resolve, reject) => {
      if (life.over) return;
      faults.cross({ seam: 'engine', at: `engine.${call}`, on: name }, (fault, ms) => {
        // A swap that never ended would be a dead process, which a crash stands for.
        if (fault === 'hang' && call !== 'swap') return;
        if (call === 'prepare' && faults.lasting('hanging-probe', name)) return;
        const fail = (): void => reject(new RootswapError('engine-failed', 'prepare', `Its ${call} failed.`));
        if (fault === 'fail') life.setTimeout(fail, usualMs);
        else if (usualMs + ms > 0) life.setTimeout(resolve, usualMs + ms);
        else resolve();
      });
    });

  return {
    name: inner.name,
    open(host) {
      this.host = host;
      return real(() => inner.open?.(host));
    },
    async prepare(request) {
      // The root is made first and returned late, which is how a result outlives its candidate.
      const root = await real(() => inner.prepare(request));
      await step('prepare', simulation.latency()).catch(async (error: unknown) => {
        await real(() => inner.dispose(root, 'discarded'));
        throw error;
      });
      witness.prepared(root, request.manifest);
      return root;
    },
    async migrate(root) {
      witness.migrating(root);
      await real(() => inner.migrate?.(root));
      await step('migrate', simulation.latency());
    },
    async swap(root, previous) {
      await step('swap', 0);
      if (inner.swap) await real(() => inner.swap!(root, previous));
    },
    activate(root, previous) {
      witness.activated(root);
      return inner.activate && real(() => inner.activate!(root, previous));
    },
    dispose(root, reason) {
      witness.disposed(root, reason);
      return real(() => inner.dispose(root, reason));
    },
    close: () => real(() => inner.close?.()),
  };
}
