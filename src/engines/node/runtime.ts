import path from 'node:path';
import { effectsOf } from './effects.js';
import { blame, failureAt } from './failures.js';
import type { Bag, Reader } from './foreign.js';
import { Instance, running } from './instance.js';
import { resolveAt } from './native.js';
import { importFrom, requireFor, reroute } from './requests.js';
import { noteServer, noteUnawaited } from './servers.js';

/** How many turns of a top-level loop pass between looks at the clock. */
const turnsPerCheck = 64;

/** What a module's rewritten code calls. The transform writes these names. */
export class Runtime {
  readonly #instance: Instance;
  #meta: Bag | undefined;
  #require: NodeJS.Require | undefined;
  #turns = 0;
  /** The top level has come back from an `await`, and so has itself to say when it stops. */
  #resumed = false;

  constructor(instance: Instance) {
    this.#instance = instance;
  }

  export(readers: Reader[]): void {
    const instance = this.#instance;
    const { locals, fixed } = instance.script.shape;
    for (const index of fixed) readers[index]!.fixed = true;
    for (const [name, index] of locals) instance.readers.set(name, readers[index]!);
  }

  nameDefault(value: object): void {
    Object.defineProperty(value, 'name', { value: 'default' });
  }

  /** Stands in for an import that is assigned to. */
  constant(read: Reader): { value: unknown } {
    return {
      get value() {
        return read();
      },
      set value(_) {
        throw new TypeError('Assignment to constant variable.');
      },
    };
  }

  get meta(): Bag {
    const { script, links } = this.#instance;
    const resolve = (specifier: string): string => {
      const link = links[script.shape.requests.findIndex((request) => request.specifier === specifier)];
      return link instanceof Instance ? link.script.url : resolveAt(script.file, `${specifier}`);
    };
    const { url, file } = script;
    return (this.#meta ??= {
      __proto__: null,
      dirname: path.dirname(file),
      filename: file,
      main: false,
      resolve,
      url,
    });
  }

  /** An ES module's exports are those that it declares, so nothing reads this `module`. */
  get commonjs(): { require: NodeJS.Require; module: Bag; __dirname: string; __filename: string } {
    const { file } = this.#instance.script;
    this.#require ??= requireFor(this.#instance);
    const module = { id: file, filename: file, exports: {} };
    return { require: this.#require, module, __dirname: path.dirname(file), __filename: file };
  }

  /** Takes the place of Node's, which would read the folder's modules from the target's disk. */
  createRequire(): NodeJS.Require {
    return this.commonjs.require;
  }

  /** Takes the result of a `createRequire` that was given some other path than the module's own. */
  readonly reroute = (made: unknown): unknown => reroute(this.#instance, made);

  import(specifier: unknown, options?: { with?: { type?: string } }): Promise<Bag> {
    return importFrom(this.#instance, specifier, options);
  }

  at<T>(line: number, column: number, value: T): T {
    this.#instance.at = { line, column };
    return value;
  }

  suspend<T>(line: number, column: number, value: T): T | Promise<T> {
    this.end();
    this.at(line, column, value);
    const { load } = this.#instance;
    // In Node, an `await` never ends before the packages that are imported after its module have run.
    return load?.lacksOriginals() ? Promise.resolve(value).finally(() => load.pausedSearch) : value;
  }

  resume<T>(value: T): T {
    this.#stopIfDiscarded();
    this.#resumed = true;
    running.instance = this.#instance;
    // Should the top level throw, it never reaches `end`.
    queueMicrotask(() => this.end());
    return value;
  }

  /** The top level has stopped running, for now or for good. */
  end(): void {
    if (this.#resumed && running.instance === this.#instance) running.instance = undefined;
    this.#resumed = false;
  }

  loop(line: number, column: number): void {
    this.#stopIfDiscarded();
    if (this.#turns++ % turnsPerCheck > 0) return;
    const { script, load } = this.#instance;
    this.#instance.at = { line, column };
    if (!load?.overdue()) return;
    // An outer loop may catch this, and must then be stopped at its very next turn.
    this.#turns = 0;
    const failure = failureAt(
      'timeout',
      'prepare',
      { script, at: { line, column } },
      'This top-level loop did not end in time.',
    );
    load.fail(failure);
    throw failure;
  }

  /** Node would end the process if this top-level call's promise were rejected. */
  unawaited(line: number, column: number, value: unknown): void {
    if (!(value instanceof Promise)) return;
    const instance = this.#instance;
    noteUnawaited(instance, value);
    value.catch((error: unknown) => {
      const place = { script: instance.script, at: { line, column } };
      const lead = 'Unhandled rejection: ';
      if (instance.load) instance.load.fail(instance.load.blame('evaluation-failed', error, place, lead));
      else if (instance.life !== 'ended')
        instance.surroundings.warn(blame('evaluation-failed', 'call', error, place, { lead }).toJSON());
    });
  }

  interval<T>(line: number, column: number, timer: T): T {
    effectsOf(this.#instance).noteInterval(timer, { line, column });
    return timer;
  }

  server<T>(line: number, column: number, made: boolean, value: T): T {
    noteServer(this.#instance, { line, column }, value, made);
    return value;
  }

  #stopIfDiscarded(): void {
    if (this.#instance.life === 'ended') throw new Error('The candidate was discarded.');
  }
}
