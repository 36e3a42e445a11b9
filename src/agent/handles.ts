import type { Exports } from '../engines/engine.js';
import { RootswapError } from '../model/errors.js';
import type { Gate } from './gate.js';
import { finish, isAsyncIterator, pinIterator } from './iterator.js';
import type { LiveRoot, Operation, Tally } from './pin.js';
import type { Roots } from './roots.js';

type Callable = (...args: unknown[]) => unknown;

/** One export on one root. */
interface Binding {
  live: LiveRoot;
  exports: Exports;
  /** The export, if it can never change. */
  fixed: Callable | undefined;
  /** Gives the export as it is now. Every stand-in shares one body, where a look-up by name would be slow. */
  read(): Callable;
  tally: Tally;
  fulfilled(value: unknown): unknown;
  rejected(error: unknown): never;
}

export function unknownExport(module: string, name: string, exports: Exports): RootswapError {
  const known = Object.keys(exports).filter((key) => typeof exports[key] === 'function');
  const hint = known.length > 0 ? ` It has: ${known.slice(0, 20).join(', ')}.` : '';
  return new RootswapError('unknown-export', 'call', `${module} exports no function ${name}.${hint}`, {
    module,
  });
}

/** What `agent.module()` returns: stand-ins for a module's exports that follow the active root. */
export class Handles {
  readonly #gate: Gate;
  readonly #roots: Roots;
  readonly #handles = new Map<string, object>();
  /** Each makes one function forget the root that it was last called on. */
  #bound: (() => void)[] = [];

  constructor(gate: Gate, roots: Roots) {
    this.#gate = gate;
    this.#roots = roots;
  }

