import { type ChildProcess, spawn } from 'node:child_process';
import { deferred, systemClock, within } from '../../model/clock.js';
import { type ErrorCode, type Phase, RootswapError } from '../../model/errors.js';
import { Family, guardFamily } from './family.js';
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

/** One run of the app's entry, from its start until the last of its children has gone. */
export class AppProcess {
  readonly link: AppLink;
  readonly startedAt = performance.now();
  /** How it ended, such as `exited with code 1`. */
  end: string | undefined;
  /** Resolves once it has ended and its output has been read. */
  readonly ended: Promise<void>;
  /** Set while a debugger can attach. */
  inspectorPort: number | undefined;
  readonly #child: ChildProcess;
  readonly #words: LastWords;
  readonly #family: Family | undefined;
  readonly #dismissGuard: (() => void) | undefined;
  readonly #habits: Habits = { addresses: [], saysReady: false };
  #stopping: Promise<void> | undefined;

  constructor(launch: Launch, instance: number, surroundings: Surroundings) {
    const { settings, ports, warn, inspectorChanged } = surroundings;
    const inspected = instance === 0 && settings.inspect;
    const link = linkSpawnOptions();
    const flags = [...link.execArgv, ...launch.nodeArgs, ...settings.nodeArgs];
    if (inspected) flags.push('--inspect=127.0.0.1:0');
    const child = spawn(process.execPath, [...flags, '--', launch.entry, ...settings.args], {
      cwd: launch.directory,
      env: { ...environment(launch, instance, settings), ...link.env },
      stdio: ['ignore', 'pipe', 'pipe', ...link.stdio],
      // A group of its own, so that one signal reaches its children, and Ctrl-C reaches only the supervisor.
      detached: true,
    });
    this.#child = child;
    if (child.pid !== undefined) {
      this.#family = new Family(child.pid);
      this.#dismissGuard = guardFamily(child.pid);
    }
    this.link = ports.attach(child, {
      listening: () => (this.#habits.addresses = this.link.addresses.map(nameOf)),
      ready: () => (this.#habits.saysReady = true),
      warning: warn,
    });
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

  /** SIGTERM, and after `graceMs` SIGKILL for it and all that it started. Callers share the first one's grace. */
  stop(graceMs: number): Promise<void> {
    return (this.#stopping ??= this.#stop(graceMs));
  }

  async #stop(graceMs: number): Promise<void> {
    const killAt = performance.now() + graceMs;
    if (this.end === undefined && graceMs > 0) {
      await this.#family?.look();
      // Its children are left alone at first, since its handler may still need them.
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
