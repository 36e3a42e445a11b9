// Values that outlive generations. Each lives for as long as some instance has a claim on it.
import type { Migration, StateOptions } from '../../hot/types.js';
import { clip } from '../../model/errors.js';
import { initialising, isThenable, tidy } from './effects.js';
import { callerIn, describePlace, failureAt, type Place } from './failures.js';
import { isObject } from './foreign.js';
import { type Instance, type Loading, runAs } from './instance.js';
import { noteState } from './servers.js';
import { remember } from './untouched.js';

export interface Declaration extends StateOptions<unknown> {
  key: string;
  init: () => unknown;
  version: number;
}

interface Claim {
  /** Absent while the claim is only inherited from the module's last instance. */
  declaration: Declaration | undefined;
  place: Place;
  /** Made inside a function that ran after the top level, which the next instance may not run for a while. */
  lazy: boolean;
}

export interface Cell {
  readonly key: string;
  readonly version: number;
  readonly value: unknown;
  readonly claims: Map<Instance, Claim>;
  /** A migration's two values may share resources, so only one of them is ever disposed of. */
  owner: boolean;
  /** The cell that it was migrated or revived from, until it takes over. */
  source?: Cell | undefined;
  readonly revived?: boolean;
  disposer?: { dispose: (value: unknown) => unknown; place: Place; rank: number };
}

export function checkDeclaration(key: unknown, init: unknown, given: unknown): Declaration {
  if (typeof key !== 'string' || key === '')
    throw new TypeError('state() takes a name as its first argument.');
  const refuse = (why: string): Error => new TypeError(`state(${JSON.stringify(key)}): ${why}`);
  if (typeof init !== 'function')
    throw refuse('the second argument must be a function that makes the value.');
  if (given !== undefined && !isObject(given))
    throw refuse('the third argument must be a disposer or options.');
  const options = (typeof given === 'function' ? { dispose: given } : (given ?? {})) as StateOptions<unknown>;
  const { version = 1, dispose, revive, migrations, ...rest } = options;
  const [unknown] = Object.keys(rest);
  if (unknown !== undefined)
    throw refuse(`${unknown} is not an option. There are dispose, revive, version and migrations.`);
  if (!Number.isSafeInteger(version) || version < 1) throw refuse('version must be a whole number from 1.');
  if (dispose !== undefined && typeof dispose !== 'function') throw refuse('dispose must be a function.');
  if (revive !== undefined && typeof revive !== 'function') throw refuse('revive must be a function.');
  if (migrations !== undefined && (typeof migrations !== 'object' || migrations === null))
    throw refuse('migrations must be an object, such as { 2: { up, down } }.');
  return { key, init: init as () => unknown, version, dispose, revive, migrations };
}

/** What one load does to state. Cells that replace others stay here until their root is activated. */
export class StateChanges {
  readonly replacements = new Map<string, Cell>();
  /** The cells of the load in progress, each with the one that it was revived from. */
  readonly made = new Map<Cell, Cell | undefined>();
  /** Values that are promises, which must be kept before the candidate is accepted. */
  readonly promised: { cell: Cell; place: Place }[] = [];
  /** How many of those are still being made. */
  pending = 0;
  readonly reset: ReadonlySet<string>;

  constructor(reset: Iterable<string>) {
    this.reset = new Set(reset);
  }

  /** The cells that were migrated or revived from live ones. */
  get derived(): Cell[] {
    return [...this.replacements.values()].filter(({ source }) => source);
  }

  async settle(load: Loading): Promise<void> {
    for (const { cell, place } of this.promised.splice(0)) {
      const what = `${cell.revived ? 'Reviving' : cell.source ? 'Migrating' : 'Making'} state ${JSON.stringify(cell.key)}`;
      load.waiting = { place, what };
      try {
        await cell.value;
      } catch (error) {
        throw load.blame(
          cell.source ? 'migration-failed' : 'evaluation-failed',
          error,
          place,
          `${what} failed: `,
        );
      }
      load.check();
    }
    load.waiting = undefined;
  }
}

export class States {
  readonly #cells = new Map<string, Cell>();
  readonly #held = new WeakMap<Instance, Map<string, Cell>>();