  reset(): void {
    for (const unbind of this.#bound.splice(0)) unbind();
  }

  get(module: string): object {
    let handle = this.#handles.get(module);
    if (!handle) this.#handles.set(module, (handle = this.#make(module)));
    return handle;
  }

  // The names are not known in advance, so a proxy finds them. It is only the prototype: once a name has
  // been called it is a plain property, and costs no trap.
  #make(module: string): object {
    const functions = new Map<string, Callable>();
    const exportsNow = (): Exports | undefined => this.#roots.active?.root?.module(module);
    const finder = new Proxy(Object.create(null) as object, {
      has: (_, name) => typeof name === 'string' && name in (exportsNow() ?? {}),
      get: (_, name) => {
        if (typeof name !== 'string' || name === 'then') return undefined;
        const exports = exportsNow();
        if (exports && typeof exports[name] !== 'function') return exports[name];
        if (!functions.has(name)) functions.set(name, this.#standIn(handle, module, name));
        return functions.get(name);
      },
    });
    const handle = Object.create(finder) as object;
    return handle;
  }

  #standIn(handle: object, module: string, name: string): Callable {
    const gate = this.#gate;
    const label = `${module}.${name}`;
    let current: Binding | undefined;
    let last: WeakRef<Binding> | undefined;

    const unbind = (): void => {
      current = undefined;
      if (!this.#isFunction(module, name)) Reflect.deleteProperty(handle, name);
    };
    const bind = (): Binding => {
      const live = gate.admitAtOnce();
      if (!live) throw gate.refusal();
      let binding = last?.deref();
      if (binding?.live !== live || binding.tally.closed)
        last = new WeakRef((binding = this.#bind(live, module, name, label)));
      if (gate.direct) {
        current = binding;
        this.#bound.push(unbind);
        if (!Object.hasOwn(handle, name)) {
          Object.defineProperty(handle, name, { value: standIn, enumerable: true, configurable: true });
        }
      }
      return binding;
    };

    const callIn = (operation: Operation, args: unknown[], constructs: boolean): unknown =>
      callWithin(operation, () => {
        const exports = operation.module(module);
        if (typeof exports[name] !== 'function') throw unknownExport(module, name, exports);
        return constructs ? Reflect.construct(exports[name], args) : exports[name](...args);
      });

    // In a trial no binding is kept, since each call has its own side, and is timed.
    const tried = (args: unknown[], constructs: boolean): unknown => {
      const live = gate.admitAtOnce();
      if (!live) throw gate.refusal();
      return callIn(gate.route(live, { label }), args, constructs);
    };
    const waits = (): boolean => this.#waitsOutPause(module, name, label);

    // No swap can happen during synchronous code, so only what outlasts the call needs a pin.
    function standIn(...args: unknown[]): unknown {
      if (current === undefined && gate.trial !== undefined) return tried(args, new.target !== undefined);
      if (current === undefined && gate.pause !== undefined && waits())
        return gate.wait(label).then((operation) => callIn(operation, args, false));
      const binding = current ?? bind();
      const { live } = binding;
      live.calls++;
      let result: unknown;
      try {
        const exported = binding.fixed ?? binding.read();
        result = new.target
          ? Reflect.construct(exported, args)
          : Reflect.apply(exported, binding.exports, args);
      } catch (error) {
        live.errors++;
        throw error;
      }
      if (typeof result !== 'object' || result === null) return result;
      if (result instanceof Promise) {
        live.pins++;
        binding.tally.running++;
        return result.then(binding.fulfilled, binding.rejected);
      }
      return isAsyncIterator(result) ? pinRest(gate, live, label, result) : result;
    }
    return standIn;
  }

  /**
   * A function that gives a promise can wait, and must, or overlapping calls would never let the target be still.
   * It does not while another kind of operation runs, which may be its caller.
   */
  #waitsOutPause(module: string, name: string, label: string): boolean {
    const { active, hasOperations } = this.#roots;
    if (hasOperations || !active?.root || this.#gate.held) return false;
    if (active.tallies.some((tally) => tally.label === label && tally.running > 0)) return true;
    return active.root.module(module)[name]?.[Symbol.toStringTag] === 'AsyncFunction';
  }

  #isFunction(module: string, name: string): boolean {
    try {
      return typeof this.#roots.active?.root?.module(module)[name] === 'function';
    } catch {
      return false;
    }
  }

  #bind(live: LiveRoot, module: string, name: string, label: string): Binding {
    const exports = live.root!.module(module);
    if (typeof exports[name] !== 'function') throw unknownExport(module, name, exports);
    live.tallies = live.tallies.filter(({ closed, running }) => !closed || running > 0);
    const tally = live.tallies.find((one) => one.label === label && !one.closed) ?? {
      id: 0,
      label,
      running: 0,
    };
    if (!live.tallies.includes(tally)) live.tallies.push(tally);
    const property = Object.getOwnPropertyDescriptor(exports, name);
    const fixed = property?.writable === false && !property.configurable ? exports[name] : undefined;
    const read = property?.get?.bind(exports) ?? (() => exports[name]);
    return { live, exports, fixed, read, tally, ...settlers(this.#gate, live, tally) };
  }
}

/** Gives what `call` gives, in the same tick, and ends `operation` when that has ended. */
function callWithin(operation: Operation, call: (operation: Operation) => unknown): unknown {
  const fail = (error: unknown): never => {
    operation.release(true, error);
    throw error;
  };
  try {
    const result = call(operation);
    if (result instanceof Promise) return result.then((value: unknown) => finish(operation, value), fail);
    return finish(operation, result);
  } catch (error) {
    return fail(error);
  }
}

function settlers(gate: Gate, live: LiveRoot, tally: Tally): Pick<Binding, 'fulfilled' | 'rejected'> {
  return {
    fulfilled(value) {
      const result = isAsyncIterator(value) ? pinRest(gate, live, tally.label, value) : value;
      tally.running--;
      live.unpin();
      return result;
    },
    rejected(error) {
      live.errors++;
      tally.running--;
      live.unpin();
      throw error;
    },
  };
}

/** The iterator is the rest of a call that has been counted already. */
function pinRest(gate: Gate, live: LiveRoot, label: string, iterator: AsyncIterableIterator<unknown>) {
  live.calls--;
  return pinIterator(iterator, gate.begin(live, label));
}
