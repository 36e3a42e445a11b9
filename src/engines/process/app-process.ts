import { type ChildProcess, spawn } from 'node:child_process';
import type { Writable } from 'node:stream';
import { deferred, systemClock, within } from '../../model/clock.js';
import { type ErrorCode, type Phase, RootswapError } from '../../model/errors.js';
import { type Assignment, splitFlags } from './ahead.js';
import { AppFamily, guardFamily, newMark } from './guard.js';
import { LastWords } from './last-words.js';
import type { ProcessSettings } from './options.js';
import type { Address } from './messages.js';
import { type AppLink, linkSpawnOptions, type Ports } from './ports.js';

/** What to run, and where. */
export interface Launch {
  /** 0 for the code on the disk of `base`. */
  generation: number;
  directory: string;
  entry: string;
  nodeArgs: readonly string[];
  env: Readonly<Record<string, string | undefined>>;
  /** Hears of the files that `require` loads, packages apart. */
  loaded?(files: string[]): void;
}

/** What an app has done by the time it is up. Only its last run can tell which port is the last that it opens. */
export interface Habits {
  addresses: readonly string[];
  saysReady: boolean;
}

/** What a process needs of its supervisor. */
export interface Surroundings {
  settings: ProcessSettings;
  ports: Ports;
  warn(message: string, code?: ErrorCode): void;
  inspectorChanged(): void;
}

const nameOf = (address: Address): string => (typeof address === 'string' ? address : `port ${address.port}`);

/** How long to wait for the rest of a dead process's output, since its children may keep the pipes open. */
const lastOutputMs = 200;

/** An agent's settings are the supervisor's own: with them the app could pass for this target. */
const agentVariable = /^ROOTSWAP_(TOKEN|NAME|CACHE_DIR|BASE)$/;

function environment(launch: Launch, instance: number, { env, output }: ProcessSettings): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !agentVariable.test(name));
  // The app writes to pipes, where it would otherwise leave its colours out.
  const coloured = output.stdout.isTTY && output.stderr.isTTY && !process.env.NO_COLOR;
  return {
    ...(coloured && { FORCE_COLOR: '1' }),
    ...Object.fromEntries(inherited),
    ...env,
    ...launch.env,
    PWD: launch.directory,
    ROOTSWAP_GENERATION: String(launch.generation),
    ROOTSWAP_INSTANCE: String(instance),
  };
}

function fixedAtBoot(launch: Launch, settings: ProcessSettings): string {
  const env = environment({ ...launch, generation: 0, directory: '' }, 0, settings);
  return JSON.stringify([splitFlags(launch.nodeArgs).flags, env]);
}

/** One run of the app's entry, from its start until the last of its children has gone. */
export class AppProcess {
  readonly link: AppLink;
  startedAt = performance.now();
  /** How it ended, such as `exited with code 1`. */
  end: string | undefined;
  /** Resolves once it has ended and its output has been read. */
  readonly ended: Promise<void>;
  /** Set while a debugger can attach. */
  inspectorPort: number | undefined;
  readonly #child: ChildProcess;
  #words: LastWords;
  #launch: Launch;
  readonly #family: AppFamily | undefined;
  readonly #dismissGuard: (() => void) | undefined;
  readonly #habits: Habits = { addresses: [], saysReady: false };
  /** For a process started ahead of its push: the settings that were fixed when it started. */
  readonly #fixed: string | undefined;
  #stopping: Promise<void> | undefined;

