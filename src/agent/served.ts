import type { Engine, EngineRoot } from '../engines/engine.js';
import { type Failure, type Phase, RootswapError, toFailure } from '../model/errors.js';
import type { Manifest } from '../model/manifest.js';
import { describeKind, exportOf, type FastifyApp, isFastify } from './adapters/kinds.js';
import type { AgentSettings } from './options.js';
import { ServedApps } from './served-apps.js';

/** An export that an adapter serves. */
export interface Need {
  adapter: string;
  module: string;
  /** The export's name. With several, any one will do. */
  names: readonly string[];
  /** Ends the sentence "It must be …". */
  expected: string;
  fits(value: unknown): boolean;
  /** An optional export: code that has never had it is not refused. */
  optional?: boolean;
}

interface Checked {
  manifest: Manifest;
  /** Whether the root meets each need that it was checked for. */
  met: Map<Need, boolean>;
  warnings: Failure[];
}

type Finding = { value: unknown } | { failure: Failure; absent?: boolean };

/** Bounds memory, since a host may make an adapter for each request, with a name from its URL. */
const maxNeeds = 1000;

function find(root: EngineRoot, { adapter, module, names, expected, fits }: Need): Finding {
  const what = `export ${names.join(' or ')}`;
  const fault = (code: Failure['code'], message: string): Failure => ({
    code,
    phase: 'prepare',
    module,
    message,
  });
  try {
    const exports = root.module(module);
    const value = names.map((name) => exportOf(exports, name)).find((each) => each !== undefined);
    if (value === undefined) {
      const message = `${module} has no ${what}, which ${adapter} serves.`;
      return { failure: fault('unknown-export', message), absent: true };
    }
    if (fits(value)) return { value };
    const message = `The ${what} of ${module}, which ${adapter} serves, must be ${expected}. It is ${describeKind(value)}.`;
    return { failure: fault('unknown-export', message) };
  } catch (error) {
    const { code, message } = toFailure(error, 'evaluation-failed', 'prepare');
    return { failure: fault(code, `${adapter} serves ${module}. ${message}`), absent: true };
  }
}

/** Checks each candidate for the exports that the adapters serve. */
export class Served {
  readonly #needs = new Map<string, Need>();
  /** Every root that is prepared, active or draining. */
  readonly #roots = new Map<EngineRoot, Checked>();
  readonly #apps: ServedApps;
  #active: EngineRoot | undefined;
  #full = false;

  constructor(
    readonly settings: AgentSettings,
    engine: Engine,
    readonly warn: (failure: Failure) => void,
  ) {
    this.#apps = new ServedApps(settings, engine, warn);
  }

  add(need: Need): void {
    const key = JSON.stringify([need.adapter, need.module, need.names]);
    if (this.#needs.has(key) || this.#full) return;
    // The host may add its `warning` listener just after making the adapter.
    const warnSoon = (failure: Failure): unknown =>
      this.settings.clock.setTimeout(() => this.warn(failure), 0);
    this.#full = this.#needs.size >= maxNeeds;
    if (this.#full) {
      const { adapter, module } = need;
      const message = `Adapters serve more than ${maxNeeds} exports. Pushes are not checked for what ${adapter} serves of ${module}, nor for later adapters.`;
      return void warnSoon({ code: 'invalid-option', phase: 'start', module, message });
    }
    this.#needs.set(key, need);
    this.#review(warnSoon);
  }

  /** Throws or rejects when `root` loses what the active root serves, or its Fastify app does not start. */
  check(root: EngineRoot, manifest: Manifest, phase: Phase, timeoutMs: number): Promise<unknown> | undefined {
    const checked: Checked = { manifest, met: new Map(), warnings: [] };
    this.#roots.set(root, checked);
    // A migration makes modules anew, so a second check may find other apps.
    this.#apps.forget(root);
    const apps = new Map<FastifyApp, string>();
    let refusal: Failure | undefined;
    for (const need of this.#needs.values()) {
      const found = find(root, need);
      checked.met.set(need, 'value' in found);
      if ('value' in found) {
        if (isFastify(found.value)) apps.set(this.#apps.keep(found.value, need.module, root), need.module);
        continue;
      }
      const lost = this.#active && this.#roots.get(this.#active)?.met.get(need);
      if (lost) refusal ??= found.failure;
      else if (!(need.optional && found.absent)) checked.warnings.push(found.failure);
    }
    if (refusal) throw RootswapError.from({ ...refusal, phase });
    if (apps.size === 0) return undefined;
    return Promise.all([...apps].map(([app, module]) => this.#apps.start(app, module, phase, timeoutMs)));
  }

  /** What `root` lacks that the root before it lacked too. */
  warningsOf(root: EngineRoot): Failure[] {
    return this.#roots.get(root)?.warnings ?? [];
  }

  activate(root: EngineRoot): void {
    this.#active = root;
    this.#review(this.warn);
  }

  /** Closes the apps that only `root` had. Undefined when there are none. */
  release(root: EngineRoot): Promise<unknown> | undefined {
    this.#roots.delete(root);
    this.#apps.forget(root);
    return this.#apps.closeUnserved(this.#roots);
  }

  /** Code that failed to load may have started its app already, as a probe that calls `inject()` does. */
  abandon(partial: EngineRoot): void {
    for (const need of this.#needs.values()) {
      const found = find(partial, need);
      if ('value' in found && isFastify(found.value)) this.#apps.keep(found.value, need.module, partial);
    }
    void this.release(partial);
  }

  releaseAll(): Promise<unknown> {
    this.#active = undefined;
    this.#roots.clear();
    return this.#apps.closeAll();
  }

  /** Checks the active root for the adapters that were made after it was prepared. Nothing can be refused now. */
  #review(warn: (failure: Failure) => void): void {
    const root = this.#active;
    const met = root && this.#roots.get(root)?.met;
    if (!root || !met) return;
    for (const need of this.#needs.values()) {
      if (met.has(need)) continue;
      const found = find(root, need);
      met.set(need, 'value' in found);
      if ('failure' in found) {
        if (!(need.optional && found.absent)) warn(found.failure);
      } else if (isFastify(found.value)) {
        this.#apps.startLate(this.#apps.keep(found.value, need.module, root), need.module, warn);
      }
    }
  }
}
