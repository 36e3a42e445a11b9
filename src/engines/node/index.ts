// node/ is the default engine. It links and runs JavaScript modules inside the target's own process.
import type { Digest } from '../../model/digest.js';
import { type Failure, RootswapError, type SourceLocation } from '../../model/errors.js';
import { packageMismatch } from '../../model/packages.js';
import type { Engine, EngineHost, PrepareRequest } from '../engine.js';
import { bypassWarnings, type Copy, findLoadedByNode } from './bypass.js';
import type { Instance, Modules, Surroundings } from './instance.js';
import { Lifecycle } from './lifecycle.js';
import { Load, type LoadPlan } from './load.js';
import { checkOptions, type NodeEngineOptions } from './options.js';
import { Originals } from './originals.js';
import { noteHostPackages, packagesOf } from './packages.js';
import { NodeRoot } from './root.js';
import { isDebugged, Script } from './script.js';
import { watchServers } from './servers.js';
import { mapStackTraces, originsOf, registerScript } from './stack.js';
import { type Difference, findStale } from './stale.js';
import { type Cell, StateChanges, States } from './state.js';

export type { NodeEngineOptions };

/**
 * The default engine: it runs JavaScript and TypeScript in this process.
 *
 * @example
 * const engine = nodeEngine({ base: './logic', originals: { 'app:db': db } });
 */
export function nodeEngine(options: NodeEngineOptions = {}): Engine<NodeRoot> {
  return new NodeEngine(options);
}

class NodeEngine implements Engine<NodeRoot> {
  readonly name = 'node';
  readonly #surroundings: Surroundings;
  readonly #lifecycle = new Lifecycle();
  readonly #roots = new Set<NodeRoot>();
  readonly #loads = new Set<Load>();
  /** The scripts that the last swap displaced, so that undoing it compiles nothing. */
  #spare = new Map<Digest, Script>();
  #host: EngineHost | undefined;

  constructor(options: NodeEngineOptions) {
    const settings = checkOptions(options);
    const warn = (failure: Failure): void => this.#host?.warn(failure);
    this.#surroundings = { settings, originals: new Originals(settings), states: new States(), warn };
  }

  open(host: EngineHost): void {
    this.#host = host;
    noteHostPackages(this.#surroundings.settings.base);
  }

  async prepare(request: PrepareRequest<NodeRoot>): Promise<NodeRoot> {
    const { change, generation, previous, resetState, timeoutMs, signal } = request;
    const { settings, states } = this.#surroundings;
    const packages = packagesOf(request.manifest, settings);
    const mismatch =
      request.requiredPackages && packageMismatch('The target', request.requiredPackages, packages, true);
    if (mismatch) throw RootswapError.from(mismatch);
    const before: Modules = previous?.modules ?? new Map();
    const names = new Set([...change.set.map(({ name }) => name), ...change.remove]);
    const debugged = isDebugged();
    const open = (artifact: Digest): Script => {
      const spare = this.#spare.get(artifact);
      if (spare?.debugged === debugged) return spare;
      const script = new Script(request.artifact(artifact), settings.base, debugged);
      if (script.hasCode) registerScript(script);
      return script;
    };
    // Each is opened when first needed, since loading does that a slice at a time.
    const scripts = new Map<string, () => Script | undefined>(
      change.remove.map((name) => [name, () => undefined]),
    );
    const wanted = change.set.map(({ name, artifact }) => {
      let script: Script | undefined;
      const get = (): Script => (script ??= open(artifact));
      scripts.set(name, get);
      return get;
    });
    const changed = settings.keepInstances
      ? [
          ...[...names].map((name) => before.get(name)),
          ...resetState.flatMap((key) => [...states.usersOf(key)]),
        ]
      : before.values();
    const { stale, reloaded } = this.#findStale(before, { changed, scripts });
    for (const { script } of stale) if (!names.has(script.name)) wanted.push(() => script);

    // Asked first, since what Node loads during this prepare is not old.
    const bypassed = new Map<Script, Copy>();
    const survey = findLoadedByNode(before, names, settings.base, bypassed);
    const changes = new StateChanges(resetState);
    const plan = { survey, wanted, changes, generation, phase: 'prepare', timeoutMs, signal } as const;
    const abandon = (partial: Modules): void => request.abandon?.(new NodeRoot(request, partial, changes));
    const modules = await this.#load(before, stale, plan, abandon);
    const root = new NodeRoot(request, modules, changes);
    root.warnings.push(...bypassWarnings(bypassed, modules));
    root.reloaded = reloaded;
    root.packages = packages;
    this.#roots.add(root);
    return root;
  }

  /**
   * A module took its state while it loaded, when the old generation was still changing it. So that was a
   * rehearsal: now that nothing runs, the state is migrated again and the modules that reach it are made anew.
   */
  migrate(root: NodeRoot): Promise<void> {
    return this.#reload(root, root.changes.derived, { phase: 'hold' });
  }

  revive(root: NodeRoot, phase: 'prepare' | 'swap', taking: () => void): Promise<void> {
    return this.#reload(
      root,
      root.changes.derived.filter(({ revived }) => revived),
      { phase, taking },
    );
  }

