import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { appEngine } from '../../model/app.js';
import { systemClock, within } from '../../model/clock.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import { invalidOption } from '../../model/options.js';
import type { Engine, EngineHost, EngineTrial, PrepareRequest } from '../engine.js';
import { mayStartAhead } from './ahead.js';
import { AppProcess, type Launch } from './app-process.js';
import { DebuggerPort } from './debugger.js';
import { Directories } from './directories/index.js';
import type { Supervision } from './instance.js';
import type { ProcessSettings } from './options.js';
import { Ports } from './ports.js';
import type { Readiness } from './readiness.js';
import { AppRoot } from './root.js';
import { ProcessTrial } from './trial.js';
import { nodeArgsFor } from './typescript/index.js';

type Request = Pick<
  PrepareRequest,
  'generation' | 'digest' | 'manifest' | 'artifact' | 'timeoutMs' | 'signal'
>;

/** How long a swap waits to hear that the ports have changed hands. A blocked process never says so. */
const handOverMs = 1000;
/** From SIGTERM to SIGKILL, for a process that was refused: whoever pushed is waiting. */
const refusedGraceMs = 250;
/** The most that closing waits for a process to say which requests it still runs. */
const lastReportMs = 250;
const idlePollMs = 20;
/** The next process boots only after the new one has had the processor for its first requests. */
const aheadDelayMs = 200;

/** The process engine. It decides which generation's processes have the ports, and when the others end. */
export class Supervisor implements Engine<AppRoot> {
  readonly name = appEngine;
  readonly #settings: ProcessSettings;
  readonly #ports = new Ports();
  readonly #debugger = new DebuggerPort();
  readonly #directories: Directories;
  readonly #supervision: Supervision;
  /** Every root that may have a process, with its removal once that has begun. */
  readonly #roots = new Map<AppRoot, Promise<void> | undefined>();
  /** What closing waits for, besides the roots. */
  readonly #starts = new Set<Promise<unknown>>();
  readonly #closed = new AbortController();
  #host: EngineHost | undefined;
  /** The root that has the ports. It may be the fallback, of which the agent knows nothing. */
  #active: AppRoot | undefined;
  #fallback: AbortController | undefined;
  /** Tells the directories that the fallback no longer writes in base. */
  #leftBase: (() => void) | undefined;
  #ahead: AppProcess | undefined;
  #aheadTimer: NodeJS.Timeout | undefined;
  #trial: ProcessTrial | undefined;
  #held = false;
  #opening: Promise<void> | undefined;
  #closing: Promise<void> | undefined;
  cutRequests = 0;