  usersOf(key: string): Iterable<Instance> {
    return this.#cells.get(key)?.claims.keys() ?? [];
  }

  /** The users of every state that one of `instances` revives. */
  sharersWith(instances: Iterable<Instance>): Instance[] {
    return [...instances].flatMap((instance) =>
      [...(this.#held.get(instance)?.values() ?? [])].flatMap(({ claims }) =>
        claims.get(instance)?.declaration?.revive ? [...claims.keys()] : [],
      ),
    );
  }

  use(instance: Instance, declaration: Declaration): unknown {
    const { key, version } = declaration;
    const held = this.#held.get(instance)?.get(key);
    if (held?.version === version && held.claims.get(instance)?.declaration) return held.value;

    const place = callerIn(instance.script);
    const { load } = instance;
    const changes = load?.plan.changes;
    const live = this.#cells.get(key);
    let cell = changes?.replacements.get(key) ?? (changes?.reset.has(key) ? undefined : live);
    if (instance.life === 'ended') {
      // An ended instance would never release new state, so it may read existing state but create none.
      if (cell?.version === version) return cell.value;
      throw new Error(
        `State ${JSON.stringify(key)} was asked for by code that has been discarded or retired.`,
      );
    }
    const lazy = instance.status === 'evaluated';
    if (declaration.revive && (lazy || !load)) {
      throw new TypeError(
        `state(${JSON.stringify(key)}): revive runs while a module loads, so declare this state at the top level.`,
      );
    }
    if (cell?.version !== version || (declaration.revive && !changes!.made.has(cell))) {
      const from = cell;
      if (from && from.version !== version && (!load || from !== live)) throw conflict(from, version, place);
      if (!from) cell = make(declaration);
      else if (declaration.revive) cell = revived(from, declaration, place, load!);
      else cell = migrate(from, declaration, place, load!);
      changes?.made.set(cell, declaration.revive && from);
      if (cell.source || changes?.replacements.has(key) || changes?.reset.has(key))
        changes!.replacements.set(key, cell);
      else this.#cells.set(key, cell);
      if (isThenable(cell.value)) this.#follow(cell, cell.value, place, changes);
    }
    this.#claim(instance, cell, { declaration, place, lazy });
    return cell.value;
  }

  /** Keeps state alive for a new instance whose functions have not yet asked for it. */
  inherit(instance: Instance, predecessor: Instance, changes: StateChanges): void {
    if (!instance.script.shape.requests.some(({ specifier }) => specifier === 'rootswap/hot')) return;
    for (const cell of this.#held.get(predecessor)?.values() ?? []) {
      if (!cell.claims.get(predecessor)!.lazy || changes.reset.has(cell.key)) continue;
      this.#claim(instance, cell, { declaration: undefined, place: { script: instance.script }, lazy: true });
    }
  }

  /** Refuses a root in which two modules would have different versions or values of one state. */
  checkAgreement(changes: StateChanges, has: (instance: Instance) => boolean): void {
    for (const cell of new Set([...changes.derived, ...changes.made.keys()])) {
      const from = changes.made.get(cell) ?? cell.source;
      for (const [instance, claim] of [...(from?.claims ?? [])]) {
        if (!has(instance)) continue;
        if (claim.declaration || instance.life !== 'candidate')
          throw conflict(cell, from!.version, claim.place);
        this.#claim(instance, cell, claim);
      }
    }
  }

  commit({ replacements, reset }: StateChanges): void {
    for (const key of reset) this.#cells.delete(key);
    for (const [key, cell] of replacements) {
      if (cell.source) cell.source.owner = false;
      Object.assign(cell, { owner: true, source: undefined });
      this.#cells.set(key, cell);
    }
    replacements.clear();
  }

  /** Drops an instance's claims, and returns the disposal of each value that no other has a claim on. */
  release(instance: Instance, served: boolean): (() => Promise<void> | undefined)[] {
    const cells = [...(this.#held.get(instance)?.values() ?? [])];
    this.#held.delete(instance);
    const unused = cells.reverse().filter((cell) => {
      const claim = cell.claims.get(instance)!;
      cell.claims.delete(instance);
      offerDisposer(cell, claim, served ? instance.order : 0);
      if (cell.claims.size === 0 && this.#cells.get(cell.key) === cell) this.#cells.delete(cell.key);
      return cell.claims.size === 0;
    });
    return unused.flatMap(({ key, value, owner, disposer }) => {
      if (!owner || !disposer) return [];
      const { dispose, place } = disposer;
      const work = (): unknown => (isThenable(value) ? value.then(dispose, () => {}) : dispose(value));
      return () => tidy(instance.surroundings, place, `Disposing of state ${JSON.stringify(key)}`, work);
    });
  }

  /** A rejection refuses the load that made the state. If a call made it, the next call tries again. */
  #follow(cell: Cell, value: PromiseLike<unknown>, place: Place, changes: StateChanges | undefined): void {
    if (changes) {
      changes.promised.push({ cell, place });
      changes.pending++;
      const settled = (): void => void changes.pending--;
      value.then(settled, settled);
      return;
    }
    value.then(undefined, () => {
      if (this.#cells.get(cell.key) === cell) this.#cells.delete(cell.key);
      for (const instance of cell.claims.keys()) this.#held.get(instance)?.delete(cell.key);
    });
  }

  #claim(instance: Instance, cell: Cell, claim: Claim): void {
    const held = this.#held.get(instance) ?? new Map<string, Cell>();
    const other = held.get(cell.key);
    if (other && other !== cell) {
      if (other.claims.get(instance)?.declaration) throw conflict(other, cell.version, claim.place);
      other.claims.delete(instance);
    }
    this.#held.set(instance, held.set(cell.key, cell));
    cell.claims.set(instance, claim);
  }
}

/**
 * The newest code that served ends a state, in whatever order generations drain. `rank` is 0 for code that
 * never served. A disposer holds its instance in memory, so none is kept that a live one would outrank.
 */
function offerDisposer(cell: Cell, { declaration, place }: Claim, rank: number): void {
  if (!declaration?.dispose || rank < (cell.disposer?.rank ?? 0)) return;
  for (const [{ life, order }, claim] of cell.claims) {
    if (life !== 'candidate' && (rank === 0 || (order > rank && claim.declaration?.dispose))) return;
  }
  cell.disposer = { dispose: declaration.dispose, place, rank };
}

function conflict(cell: Cell, version: number, place: Place): Error {
  const other = [...cell.claims.values()].findLast(({ declaration }) => declaration)?.place;
  const there = other ? `at ${describePlace(other)}` : 'elsewhere';
  const why =
    version === cell.version
      ? `State ${JSON.stringify(cell.key)} is revived ${there}, and this module would keep the old value. Declare it in one module, and import it from there.`
      : `State ${JSON.stringify(cell.key)} has version ${version} here, and version ${cell.version} ${there}. Declare a versioned state once, at the top level of a module.`;
  return failureAt('migration-failed', 'prepare', place, why);
}

/** Whatever `work` starts belongs to the state, not to the module that is loading. */
function forState(work: () => unknown): unknown {
  initialising.depth++;
  try {
    return runAs(undefined, work);
  } finally {
    initialising.depth--;
  }
}

function make({ key, version, init }: Declaration): Cell {
  const value = forState(init);
  noteState(value);
  return { key, version, value, claims: new Map(), owner: true };
}

/** Going up, the new code knows the way. Going down, only the code that is being left does. */
function stepsBetween(
  from: Cell,
  to: Declaration,
  refuse: (missing: string) => Error,
): NonNullable<Migration['up']>[] {
  const steps = [];
  const known = [...from.claims.values()].reverse().map(({ declaration }) => declaration?.migrations);
  for (let version = from.version + 1; version <= to.version; version++) {
    const up = to.migrations?.[version]?.up;
    if (typeof up !== 'function') throw refuse(`The new code has no migrations[${version}].up.`);
    steps.push(up);
  }
  for (let version = from.version; version > to.version; version--) {
    const down = [...known, to.migrations].map((migrations) => migrations?.[version]?.down).find(Boolean);
    if (typeof down !== 'function') throw refuse(`The running code has no migrations[${version}].down.`);
    steps.push(down);
  }
  return steps;
}

/** Runs one step from an old value to a new one, and undoes what it does to the old. */
function take(value: unknown, step: (value: unknown) => unknown, refuse: (fault: string) => Error): unknown {
  if (isThenable(value)) return value.then((settled) => take(settled, step, refuse));
  const undo = remember(value);
  let next: unknown;
  try {
    next = step(value);
  } catch (error) {
    undo();
    throw error;
  }
  const rule = 'It must return a new value, and leave the old one alone.';
  if (undo()) {
    if (isThenable(next)) next.then(undefined, () => {});
    throw refuse(`changed its argument. ${rule}`);
  }
  if (next === undefined) throw refuse(`returned nothing. ${rule}`);
  return next;
}

/** The module could catch a failure of `work`, and would then run without its state. */
function orFail<T>(load: Loading, work: () => T, explain: (error: unknown) => Error): T {
  try {
    return work();
  } catch (error) {
    const failure = explain(error);
    load.fail(failure);
    throw failure;
  }
}

function migrate(source: Cell, declaration: Declaration, place: Place, load: Loading): Cell {
  const { key, version } = declaration;
  const change = `state ${JSON.stringify(key)} from version ${source.version} to ${version}`;
  const refuse = (why: string): Error =>
    failureAt('migration-failed', load.plan.phase, place, `Cannot migrate ${change}. ${why}`);
  const work = (): unknown =>
    stepsBetween(source, declaration, (missing) =>
      refuse(`${missing} Add it, or push with resetState to start this state afresh.`),
    ).reduce((value, step) => take(value, step, (fault) => refuse(`A migration ${fault}`)), source.value);
  const value = orFail(
    load,
    () => forState(work),
    (error) => load.blame('migration-failed', error, place, `Migrating ${change} failed: `),
  );
  return { key, version, value, claims: new Map(), owner: false, source };
}

/** Migrates `from` if its version differs, and revives the result. */
function revived(from: Cell, declaration: Declaration, place: Place, load: Loading): Cell {
  const { key, version } = declaration;
  const isLive = [...from.claims.keys()].some(({ life }) => life !== 'candidate');
  if (isLive) load.plan.taking?.();
  const migrated = from.version === version ? undefined : migrate(from, declaration, place, load);
  const value = revive((migrated ?? from).value, declaration, place, load);
  noteState(value);
  const cell = { key, version, value, claims: new Map() };
  if (isLive || migrated) return { ...cell, owner: false, source: from, revived: true };
  // Only an earlier load of this candidate has `from`, and its end must not dispose of what the two share.
  const { owner, source } = from;
  from.owner = false;
  return { ...cell, owner, source };
}

function revive(old: unknown, { key, revive }: Declaration, place: Place, load: Loading): unknown {
  const refuse = (fault: string): Error => new Error(`revive ${fault}`);
  const explain = (error: unknown): Error => {
    const failure = load.blame(
      'migration-failed',
      error,
      place,
      `Reviving state ${JSON.stringify(key)} failed: `,
    );
    const flag = `--reset-state ${/^[\w.:/@][\w.:/@-]*$/.test(key) ? key : '<key>'}`;
    // The code of a rollback cannot be edited, so this is its only way on.
    failure.message = `${clip(failure.message, 1000)}\nThe state is unchanged. To drop it and start afresh, use ${flag} (the option resetState).`;
    return failure;
  };
  const step = (value: unknown): unknown => {
    const timers: NodeJS.Timeout[] = (initialising.forbidden = []);
    try {
      const fresh = forState(() => revive!(value));
      if (isThenable(fresh)) fresh.then(undefined, () => {});
      if (timers.length > 0)
        throw refuse('called setInterval. It runs more than once: start timers in onActivate.');
      if (isThenable(fresh) && !isThenable(old)) throw refuse('returned a promise, and init did not.');
      return fresh;
    } finally {
      initialising.forbidden = undefined;
      timers.forEach(clearInterval);
    }
  };
  const value = orFail(load, () => take(old, step, refuse), explain);
  if (!isThenable(value)) return value;
  return Promise.resolve(value)
    .then((fresh) => (fresh === undefined ? Promise.reject(refuse('returned nothing.')) : fresh))
    .catch((error: unknown) => {
      const failure = explain(error);
      load.fail(failure);
      throw failure;
    });
}
