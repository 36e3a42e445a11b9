import type { EngineRoot, OutsideWork } from '../engine.js';
import { systemClock, within } from '../../model/clock.js';
import { type Failure, RootswapError } from '../../model/errors.js';
import { dependenciesOf, findInstalled, versionOf } from '../../model/installed.js';
import type { RootId } from '../../model/manifest.js';
import type { TargetPackages } from '../../model/packages.js';
import type { AppProcess, Launch } from './app-process.js';
import type { AppDirectory } from './directories/index.js';
import { Instance, type Supervision } from './instance.js';
import type { Readiness } from './readiness.js';

const blockedMs = 5000;

/** The processes of one generation. */
export class AppRoot implements EngineRoot, OutsideWork {
  readonly generation: number;
  readonly digest: string;
  readonly warnings: Failure[];
  readonly packages: TargetPackages = {};
  readonly outside = this;
  readonly instances: Instance[] = [];
  /** The code on the disk of `base` has none. */
  readonly directory: AppDirectory | undefined;
  /** It has served in a trial, and has not been swapped in. */
  tried = false;
  readonly #supervision: Supervision;
  /** The files that any of its processes has loaded, so that instances and restarts repeat no warning. */
  readonly #loaded = new Set<string>();
  #stage: 'starting' | 'ready' | 'active' = 'starting';
  /** Warnings from a trial. They wait for the swap, since until then they would be laid to the active generation. */
  readonly #unsaid: string[] = [];

  constructor({ generation, digest }: RootId, directory: AppDirectory | undefined, supervision: Supervision) {
    this.generation = generation;
    this.digest = digest;
    this.directory = directory;
    this.warnings = [...(directory?.warnings ?? [])];
    this.#supervision = supervision;
    for (const [name, copies] of directory ? findInstalled(dependenciesOf(directory.path)) : [])
      this.packages[name] = { installed: versionOf(copies) };
  }

  module(name: string): never {
    const message = `This target runs a whole app in a process of its own, so ${name} cannot be called or given a work order. Send the app a request instead.`;
    throw new RootswapError('unknown-module', 'call', message);
  }

