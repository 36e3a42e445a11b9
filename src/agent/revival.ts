// Finds the still moment in which a target's live objects move to new code. No other target waits for it.
import type { Engine, EngineRoot } from '../engines/engine.js';
import { type Clock, within } from '../model/clock.js';
import { type Phase, RootswapError } from '../model/errors.js';
import type { Gate } from './gate.js';
import type { Roots } from './roots.js';

export interface RevivalParts {
  clock: Clock;
  engine: Pick<Engine, 'revive'>;
  gate: Pick<Gate, 'setPause' | 'refresh'>;
  roots: Pick<Roots, 'active' | 'pins' | 'idle' | 'markRunning' | 'blockers'>;
  /** Checks the exports of modules that were made anew. */
  check(phase: Phase): Promise<unknown> | undefined;
}

const pollMs = 5;
/** What the pause may take, on top of twice the time that operations took to end before the commit. */
const pauseMs = 1000;
/** How often a call that cannot wait may spoil the revived state before such calls are refused. */
const yieldingAttempts = 3;

/** One candidate's revival: a check before the commit, which pauses nothing, and the pause at the swap. */
export class Revival {
  readonly #parts: RevivalParts;
  readonly #root: EngineRoot;
  readonly #drainTimeoutMs: number;
  #waitedMs = 0;

  constructor(parts: RevivalParts, root: EngineRoot, drainTimeoutMs: number) {
    this.#parts = parts;
    this.#root = root;
    this.#drainTimeoutMs = drainTimeoutMs;
  }

  /**
   * For a target that was busy during the rehearsal: waits for its running operations, and rehearses again on what they left. One that
   * never ends must refuse the push now, since the swap can refuse nothing.
   */
  async rehearse(leftMs: number, signal: AbortSignal): Promise<void> {
    const { clock, engine, gate, roots, check } = this.#parts;
    const startedAt = clock.now();
    const limitMs = Math.min(this.#drainTimeoutMs, leftMs);
    // An abandoned handler loses its pin only while someone waits for its root.
    void roots.idle(signal);
    const haveEnded = roots.markRunning();
    // The functions of `agent.module()` keep their tallies until the gate changes.
    gate.refresh();
    while (!haveEnded()) {
      if (clock.now() - startedAt >= limitMs) throw this.#tooBusy('prepare', limitMs);
      await this.#sleep(pollMs, signal);
    }
    this.#waitedMs = clock.now() - startedAt;
    await engine.revive!(this.#root, 'prepare', () => {});
    signal.throwIfAborted();
    await check('prepare');
  }

  /** Revives for good. `swap` must move the pointer in the tick that it is called in, before the queue moves. */
  async finish<T>(swap: () => Promise<T>, signal: AbortSignal): Promise<T> {
    const { clock, engine, gate, roots, check } = this.#parts;
    const limitMs = Math.min(this.#drainTimeoutMs, pauseMs + 2 * this.#waitedMs);
    await this.#sleep(0, signal);
    try {
      for (let attempt = 1; ; attempt++) {
        gate.setPause('yielding');
        for (const endsAt = clock.now() + limitMs; roots.pins > 0;) {
          if (clock.now() >= endsAt) throw this.#tooBusy('swap', limitMs);
          await within(clock, endsAt - clock.now(), roots.idle(signal), () => {});
          // The last operation's caller goes on in microtasks, which would run in the middle of the load.
          await this.#sleep(0, signal);
        }
        if (attempt > yieldingAttempts) gate.setPause('firm');
        let calls: number | undefined;
        let hasWaited = false;
        await engine.revive!(this.#root, 'swap', () => {
          hasWaited ||= roots.pins > 0;
          calls ??= roots.pins > 0 ? -1 : roots.active!.calls;
          // The load goes on in microtasks, and Node runs this only once there are none left.
          process.nextTick(() => (hasWaited = true));
        });
        signal.throwIfAborted();
        await check('swap');
        signal.throwIfAborted();
        // A load that waits for I/O lets calls in, and what they changed is not in the revived state.
        // Any other call is the load's own, which another attempt would only repeat.
        if (roots.pins === 0 && (!hasWaited || calls === roots.active!.calls)) break;
      }
    } finally {
      gate.setPause(undefined);
    }
    return swap();
  }

  async #sleep(ms: number, signal: AbortSignal): Promise<void> {
    await new Promise<void>((resolve) => this.#parts.clock.setTimeout(resolve, ms));
    signal.throwIfAborted();
  }

  #tooBusy(phase: Phase, limitMs: number): RootswapError {
    const message =
      `State is revived only while no operation runs, and some did not end within ${Math.round(limitMs)} ms. ` +
      `${this.#parts.roots.blockers()}. Let them end or abort them; a barrier stops work orders by itself.`;
    return new RootswapError('drain-timeout', phase, message);
  }
}
