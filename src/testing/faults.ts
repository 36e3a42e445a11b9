import { checkOptions, invalidOption } from '../model/options.js';
import { fromAgent, fromOrchestrator } from '../protocol/messages.js';
import { checkLasting, type LastingFault } from './lasting.js';

export const faultsOf = {
  message: ['drop', 'delay', 'reorder', 'repeat', 'garble', 'cut', 'reset', 'half-open'],
  store: ['fail', 'lose-reply', 'land-late', 'full', 'delay'],
  engine: ['fail', 'delay', 'hang'],
} as const;

export type Seam = keyof typeof faultsOf;
/** `park` keeps the crossing in `fleet.faults.parked` until it is released. */
export type Fault = (typeof faultsOf)[Seam][number] | 'park';

/** A message, a call to the store, or a call to an engine, on its way. */
export interface Crossing {
  seam: Seam;
  /** A message's type such as `swap`, or a call such as `store.commit` or `engine.prepare`. */
  at: string;
  /** The target that it is from, to or in. For the store, the orchestrator that calls. */
  on: string;
}

export interface Rule {
  at: string;
  /** Default: any. */
  on?: string | undefined;
  /** A function runs at that very moment, so it can crash a process. It may return a fault too. */
  fault: Fault | ((crossing: Crossing) => Fault | void);
  /** Default 1. */
  times?: number | undefined;
  /** How long `delay`, `reorder`, `repeat` and `land-late` take. Default: random, up to twice the lease. */
  ms?: number | undefined;
}

export interface Parked extends Crossing {
  release(fault?: Exclude<Fault, 'park'>, ms?: number): void;
}

export type CarryOut = (fault: Exclude<Fault, 'park'> | undefined, ms: number) => void;

const typesOf = ({ def }: typeof fromAgent | typeof fromOrchestrator): string[] =>
  def.options.flatMap((option) => option.shape.type.def.values);

const points: Record<Seam, string[]> = {
  message: ['challenge', 'prove', 'welcome', ...typesOf(fromAgent), ...typesOf(fromOrchestrator)],
  store: ['acquire', 'renew', 'release', 'read', 'reserve', 'commit', 'member', 'order', 'write'].map(
    (call) => `store.${call}`,
  ),
  engine: ['engine.prepare', 'engine.migrate', 'engine.swap'],
};

function checkFault(seam: Seam, at: string, fault: Fault): void {
  const known: readonly string[] = [...faultsOf[seam], 'park'];
  if (known.includes(fault)) return;
  throw invalidOption(
    `${JSON.stringify(fault)} is no fault of ${at}. Its faults: ${known.join(', ')}.`,
    'start',
  );
}

/** Decides what becomes of each crossing. */
export class Faults {
  /** Oldest first. */
  readonly parked: Parked[] = [];
  /** How often each fault has struck. */
  readonly counts: Record<string, number> = {};
  /** Asked about each crossing that no rule takes. */
  chaos: ((crossing: Crossing) => Fault | void) | undefined;
  /** @internal What a rule's function threw. It is for the test, and not for the code under test. */
  thrown: { error: unknown } | undefined;
  /** @internal Set by the fleet, which has the processes that a lasting fault acts on. */
  begin: ((lasting: LastingFault) => (() => void) | void) | undefined;
  /** Each lasting fault, with what ends it. */
  readonly #lasting = new Map<LastingFault, () => void>();
  readonly #rules = new Set<Rule & { times: number }>();
  readonly #duration: () => number;
  readonly #note: (text: string) => void;

  /** @internal */
  constructor(duration: () => number, note: (text: string) => void) {
    this.#duration = duration;
    this.#note = note;
  }

  /** Returns a function that removes the rule. */
  inject(rule: Rule): () => void {
    checkOptions('inject', rule, ['at', 'on', 'fault', 'times', 'ms'], 'start');
    const seam = (Object.keys(points) as Seam[]).find((name) => points[name].includes(rule.at));
    if (!seam) {
      const known = [...new Set(Object.values(points).flat())].join(', ');
      throw invalidOption(`Nothing crosses at ${JSON.stringify(rule.at)}. There are: ${known}.`, 'start');
    }
    if (typeof rule.fault !== 'function') checkFault(seam, rule.at, rule.fault);
    const own = { ...rule, times: rule.times ?? 1 };
    if (own.times > 0) this.#rules.add(own);
    return () => void this.#rules.delete(own);
  }

  /**
   * Begins a fault that lasts, and returns a function that ends it.
   *
   * @example
   * const end = fleet.faults.sustain({ fault: 'slow-link', on: 'web-1', latencyMs: 200, bytesPerSecond: 2e6 });
   */
  sustain(lasting: LastingFault): () => void {
    checkLasting(lasting);
    const own = { ...lasting };
    const undo = this.begin?.(own);
    const end = (): void => {
      if (!this.#lasting.delete(own)) return;
      this.#note(`${own.fault} ends`);
      undo?.();
    };
    this.#lasting.set(own, end);
    this.count(own.fault);
    this.#note(`from now on: ${JSON.stringify(own)}`);
    return end;
  }

  /** @internal The newest lasting fault of that kind that befalls `name`. */
  lasting<Kind extends LastingFault['fault']>(kind: Kind, name: string) {
    let found: LastingFault | undefined;
    for (const one of this.#lasting.keys()) {
      if (one.fault === kind && (('on' in one ? one.on : undefined) ?? name) === name) found = one;
    }
    return found as (LastingFault & { fault: Kind }) | undefined;
  }

  /** Removes every rule, ends every lasting fault, and lets what is parked go on. */
  clear(): void {
    for (const end of this.#lasting.values()) end();
    this.#rules.clear();
    this.chaos = undefined;
    for (const parked of [...this.parked]) parked.release();
  }

  /** @internal */
  count(what: string): void {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  /** @internal */
  cross(crossing: Crossing, carryOut: CarryOut): void {
    const rule = this.#ruleFor(crossing);
    const fault = this.#decide(crossing, rule?.fault ?? this.chaos);
    if (fault !== 'park') return this.#strike(crossing, fault, rule?.ms, carryOut);
    const parked: Parked = {
      ...crossing,
      release: (fault, ms) => {
        if (!this.parked.includes(parked)) return;
        this.parked.splice(this.parked.indexOf(parked), 1);
        this.#strike(crossing, fault, ms, carryOut);
      },
    };
    this.parked.push(parked);
  }

  #decide(crossing: Crossing, choice: Rule['fault'] | undefined): Fault | undefined {
    if (typeof choice !== 'function') return choice;
    try {
      const fault = choice(crossing);
      if (typeof fault !== 'string') return undefined;
      checkFault(crossing.seam, crossing.at, fault);
      return fault;
    } catch (error) {
      this.thrown ??= { error };
      return undefined;
    }
  }

  #ruleFor({ at, on }: Crossing): Rule | undefined {
    for (const rule of this.#rules) {
      if (rule.at !== at || (rule.on ?? on) !== on) continue;
      if (--rule.times <= 0) this.#rules.delete(rule);
      return rule;
    }
    return undefined;
  }

  #strike({ seam, at, on }: Crossing, fault: Parameters<CarryOut>[0], ms: number | undefined, go: CarryOut) {
    if (!fault) return go(undefined, 0);
    checkFault(seam, at, fault);
    this.count(`${seam} ${fault}`);
    this.#note(`${fault}: ${at} (${on})`);
    go(fault, ms ?? this.#duration());
  }
}