  constructor(settings: ProcessSettings) {
    const { base, shared, install, workDir } = settings;
    this.#settings = settings;
    this.#directories = new Directories({
      base,
      shared,
      install,
      workDir,
      warn: (failure) => this.#warn(failure),
    });
    this.#supervision = {
      settings,
      ports: this.#ports,
      warn: (message, code = 'engine-failed') => this.#warn({ code, phase: 'call', message }),
      takeAhead: (launch) => {
        const app = this.#ahead;
        if (!app?.assign(launch, settings)) return void this.#dropAhead();
        this.#ahead = undefined;
        return app;
      },
      inspectorChanged: () => this.#leadDebugger(),
      changed: (failure) => {
        // The rest of the message is the app's output, which has been shown already.
        if (failure)
          this.#warn({ ...failure, message: `${failure.message.split('\n')[0]} It is started again.` });
        this.#trial?.update();
        void this.#serve();
      },
    };
  }

  open(host: EngineHost): Promise<void> {
    this.#host = host;
    return this.#openDebugger();
  }

  async startFallback(entry: string): Promise<void> {
    if (this.#fallback) throw invalidOption('startFallback can be called only once.', 'start');
    const { signal } = (this.#fallback = new AbortController());
    if (this.#active) return;
    try {
      const root = await this.#track((signal) => this.#startOnDisk(entry, signal), signal);
      if (signal.aborted) return await this.dispose(root);
      await this.#handOver(root);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  prepare(request: PrepareRequest<AppRoot>): Promise<AppRoot> {
    return this.#track((signal) => this.#startBundle({ ...request, signal }, 'prepare'), request.signal);
  }

  trial(candidate: AppRoot, trial: EngineTrial | undefined): void {
    if (!trial) {
      this.#trial?.end();
      this.#trial = undefined;
    } else if (this.#active && !this.#closed.signal.aborted) {
      if (
        !candidate.tried &&
        ![candidate, this.#active].every((root) => root.instances[0]!.app.link.canShare)
      ) {
        this.#supervision.warn(
          `Generation ${candidate.generation} gets no requests in its canary: only HTTP/1 without TLS can be shared, and both versions must serve it.`,
        );
      }
      candidate.tried = true;
      this.#trial ??= new ProcessTrial({ active: this.#active, candidate }, this.#settings.canaryKey, trial);
      this.#trial.update(trial);
    }
  }

  async swap(root: AppRoot): Promise<void> {
    const previous = this.#active;
    const dead = root.instances.find(({ app }) => app.end !== undefined)?.app;
    if (dead) {
      await dead.ended;
      throw dead.failure(`The app ${dead.end} after it was ready, before the swap.`, 'swap', 'swap-failed');
    }
    this.#directories.swap(root.directory!, previous?.directory);
    this.#fallback?.abort();
    await this.#handOver(root);
  }

  setHeld(held: boolean): void {
    if (held === this.#held) return;
    this.#held = held;
    void (held ? this.#active?.hold() : this.#serve());
  }

  async idle(signal: AbortSignal): Promise<void> {
    const roots = [...this.#roots.keys()];
    await Promise.all(roots.map((root) => root.hold()));
    // A WebSocket would go on running the old code after the barrier, so it is waited for as any pin is.
    while (!signal.aborted) {
      await Promise.all(roots.map((root) => root.refresh()));
      if (roots.every((root) => root.running === 0)) return;
      await sleep(idlePollMs);
    }
  }

  dispose(root: AppRoot): Promise<void> {
    return this.#remove(root, this.#settings.stopTimeoutMs);
  }

  stop(): Promise<void> {
    return this.close();
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    this.#closed.abort(new RootswapError('closed', 'close', 'The process engine is closed.'));
    this.#debugger.close();
    this.#trial?.end();
    this.#dropAhead();
    const roots = [...this.#roots.keys()];
    for (const { instances } of roots) for (const instance of instances) instance.retire();
    const quiet = Promise.all(roots.map((root) => root.hold())).then(() => true);
    const finished = await within(systemClock, this.#settings.shutdownTimeoutMs, quiet, () => false);
    if (!finished) {
      const reported = Promise.all(roots.map((root) => root.refresh()));
      await within<unknown>(systemClock, lastReportMs, reported, () => {});
    }
    await Promise.allSettled(this.#starts);
    this.#ports.close();
    await Promise.all([...this.#roots.keys()].map((root) => this.dispose(root)));
    // Counted last, because an app may finish its requests in its own SIGTERM handler.
    if (!finished) this.cutRequests = roots.reduce((sum, root) => sum + root.unfinished, 0);
    await this.#directories.close();
  }

  #openDebugger(): Promise<void> {
    const { inspect } = this.#settings;
    return (this.#opening ??= inspect ? this.#debugger.listen(inspect) : Promise.resolve());
  }

  /** Runs a start that closing the engine cancels and waits for. */
  async #track(start: (signal: AbortSignal) => Promise<AppRoot>, cancelled: AbortSignal): Promise<AppRoot> {
    this.#closed.signal.throwIfAborted();
    const starting = start(AbortSignal.any([cancelled, this.#closed.signal]));
    this.#starts.add(starting);
    return starting.finally(() => this.#starts.delete(starting));
  }

  async #startOnDisk(entry: string, signal: AbortSignal): Promise<AppRoot> {
    const { base, startTimeoutMs: timeoutMs } = this.#settings;
    const id = { generation: 0, digest: '' };
    await this.#openDebugger();
    if (!/\.[cm]?tsx?$/.test(entry)) {
      const launch = {
        generation: 0,
        directory: base,
        entry: path.resolve(base, entry),
        nodeArgs: [],
        env: {},
      };
      const root = new AppRoot(id, undefined, this.#supervision);
      this.#leftBase = this.#directories.followBase();
      return this.#start(root, launch, { before: undefined, timeoutMs, signal, phase: 'start' });
    }
    // Only a TypeScript fallback needs the compiler, which is heavy.
    const { build } = await import('../../build/index.js');
    const { manifest, artifacts } = await build(base, {
      app: path.relative(base, path.resolve(base, entry)),
    });
    return this.#startBundle(
      { ...id, manifest, artifact: (digest) => artifacts.get(digest)!, timeoutMs, signal },
      'start',
    );
  }

  async #startBundle(request: Request, phase: Readiness['phase']): Promise<AppRoot> {
    const { generation, signal, timeoutMs } = request;
    // The refusal must arrive, with the app's own words, before the orchestrator stops waiting.
    const deadline = performance.now() + timeoutMs - Math.min(timeoutMs / 5, refusedGraceMs * 3);
    const directory = await this.#directories.create(request, this.#active?.directory);
    const { path: cwd, description, env } = directory;
    const entry = path.join(cwd, description.entry);
    return this.#start(
      new AppRoot(request, directory, this.#supervision),
      { generation, directory: cwd, entry, nodeArgs: nodeArgsFor(description, cwd), env },
      { before: this.#active?.instances[0]!.habits, timeoutMs: deadline - performance.now(), signal, phase },
    );
  }

  async #start(root: AppRoot, launch: Launch, readiness: Readiness): Promise<AppRoot> {
    this.#roots.set(root, undefined);
    try {
      readiness.signal.throwIfAborted();
      await root.start(launch, readiness);
      return root;
    } catch (error) {
      await this.#remove(root, Math.min(refusedGraceMs, this.#settings.stopTimeoutMs));
      throw error;
    } finally {
      this.#startAhead(launch);
    }
  }

  #startAhead(like: Launch): void {
    if (this.#closed.signal.aborted || !mayStartAhead(this.#settings)) return;
    clearTimeout(this.#aheadTimer);
    this.#aheadTimer = setTimeout(() => {
      this.#ahead ??= new AppProcess(like, 0, this.#supervision, true);
    }, aheadDelayMs);
  }

  #dropAhead(): void {
    clearTimeout(this.#aheadTimer);
    const stopping = this.#ahead?.stop(0);
    this.#ahead = undefined;
    if (!stopping) return;
    this.#starts.add(stopping);
    void stopping.then(() => this.#starts.delete(stopping));
  }

  async #handOver(root: AppRoot): Promise<void> {
    this.#closed.signal.throwIfAborted();
    const previous = this.#active;
    this.#active = root;
    root.activate();
    const moved = Promise.all([previous?.release(), this.#serve()]).then(() => {});
    if (previous?.generation === 0) void previous.drained().then(() => this.dispose(previous));
    await within(systemClock, handOverMs, moved, () => {});
  }

  /** Brings the ports, the debugger and status into line with the active root's processes. */
  async #serve(): Promise<void> {
    if (this.#closed.signal.aborted) return;
    this.#leadDebugger();
    this.#host?.setTrouble(this.#active?.trouble);
    if (!this.#held) await this.#active?.accept();
  }

  #leadDebugger(): void {
    const app = this.#active?.instances[0]!.app;
    this.#debugger.leadTo(app?.end === undefined ? app?.inspectorPort : undefined);
  }

  #remove(root: AppRoot, graceMs: number): Promise<void> {
    if (!this.#roots.has(root)) return Promise.resolve();
    const removal =
      this.#roots.get(root) ??
      root
        .stop(graceMs)
        .then(() => (root.directory ? this.#directories.remove(root.directory) : this.#leftBase?.()))
        .catch((error: unknown) => this.#warn(toFailure(error, 'engine-failed', 'swap')))
        .then(() => void this.#roots.delete(root));
    this.#roots.set(root, removal);
    return removal;
  }

  #warn(failure: Failure): void {
    if (this.#host) this.#host.warn(failure);
    else this.#settings.output.stderr.write(`${failure.message}\n`);
  }
}