  /** With `ahead`, it only boots for an app like that of `launch`, and waits for `assign`. */
  constructor(launch: Launch, instance: number, surroundings: Surroundings, ahead = false) {
    const { settings, ports, warn, inspectorChanged } = surroundings;
    const inspected = instance === 0 && settings.inspect;
    const link = linkSpawnOptions();
    const mark = newMark();
    const own = ahead ? splitFlags(launch.nodeArgs).flags : launch.nodeArgs;
    const flags = [...link.execArgv, ...own, ...settings.nodeArgs];
    this.#fixed = ahead ? fixedAtBoot(launch, settings) : undefined;
    if (inspected) flags.push('--inspect=127.0.0.1:0');
    const child = spawn(process.execPath, [...flags, '--', launch.entry, ...settings.args], {
      cwd: ahead ? settings.base : launch.directory,
      env: { ...environment(launch, instance, settings), ...link.env, [mark]: '1' },
      stdio: ['ignore', 'pipe', 'pipe', ...link.stdio, ...(ahead ? ['pipe' as const] : [])],
      // A group of its own, so that one signal reaches its children, and Ctrl-C reaches only the supervisor.
      detached: true,
    });
    this.#child = child;
    if (child.pid !== undefined) {
      this.#family = new AppFamily(child.pid, mark);
      this.#dismissGuard = guardFamily(child.pid, mark);
    }
    this.link = ports.attach(child, {
      listening: () => (this.#habits.addresses = this.link.addresses.map(nameOf)),
      ready: () => (this.#habits.saysReady = true),
      warning: warn,
      loaded: (files) => this.#launch.loaded?.(files),
    });
    this.#launch = launch;
    this.#words = new LastWords(launch.directory);
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream]?.on('data', (chunk: Buffer) => {
        this.#words.add(stream, chunk);
        if (!inspected || stream === 'stdout') return void settings.output[stream].write(chunk);
        settings.output.stderr.write(this.#readInspector(chunk, inspected));
        inspectorChanged();
      });
    }
    const closed = new Promise<void>((resolve) => child.once('close', () => resolve()));
    const ended = deferred();
    const note = (end: string): void => {
      this.end ??= end;
      void within(systemClock, lastOutputMs, closed, () => {}).then(ended.resolve);
    };
    child.on('error', (error) => child.pid === undefined && note(`could not be started (${error.message})`));
    child.once('exit', (code, signal) =>
      note(signal ? `was killed by ${signal}` : `exited with code ${code}`),
    );
    this.ended = ended.promise;
  }

  /** Has a process that was started ahead run `launch`. False if it would differ from one started now. */
  assign(launch: Launch, settings: ProcessSettings): boolean {
    if (this.end !== undefined || this.#fixed !== fixedAtBoot(launch, settings)) return false;
    const { generation, directory, entry, nodeArgs } = launch;
    const assignment: Assignment = {
      directory,
      entry,
      env: { PWD: directory, ROOTSWAP_GENERATION: String(generation) },
      execArgv: [...nodeArgs, ...settings.nodeArgs],
      preloads: splitFlags(nodeArgs).preloads,
    };
    this.startedAt = performance.now();
    this.#launch = launch;
    this.#words = new LastWords(directory);
    // The pipe breaks only when the process dies, which `exit` reports.
    (this.#child.stdio.at(-1) as Writable).on('error', () => {}).end(JSON.stringify(assignment));
    return true;
  }

  get habits(): Habits {
    const open = this.link.addresses;
    // A process that has ended has no port left, and is remembered as it was.
    return open.length > 0 ? { ...this.#habits, addresses: open.map(nameOf) } : { ...this.#habits };
  }

  /** An error that ends with the app's own last words. Without `code`, they tell which it is. */
  failure(summary: string, phase: Phase, code?: ErrorCode): RootswapError {
    const { code: told, ...place } = this.#words.cause();
    const message = [summary, this.#words.text()].filter(Boolean).join('\n');
    return new RootswapError(code ?? told, phase, message, code ? {} : place);
  }

  /** `summary`, with the error that the app printed last if that was as it ended. */
  errorFor(summary: string) {
    const last = this.#words.endsInCrash ? this.#words.error() : undefined;
    return { location: last?.location, message: last ? `${summary}: ${last.message}` : summary };
  }

  /** The message and place of a stack trace that the app made. */
  errorIn(stack: string) {
    const words = new LastWords(this.#launch.directory);
    // A wrapped error's own frames come first, before those of its cause.
    words.add('stderr', Buffer.from(/^[^]*?(\n +at .*)+/.exec(stack)?.[0] ?? stack));
    return words.error();
  }

  /** SIGTERM, and after `graceMs` SIGKILL for it and all that it started. Callers share the first one's grace. */
  stop(graceMs: number): Promise<void> {
    return (this.#stopping ??= this.#stop(graceMs));
  }

  async #stop(graceMs: number): Promise<void> {
    const killAt = performance.now() + graceMs;
    if (this.end === undefined) await this.#family?.note();
    if (this.end === undefined && graceMs > 0) {
      // Signal only the app at first, because its SIGTERM handler may still need its child processes.
      this.#child.kill('SIGTERM');
      await within(systemClock, graceMs, this.ended, () => {});
    }
    await this.#family?.end(Math.max(0, killAt - performance.now()));
    await this.ended;
    this.#dismissGuard?.();
    this.#child.stdout?.destroy();
    this.#child.stderr?.destroy();
  }

  /** Learns the inspector's own port from Node's announcement, and shows the lasting one in its place. */
  #readInspector(chunk: Buffer, shown: { host: string; port: number }): Buffer | string {
    const text = chunk.toString();
    const [said, port] = /(?<=Debugger listening on ws:\/\/)127\.0\.0\.1:(\d+)/.exec(text) ?? [];
    if (text.includes('Waiting for the debugger to disconnect')) this.inspectorPort = undefined;
    else if (said && this.inspectorPort === undefined) this.inspectorPort = Number(port);
    else return chunk;
    return said ? text.replace(said, `${shown.host}:${shown.port}`) : chunk;
  }
}