  /** If this rejects, the caller stops what has started. */
  async start(launch: Launch, readiness: Readiness): Promise<void> {
    const watched = { ...launch, loaded: (files: string[]) => this.#warnOfOldCopies(files) };
    for (let index = 0; index < this.#supervision.settings.instances; index++) {
      this.instances.push(new Instance(watched, index, this.#supervision));
    }
    const said = await Promise.all(this.instances.map((instance) => instance.ready(readiness)));
    for (const message of new Set(said)) {
      if (message) this.warnings.push({ code: 'timeout', phase: readiness.phase, message });
    }
    // Nobody reads `warnings` from now on.
    this.#stage = 'ready';
  }

  /** From now on a process that ends is started again. */
  activate(): void {
    this.tried = false;
    this.#stage = 'active';
    for (const instance of this.instances) instance.activate();
    for (const message of this.#unsaid.splice(0)) this.#supervision.warn(message, 'link-failed');
  }

  /** What status should say of its crashes. */
  get trouble(): Failure | undefined {
    const { instances } = this;
    const down = instances.flatMap((instance) => instance.down ?? []);
    if (down[0]) {
      const state =
        down.length < instances.length
          ? `${down.length} of ${instances.length} instances down and restarting.`
          : 'Down and restarting, while connections wait.';
      return { ...down[0], message: `${state} ${down[0].message}` };
    }
    const [last] = instances.flatMap(({ lastCrash }) => lastCrash ?? []).sort((a, b) => +b.at - +a.at);
    if (!last) return undefined;
    const restarts = this.#sum((instance) => instance.restarts);
    const times = restarts === 1 ? 'once after a crash' : `${restarts} times after crashes`;
    const message = `Restarted ${times}: the app ${last.end} at ${last.at.toISOString()}.`;
    return { code: 'engine-failed', phase: 'call', message };
  }

  get running(): number {
    return this.#sum(({ app }) => (app.end === undefined ? app.link.lastReport.pinned : 0));
  }

  get calls(): number {
    return this.#sum(({ app, past }) => past.calls + app.link.lastReport.calls);
  }

  get errors(): number {
    return this.#sum(({ app, past }) => past.errors + app.link.lastReport.errors);
  }

  operations() {
    return this.#pins().sort((a, b) => b.ageMs - a.ageMs);
  }

  abort(key?: string): number {
    if (key === undefined) {
      const { running } = this;
      for (const { app } of this.instances) void app.link.abort();
      return running;
    }
    const pin = this.#pins().find((one) => one.key === key);
    void pin?.link.abort(pin.id);
    return pin ? 1 : 0;
  }

  /** Has each process that is up take connections. */
  async accept(): Promise<void> {
    await Promise.all(this.instances.map(({ app, down }) => down ?? app.link.accept()));
  }

  /** Resolves once no request runs, and none can begin before `accept`. */
  async hold(): Promise<void> {
    await Promise.all(this.instances.map(({ app }) => app.link.hold()));
  }

  /** Resolves once its processes have said what runs in them. */
  async refresh(): Promise<void> {
    await Promise.all(this.instances.map(({ app }) => app.link.report()));
  }

  /** Resolves once it takes no more connections. From then on a process that ends stays down. */
  async release(): Promise<void> {
    for (const instance of this.instances) instance.retire();
    await Promise.all(this.instances.map(({ app }) => app.link.release()));
  }

  async drained(): Promise<void> {
    const { settings, warn } = this.#supervision;
    const drained = Promise.all(
      this.instances.map(({ app }) => (this.tried ? this.#finishRequests(app) : app.link.drained)),
    ).then(() => {});
    await within(systemClock, settings.drainTimeoutMs, drained, () => {
      const labels = this.operations()
        .slice(0, 10)
        .map(({ label }) => label);
      const open = labels.length > 0 ? ` Still open: ${labels.join('; ')}.` : '';
      warn(
        `Generation ${this.generation} did not drain within ${settings.drainTimeoutMs} ms (drainTimeoutMs), and is being stopped.${open}`,
        'drain-timeout',
      );
    });
  }

  async stop(graceMs: number): Promise<void> {
    for (const instance of this.instances) instance.retire();
    await Promise.all(this.instances.map(({ app }) => app.stop(graceMs)));
  }

  /** The requests that its processes last reported, also if they have ended since. WebSockets are no requests. */
  get unfinished(): number {
    return this.#sum(({ app }) => {
      const { pinned, pins } = app.link.lastReport;
      return pinned - pins.filter(({ label }) => /^(WebSocket|connection)\b/.test(label)).length;
    });
  }

  /** A discarded candidate is not left its WebSockets: their clients should reconnect to the good code. */
  async #finishRequests(app: AppProcess): Promise<void> {
    const finished = app.link.hold();
    // A process that is blocked for good finishes nothing, and would not hear SIGTERM.
    await within(systemClock, blockedMs, app.link.ping(), () => void app.stop(0));
    await finished;
  }

  #warnOfOldCopies(files: readonly string[]): void {
    const fresh = files.filter((file) => !this.#loaded.has(file) && this.#loaded.add(file));
    const message = this.directory?.oldCopiesWarning(fresh);
    if (message === undefined) return;
    if (this.#stage === 'starting') this.warnings.push({ code: 'link-failed', phase: 'start', message });
    else if (this.#stage === 'ready') this.#unsaid.push(message);
    else this.#supervision.warn(message, 'link-failed');
  }

  #pins() {
    return this.instances.flatMap(({ app: { link, end }, restarts }, index) =>
      end === undefined
        ? link.lastReport.pins.map((pin) => ({ ...pin, key: `${index} ${restarts} ${pin.id}`, link }))
        : [],
    );
  }

  #sum(count: (instance: Instance) => number): number {
    return this.instances.reduce((sum, instance) => sum + count(instance), 0);
  }
}