  activate(root: NodeRoot, previous: NodeRoot | undefined): Promise<void> | undefined {
    this.#spare = new Map();
    for (const [name, { script }] of previous?.modules ?? []) {
      if (root.modules.get(name)?.script !== script) this.#spare.set(script.digest, script);
    }
    const { states } = this.#surroundings;
    // What a timer or a listener did to the old objects of a revived state would be lost, so none may run on.
    const changed = root.changes.derived.flatMap(({ key, revived }) =>
      revived ? [...states.usersOf(key)] : [],
    );
    const urgent = previous && findStale(previous.modules, { changed, scripts: new Map() }).stale;
    states.commit(root.changes);
    const hooks = this.#lifecycle.activate(root.modules, root.generation, urgent);
    void this.#lifecycle.release(root.rehearsed.splice(0));
    return hooks;
  }

  dispose(root: NodeRoot): Promise<void> | undefined {
    if (!this.#roots.delete(root)) return undefined;
    root.migration?.abort();
    return this.#lifecycle.release([...root.modules.values(), ...root.rehearsed.splice(0)]);
  }

  locate(thrown: unknown): SourceLocation | undefined {
    const [origin] = originsOf(thrown);
    return origin && { file: origin.name, line: origin.line, column: origin.column };
  }

  async close(): Promise<void> {
    for (const load of this.#loads) load.cancel();
    // Each cancelled load lets go of its instances within this turn.
    if (this.#loads.size > 0) await new Promise(setImmediate);
    this.#spare.clear();
    void this.#lifecycle.activate(new Map(), 0);
    for (const root of [...this.#roots]) void this.dispose(root);
    await this.#lifecycle.idle();
  }

  /** A module that revives a state takes every other user of that state with it, or they would keep the old value. */
  #findStale(modules: Modules, { changed, scripts }: Difference): ReturnType<typeof findStale> {
    for (const all = [...changed]; ;) {
      const found = findStale(modules, { changed: all, scripts });
      const sharers = this.#surroundings.states
        .sharersWith(found.stale)
        .filter((instance) => !found.stale.has(instance) && modules.get(instance.script.name) === instance);
      if (sharers.length === 0) return found;
      all.push(...sharers);
    }
  }

  /** Takes `cells` from the live state again, by making anew the modules that reach them. */
  async #reload(
    root: NodeRoot,
    cells: readonly Cell[],
    how: Pick<LoadPlan, 'phase' | 'taking'>,
  ): Promise<void> {
    if (cells.length === 0) return;
    const { changes, generation, modules: before, timeoutMs } = root;
    const changed = cells.flatMap(({ claims }) => [...claims.keys()]);
    const { stale } = this.#findStale(before, { changed, scripts: new Map() });
    for (const { key } of cells) changes.replacements.delete(key);
    const wanted = [...stale].map(
      ({ script }) =>
        () =>
          script,
    );
    const { signal } = (root.migration = new AbortController());
    const modules = await this.#load(before, stale, {
      ...how,
      wanted,
      changes,
      generation,
      timeoutMs,
      signal,
    });
    if (!this.#roots.has(root)) return this.#lifecycle.release(modules.values());
    root.modules = modules;
    if (how.phase !== 'swap') void this.#lifecycle.release(before.values());
    else for (const instance of before.values()) root.rehearsed.push(instance);
  }

  /** Gives `before` with new instances in place of the stale ones, all retained. A failure leaves nothing. */
  async #load(
    before: Modules,
    stale: Set<Instance>,
    plan: Omit<LoadPlan, 'surroundings' | 'modules'>,
    abandon?: (partial: Modules) => void,
  ): Promise<Modules> {
    const { states } = this.#surroundings;
    const modules = new Map(before);
    for (const { script } of stale) modules.delete(script.name);
    this.#lifecycle.retain(modules);
    mapStackTraces();
    const load = new Load({ ...plan, surroundings: this.#surroundings, modules });
    this.#loads.add(load);
    try {
      const onLinked = (): void => {
        for (const instance of load.fresh) {
          const predecessor = before.get(instance.script.name);
          if (predecessor) states.inherit(instance, predecessor, plan.changes);
        }
      };
      await watchServers(load.fresh, plan, () => load.run(onLinked));
      states.checkAgreement(plan.changes, (instance) => modules.get(instance.script.name) === instance);
      return modules;
    } catch (error) {
      abandon?.(modules);
      void this.#lifecycle.release(modules.values());
      throw error;
    } finally {
      plan.changes.made.clear();
      this.#loads.delete(load);
    }
  }
}
