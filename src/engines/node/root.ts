import type { Digest } from '../../model/digest.js';
import { clip, type Failure, RootswapError } from '../../model/errors.js';
import type { RootId } from '../../model/manifest.js';
import type { TargetPackages } from '../../model/packages.js';
import type { Reload } from '../../model/push.js';
import type { EngineRoot, Exports } from '../engine.js';
import { exportsOf } from './exports.js';
import type { Instance, Modules } from './instance.js';
import { lookUp } from '../../model/lookup.js';
import type { StateChanges } from './state.js';

export class NodeRoot implements EngineRoot {
  readonly generation: number;
  readonly digest: Digest;
  readonly migrates: boolean;
  readonly revives: boolean;
  reloaded: readonly Reload[] = [];
  packages: TargetPackages = {};
  readonly warnings: Failure[] = [];
  /** @internal */
  readonly changes: StateChanges;
  /** @internal */
  readonly timeoutMs: number;
  /** @internal Cancels a migration when the root is disposed of meanwhile. */
  migration: AbortController | undefined;
  /** @internal The instances of rehearsals. They end after the swap, which their clean-ups must not delay. */
  readonly rehearsed: Instance[] = [];
  #modules: Modules;
  readonly #found = new Map<string, Exports>();

  /** @internal */
  constructor(
    { generation, digest, timeoutMs }: RootId & { timeoutMs: number },
    modules: Modules,
    changes: StateChanges,
  ) {
    this.generation = generation;
    this.digest = digest;
    this.timeoutMs = timeoutMs;
    this.changes = changes;
    this.migrates = changes.derived.some(({ source, version }) => source!.version !== version);
    this.revives = changes.derived.some(({ revived }) => revived);
    this.#modules = modules;
  }

  /** @internal */
  get modules(): Modules {
    return this.#modules;
  }

  /** @internal */
  set modules(modules: Modules) {
    this.#modules = modules;
    this.#found.clear();
  }

  module(name: string): Exports {
    return this.#found.get(name) ?? this.#find(name);
  }

  #find(name: string): Exports {
    const instance = typeof name === 'string' ? lookUp(this.#modules, name) : undefined;
    if (!instance) {
      const wanted = clip(JSON.stringify(String(name)), 200);
      const known = clip([...this.#modules.keys()].sort().join(', '), 300);
      const message = `Generation ${this.generation} has no module ${wanted}. It has: ${known}.`;
      throw new RootswapError('unknown-module', 'call', message, { module: String(name) });
    }
    const members = exportsOf(instance);
    this.#found.set(name, members);
    return members;
  }
}
