import type { Digest } from '../../model/digest.js';
import { clip, RootswapError } from '../../model/errors.js';
import { defaultLimits } from '../../model/limits.js';
import type { RootId } from '../../model/manifest.js';
import { toPlain } from '../../model/plain.js';
import type { EngineRoot, Exports } from '../engine.js';
import { diagnosed, parseDiagnostic } from './diagnostics.js';
import { callInstruction } from './instructions.js';
import type { Module } from './modules.js';
import { fold } from './names.js';
import { readCalled } from './receipts.js';
import { NoReceipt, type Session } from './session.js';
import type { Transaction } from './wire.js';

const maxWaitingCalls = 1000;

export interface Prepared {
  session: Session;
  transaction: Transaction;
  prepareMs: number;
  modules: readonly Module[];
  callTimeoutMs: number;
}

/** Properties that are found whatever their case. */
function caseless(methods: Exports): Exports {
  const declared = new Map(Object.keys(methods).map((name) => [fold(name), name]));
  const own = (key: string | symbol): string | symbol =>
    (typeof key === 'string' && declared.get(fold(key))) || key;
  return new Proxy(methods, {
    get: (target, key) => Reflect.get(target, own(key)),
    has: (target, key) => Reflect.has(target, own(key)),
    getOwnPropertyDescriptor: (target, key) => Reflect.getOwnPropertyDescriptor(target, own(key)),
  });
}

/** Stands for a root in 1C. Its exports call that very root, whichever is active, and return promises. */
export class BslRoot implements EngineRoot {
  readonly generation: number;
  readonly digest: Digest;
  readonly transaction: Transaction;
  readonly prepareMs: number;
  readonly #prepared: Prepared;
  readonly #exports = new Map<string, Exports>();

  constructor({ generation, digest }: RootId, prepared: Prepared) {
    this.generation = generation;
    this.digest = digest;
    this.transaction = prepared.transaction;
    this.prepareMs = prepared.prepareMs;
    this.#prepared = prepared;
  }

  module(name: string): Exports {
    const key = fold(String(name)).replace(/\.epf$/, '');
    let exports = this.#exports.get(key);
    if (exports) return exports;
    const module = this.#prepared.modules.find((module) => fold(module.name) === key);
    if (!module) {
      const message = `Generation ${this.generation} has no module ${JSON.stringify(clip(String(name), 200))}.`;
      throw new RootswapError('unknown-module', 'call', message);
    }
    const methods: Exports = Object.create(null);
    for (const method of module.exports) {
      methods[method] = (...args: unknown[]) => this.#call(module, method, args);
    }
    this.#exports.set(key, (exports = caseless(methods)));
    return exports;
  }

  async #call({ name: module, procedures }: Module, method: string, given: unknown[]): Promise<unknown> {
    const { session, transaction, modules, callTimeoutMs } = this.#prepared;
    const path = `${module}.${method}`;
    const args = toPlain(given, {
      subject: `An argument of ${path}`,
      depth: defaultLimits.jsonDepth,
      code: 'invalid-option',
      phase: 'call',
    }) as unknown[];
    if (session.waiting >= maxWaitingCalls) {
      const message = `${path} was not called: ${maxWaitingCalls} calls are waiting for the 1C session.`;
      throw new RootswapError('limit-exceeded', 'call', message, { module });
    }
    const gone = (why: string): RootswapError =>
      new RootswapError('stale-root', 'call', `${path} was not called. ${why}`, { module });

    const called = await session
      .run({
        timeoutMs: callTimeoutMs,
        what: `running ${path}`,
        write: (stamp) => {
          if (!session.kept.has(transaction.id))
            throw gone(`1C no longer holds generation ${this.generation}.`);
          return callInstruction(stamp, {
            transaction,
            module,
            method,
            isProcedure: procedures.includes(method),
            args,
          });
        },
        read: readCalled,
      })
      .catch((error: unknown) => {
        if (!(error instanceof NoReceipt)) throw error;
        // A repeat of the instruction may be turned away as late after the first has run.
        if (error.refusal && error.refusal !== 'late')
          throw gone(/^[^\r\n.]*\.?/.exec(error.marked!.rest)![0]);
        const message = `It is not known whether ${path} ran: ${error.message}`;
        throw new RootswapError('outcome-unknown', 'call', message, { module });
      });
    if (called.outcome === 'returned') return called.value;
    const what =
      called.outcome === 'threw' ? `${path} failed` : `${path} ran, but its result is not a plain value`;
    throw diagnosed('call-failed', 'call', what, parseDiagnostic(called.diagnostic), { modules, module });
  }
}
