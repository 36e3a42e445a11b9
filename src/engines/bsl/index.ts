// bsl/ is the engine for 1C:Enterprise. It swaps modules by sending BSL instructions to a 1C session.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ModuleEntry } from '../../model/artifact.js';
import { systemClock, within } from '../../model/clock.js';
import { messageOf, type Phase, RootswapError } from '../../model/errors.js';
import { checkNumber, checkOptions, invalidOption } from '../../model/options.js';
import type { Engine, EngineHost, PrepareRequest } from '../engine.js';
import { discardInstruction, swapInstruction } from './instructions.js';
import { checkModules, type Module, readModule, rootDigest } from './modules.js';
import { checkIdentifier, defaultContext, engineName, isPlatformName } from './names.js';
import { type Candidate, checkOriginals, createRoot, stage } from './prepare.js';
import { readDiscarded, readSwapped } from './receipts.js';
import { BslRoot } from './root.js';
import { type Execute, NoReceipt, Session } from './session.js';
import { markers } from './wire.js';

export interface BslEngineOptions {
  execute: Execute;
  /** The persistent structure in the executor's scope. Default `Контекст`. */
  context?: string | undefined;
  /** How often to ask whether 1C has restarted. Default 1,000. */
  checkMs?: number | undefined;
  /** How long an instruction may take before its outcome counts as unknown. Default 60,000. */
  timeoutMs?: number | undefined;
  /** The same for a call to a module. Default 600,000. */
  callTimeoutMs?: number | undefined;
}

type Settings = { [Key in keyof BslEngineOptions]-?: NonNullable<BslEngineOptions[Key]> };

const swapAttempts = 3;
/** How long tidying up may hold back a refusal or a close. */
const graceMs = 2000;

const reasonOf = (error: unknown): string =>
  error instanceof NoReceipt && error.refusal === 'taken'
    ? 'another agent has taken the 1C session'
    : messageOf(error);

