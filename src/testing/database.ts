import { full, unavailable } from '../store/failures.js';
import { MemoryDatabase } from '../store/memory.js';
import type { Store, Write } from '../store/store.js';
import { Bottleneck } from './lasting.js';
import type { Party } from './network.js';
import { Life } from './time.js';
import type { Simulation } from './simulation.js';

/** Told what the store is asked, and what really becomes of it. */
export interface StoreWitness {
  asked(write: Write): void;
  written(epoch: number, write: Write): void;
  leased(epoch: number, leaseMs: number): void;
}

const where = 'in the simulator';

function kindOf({ commit, reserve, put = [], remove = [] }: Write): string {
  if (commit) return 'commit';
  if (reserve !== undefined) return 'reserve';
  return [...put, ...remove].find(({ kind }) => kind !== 'token')?.kind.split('-')[0] ?? 'write';
}

function bytesOf({ commit, put = [] }: Write): number {
  const artifacts = [...(commit?.artifacts ?? [])];
  return artifacts.reduce((sum, { bytes }) => sum + bytes.length, JSON.stringify(put).length);
}

/** The memory store, at the far end of a link that can fail. */
export class Database {
  /** Straight to the data, with no delay and no fault. */
  readonly direct: Store;
  readonly #simulation: Simulation;
  readonly #witness: StoreWitness;
  readonly #disk = new Bottleneck();

  constructor(simulation: Simulation, shared: boolean, witness: StoreWitness) {
    this.#simulation = simulation;
    this.#witness = witness;
    this.direct = new MemoryDatabase({
      clock: new Life(simulation.time, 0),
      random: simulation.dice.bytes,
      shared,
    }).open();
  }

  openFor(party: Party): Store {
    const { direct } = this;
    const witness = this.#witness;
    const read = <T>(work: () => Promise<T>): Promise<T> => this.#call(party, 'read', work);
    return {
      identity: direct.identity,
      shared: direct.shared,
      acquire: (claim) =>
        this.#call(party, 'acquire', async () => {
          const lease = await direct.acquire(claim);
          if (lease.taken) witness.leased(lease.epoch, direct.shared ? claim.leaseMs : Infinity);
          return lease;
        }),
      renew: (epoch, leaseMs) =>
        this.#call(party, 'renew', () =>
          direct.renew(epoch, leaseMs).then(() => witness.leased(epoch, leaseMs)),
        ),
      release: (epoch) => this.#call(party, 'release', () => direct.release(epoch)),
      write: (epoch, registry, write) => {
        if (!party.life.over) witness.asked(write);
        const work = () => direct.write(epoch, registry, write).then(() => witness.written(epoch, write));
        return this.#call(party, kindOf(write), work, write);
      },
      registries: () => read(() => direct.registries()),
      load: (registry) => read(() => direct.load(registry)),
      history: (registry, limit) => read(() => direct.history(registry, limit)),
      findPush: (registry, key) => read(() => direct.findPush(registry, key)),
      records: (registry, kind) => read(() => direct.records(registry, kind)),
      recordIds: (registry, kind) => read(() => direct.recordIds(registry, kind)),
      findRecords: (registry, kinds, ids) => read(() => direct.findRecords(registry, kinds, ids)),
      close: async () => {},
    };
  }

  #call<T>(party: Party, call: string, work: () => Promise<T>, write?: Write): Promise<T> {
    const simulation = this.#simulation;
    const { time, faults, latency } = simulation;
    const { life, name } = party;
    const { shared } = this.direct;
    const writes = !['acquire', 'renew', 'release', 'read'].includes(call);
    return new Promise((resolve, reject) => {
      if (life.over) return;
      const slow = faults.lasting('slow-store', name);
      const rate = slow?.bytesPerSecond;
      const slowMs =
        (slow?.latencyMs ?? 0) + (write && rate ? this.#disk.add(time.now, bytesOf(write), rate) : 0);
      const reply = (ms: number, send: () => void): unknown => time.after(latency() + ms, send, life);
      const giveUp = (): unknown => reply(0, () => reject(unavailable(where, 'it did not answer')));
      // A request to a server outlives its sender. One to a file does not.
      const land = (ms: number, then: (outcome: Promise<T>) => unknown): unknown =>
        time.after(latency() + slowMs + ms, () => {
          if (!shared && life.over) return;
          simulation.trace?.(`the store takes ${call} from ${name}`);
          then(work());
        });

      faults.cross({ seam: 'store', at: `store.${call}`, on: name }, (fault, ms) => {
        if (writes && (fault === 'full' || faults.lasting('full-store', name)))
          return reply(0, () => reject(full(where)));
        if (fault === 'fail' || fault === 'full' || (shared && party.isolated)) return giveUp();
        if (fault === 'land-late' && (shared || writes)) {
          giveUp();
          return land(ms, (outcome) => outcome.catch(() => {}));
        }
        if (fault === 'lose-reply') return land(0, (outcome) => outcome.then(giveUp, giveUp));
        const [outMs, backMs] = fault && simulation.dice.chance(0.5) ? [ms, 0] : [0, ms];
        return land(outMs, (outcome) =>
          outcome.then(
            (value) => reply(backMs, () => resolve(value)),
            (error: unknown) => reply(backMs, () => reject(error)),
          ),
        );
      });
    });
  }
}