class BslEngine implements Engine<BslRoot> {
  readonly name = engineName;
  readonly takesOnlyJson = true;
  readonly #settings: Settings;
  readonly #session: Session;
  readonly #closing = new AbortController();
  #host: EngineHost | undefined;
  /** An entry keeps its identity between generations, so an unchanged `.epf` is not hashed again. */
  readonly #modules = new WeakMap<ModuleEntry, Module>();

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#session = new Session({
      ...settings,
      onLost: (why) => {
        if (this.#closing.signal.aborted) return;
        this.#warn('call', why);
        this.#host?.rootsLost();
      },
    });
  }

  open(host: EngineHost): void {
    if (this.#host) throw invalidOption('One engine serves one agent: call bslEngine() for each.', 'start');
    this.#host = host;
    void this.#watch();
  }

  #warn(phase: Phase, message: string): void {
    this.#host?.warn({ code: 'engine-failed', phase, message });
  }

  /** False if the engine was closed meanwhile. */
  #pause(ms: number): Promise<boolean> {
    return sleep(ms, true, { signal: this.#closing.signal, ref: false }).catch(() => false);
  }

  /** 1C tells nobody that it has restarted, and its own users do not call through the agent. */
  async #watch(): Promise<void> {
    let failures = 0;
    do {
      try {
        await this.#session.settle();
        failures = 0;
      } catch (error) {
        const restarted = error instanceof NoReceipt && error.refusal === 'new';
        if (restarted || this.#closing.signal.aborted) continue;
        // The first check can fail before `connect` has given anybody an agent to listen to.
        if (Number.isInteger(Math.log2(++failures))) {
          this.#warn('connect', `The 1C session cannot be used: ${reasonOf(error)}`);
        }
      }
    } while (await this.#pause(this.#settings.checkMs));
  }

  async prepare(request: PrepareRequest<BslRoot>): Promise<BslRoot> {
    const { generation, manifest, timeoutMs } = request;
    const session = this.#session;
    if (manifest.engine !== engineName) {
      const message = `The bundle is for the ${manifest.engine} engine, and this target runs ${engineName}.`;
      throw new RootswapError('engine-mismatch', 'prepare', message);
    }
    const modules = manifest.modules.map((entry) => {
      const module = this.#modules.get(entry) ?? readModule(request.artifact(entry.artifact), 'prepare');
      this.#modules.set(entry, module);
      return module;
    });
    checkModules(modules, this.#settings.context, 'prepare');

    const { life } = session;
    let over = false;
    const transaction = {
      id: randomUUID(),
      generation,
      manifestSha256: rootDigest(generation, modules),
      rootKey: `generation-${generation}`,
      previousKey: '',
    };
    const candidate: Candidate = {
      session,
      request,
      transaction,
      modules,
      doing: { phase: 'prepare', what: 'reading its active root' },
      proceed: () => {
        if (session.life !== life) throw new NoReceipt('the session has restarted');
        if (over || request.signal.aborted || this.#closing.signal.aborted) {
          throw new RootswapError('discarded', 'prepare', `Generation ${generation} was discarded.`);
        }
      },
    };
    const steps = async (): Promise<BslRoot> => {
      await session.settle();
      candidate.proceed();
      // Not `request.previous`: a session may still run the root that an earlier agent left in it.
      transaction.previousKey = session.active?.rootKey ?? '';
      session.kept.add(transaction.id);
      await checkOriginals(candidate);
      await stage(candidate);
      const prepareMs = await createRoot(candidate);
      const { callTimeoutMs } = this.#settings;
      return new BslRoot(request, { session, transaction, prepareMs, modules, callTimeoutMs });
    };

    try {
      return await within(systemClock, timeoutMs, steps(), () => {
        const { phase, what } = candidate.doing;
        throw new RootswapError(
          'timeout',
          phase,
          `1C was still ${session.busyWith ?? what} after ${timeoutMs} ms.`,
        );
      });
    } catch (error) {
      over = true;
      session.kept.delete(transaction.id);
      // Whatever became of the instruction, this clears it away; if 1C is silent, the next check does.
      const settled = session.settle().catch(() => {});
      if (error instanceof RootswapError && error.code === 'timeout') throw error;
      await within(systemClock, Math.min(timeoutMs, graceMs), settled, () => {});
      if (!(error instanceof NoReceipt)) throw error;
      const { phase, what } = candidate.doing;
      const why = session.life === life ? reasonOf(error) : 'the session has restarted';
      throw new RootswapError('engine-failed', phase, `1C gave no receipt for ${what}: ${why}`);
    }
  }

  async swap({ transaction, prepareMs }: BslRoot): Promise<void> {
    const session = this.#session;
    const { id, rootKey, manifestSha256, generation } = transaction;
    const refuse = (why: string): RootswapError =>
      new RootswapError('swap-failed', 'swap', `1C did not swap to generation ${generation}: ${why}`);
    const check = (): void => {
      if (!session.kept.has(id)) throw refuse('it no longer holds the prepared root.');
    };
    const swapped = { rootKey, manifestSha256, transactionId: id };
    session.swapping = swapped;
    try {
      for (let attempt = 1; ; attempt++) {
        const failure = await session
          .run({
            write: (stamp) => (check(), swapInstruction(stamp, transaction)),
            read: (reply) => {
              readSwapped(reply, transaction, prepareMs);
              session.active = swapped;
            },
          })
          .catch((error: unknown) => {
            if (error instanceof NoReceipt) return error;
            throw error;
          });
        if (!failure) return;
        if (failure.marked?.marker === markers.swap && failure.marked.value === 'guard') {
          await session.settle().catch(() => {});
          throw refuse(failure.marked.rest.split(/\r?\n/, 1)[0]!);
        }
        // Sending the swap again would only replay its receipt, which does not say what is active now.
        await this.#settleSwap(generation, failure, check);
        if (session.active?.transactionId === id) return;
        if (attempt === swapAttempts) throw refuse(failure.message);
      }
    } finally {
      session.swapping = undefined;
    }
  }

  /** Waits until 1C says which root is active. Neither root may be given up before that, however long it takes. */
  async #settleSwap(generation: number, failure: NoReceipt, check: () => void): Promise<void> {
    const doubt = `It is not known whether 1C swapped to generation ${generation}: ${failure.message}`;
    for (let tries = 0; ; tries++) {
      const answered = await this.#session.settle().then(
        () => true,
        () => false,
      );
      if (this.#closing.signal.aborted) throw new RootswapError('outcome-unknown', 'swap', doubt);
      check();
      if (answered) return;
      if (tries === 0) this.#host?.warn({ code: 'outcome-unknown', phase: 'swap', message: doubt });
      await this.#pause(Math.min(25 * 2 ** tries, 1000));
    }
  }

  /** Clears the swap's outcome key. */
  activate(): void {
    this.#session.settle().catch(() => {});
  }

  /** The agent waits for this before it closes, so a silent 1C is left to catch up in the background. */
  dispose(root: BslRoot, reason: 'discarded' | 'retired'): Promise<void> {
    return within(systemClock, graceMs, this.#release(root, reason), () => {});
  }

  async #release({ transaction }: BslRoot, reason: 'discarded' | 'retired'): Promise<void> {
    const session = this.#session;
    if (!session.kept.has(transaction.id)) return;
    if (reason === 'discarded') {
      // Settling removes the prepared entry too, so an unknown outcome here needs nothing of its own.
      await session
        .run({
          write: (stamp) => discardInstruction(stamp, transaction),
          read: (reply) => readDiscarded(reply, transaction),
        })
        .catch((error: unknown) => {
          if (!session.kept.has(transaction.id)) return;
          this.#warn(
            'prepare',
            `1C gave no receipt for discarding ${transaction.rootKey}: ${reasonOf(error)}`,
          );
        });
    }
    // Through the queue, behind any call that was begun on this root and not awaited.
    await session.after(() => session.kept.delete(transaction.id));
    await session.settle().catch(() => {});
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#session.close(graceMs);
  }
}

/**
 * An engine that swaps modules inside a 1C:Enterprise session.
 *
 * @example
 * const agent = await connect({ url, token, registry, engine: bslEngine({ execute }) });
 */
export function bslEngine(options: BslEngineOptions): Engine {
  checkOptions(
    'bslEngine',
    options,
    ['execute', 'context', 'checkMs', 'timeoutMs', 'callTimeoutMs'],
    'start',
  );
  const { execute, checkMs = 1000, timeoutMs = 60_000, callTimeoutMs = 600_000 } = options;
  if (typeof execute !== 'function') {
    throw invalidOption(
      'bslEngine needs `execute`, a function that runs BSL text in the 1C session.',
      'start',
    );
  }
  const context = checkIdentifier('context', options.context ?? defaultContext, 'start');
  if (isPlatformName(context)) {
    throw invalidOption(`context cannot be ${context}: the instructions use that name.`, 'start');
  }
  return new BslEngine({
    execute,
    context,
    checkMs: checkNumber('checkMs', checkMs, 1, 'start'),
    timeoutMs: checkNumber('timeoutMs', timeoutMs, 1, 'start'),
    callTimeoutMs: checkNumber('callTimeoutMs', callTimeoutMs, 1, 'start'),
  });
}
