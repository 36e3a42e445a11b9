import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkNumber, checkOptions, invalidOption } from '../../model/options.js';
import type { KeyRule } from './messages.js';

export interface ProcessEngineOptions {
  /** The app's folder on this machine, with its packages and `.env`. Default: `ROOTSWAP_BASE`, or the working directory. */
  base?: string | URL | undefined;
  /** How many processes run each generation. Default 1. */
  instances?: number | undefined;
  /** A path, such as `/health`, that a new process must answer with 2xx. Default: none. */
  ready?: string | undefined;
  /** How long an app that opens no port must stay up to count as ready. Default 1,000. */
  readyAfterMs?: number | undefined;
  /** How long an app must stay up after opening its last port. Default 20. */
  minUptimeMs?: number | undefined;
  /** Paths of `base` that every generation shares. Default: none but the ignored ones. */
  shared?: readonly string[] | undefined;
  /** Installs the packages of a lockfile that differs from that of `base`. Default: false. */
  install?: boolean | undefined;
  /** Holds the generations' directories. Default: `rootswap-files` in `base`. */
  workDir?: string | undefined;
  /** The app's own arguments. Default: none. */
  args?: readonly string[] | undefined;
  /** Flags for Node, before the entry. Default: none. */
  nodeArgs?: readonly string[] | undefined;
  /** Variables for the app, over those of this process. Default: none. */
  env?: Readonly<Record<string, string>> | undefined;
  /** Where a debugger attaches to the active generation: a port, `host:port`, or true for 9229. Default: nowhere. */
  inspect?: boolean | number | string | undefined;
  /** How long a replaced process may finish its requests and connections before SIGTERM. Default 30,000. */
  drainTimeoutMs?: number | undefined;
  /** How long it then has before SIGKILL. Default 10,000. */
  stopTimeoutMs?: number | undefined;
  /** How long `close` lets running requests finish before SIGTERM. Default 5,000, or `drainTimeoutMs` if that is less. */
  shutdownTimeoutMs?: number | undefined;
  /** How long the fallback, or a process started again after a crash, may take to be ready. Default 60,000. */
  startTimeoutMs?: number | undefined;
  /** What keeps a session on one side of a canary: `address`, `cookie:NAME` or `header:NAME`. Default: nothing. */
  canaryKey?: string | undefined;
  /** Keeps one idle Node process booted for the next push. Default: false. */
  startAhead?: boolean | undefined;
  /** Where the app's output goes. Default: this process's own standard output and error. */
  output?: Output | undefined;
}

export type Output = Record<'stdout' | 'stderr', { write(chunk: Buffer | string): unknown; isTTY?: boolean }>;
export type ProcessSettings = ReturnType<typeof resolveOptions>;

const known = `base instances ready readyAfterMs minUptimeMs shared install workDir args nodeArgs env inspect
  drainTimeoutMs stopTimeoutMs shutdownTimeoutMs startTimeoutMs canaryKey startAhead output`.split(/\s+/);
const maxInstances = 256;
const inspectFlag = /^--inspect(?:=(.*))?$/;

const invalid = (message: string) => invalidOption(message, 'start');

function strings(option: string, value: unknown = []): string[] {
  if (Array.isArray(value) && value.every((item) => typeof item === 'string')) return [...value];
  throw invalid(`${option} must be a list of strings.`);
}

function debuggerAddress(value: boolean | number | string | undefined) {
  if (value === undefined || value === false) return undefined;
  const parts = /^(?:\[?(.+?)\]?:)?(\d+)$/.exec(value === true ? '9229' : String(value));
  const port = Number(parts?.[2]);
  if (port >= 1 && port <= 65_535) return { host: parts![1] ?? '127.0.0.1', port };
  throw invalid(`inspect must be true, a port or host:port, not ${JSON.stringify(value)}.`);
}

function keyRule(value: unknown): KeyRule | undefined {
  if (value === undefined) return undefined;
  if (value === 'address') return { from: 'address' };
  const [, from, name] =
    (typeof value === 'string' && /^(cookie|header):([\w!#$%&'*+.^`|~-]+)$/.exec(value)) || [];
  if (name) return from === 'cookie' ? { from, name } : { from: 'header', name: name.toLowerCase() };
  throw invalid(`canaryKey must be address, cookie:NAME or header:NAME, not ${JSON.stringify(value)}.`);
}

export function resolveOptions(options: ProcessEngineOptions) {
  checkOptions('processEngine', options, known, 'start');
  if (process.platform === 'win32') {
    throw invalid('The process engine needs signals and process groups, which Windows lacks. Use WSL.');
  }
  const { base = process.env.ROOTSWAP_BASE || '.', ready, install = false, workDir } = options;
  if (!(base instanceof URL) && (typeof base !== 'string' || base === '')) {
    throw invalid('base must be a path or a file: URL.');
  }
  if (ready !== undefined && (typeof ready !== 'string' || !/^\/[!-~]*$/.test(ready))) {
    throw invalid(`ready must be the path of a URL, such as /health, not ${JSON.stringify(ready)}.`);
  }
  if (typeof install !== 'boolean') throw invalid('install must be true or false.');
  const instances = checkNumber('instances', options.instances ?? 1, 1, 'start');
  if (instances > maxInstances) throw invalid(`instances must be at most ${maxInstances}.`);
  const nodeArgs = strings('nodeArgs', options.nodeArgs);
  const waiting = nodeArgs.find((flag) => /^--(inspect-brk|inspect-wait|watch)(=|$)/.test(flag));
  if (waiting) {
    throw invalid(
      `Node's ${waiting} cannot be used: the app must start by itself, in the process made for it.`,
    );
  }
  // Two generations overlap, so they cannot both be given the debugger's port.
  const flagged = nodeArgs.map((flag) => inspectFlag.exec(flag)).findLast(Boolean);
  const ms = (option: keyof ProcessEngineOptions & `${string}Ms`, otherwise: number): number =>
    checkNumber(option, options[option] ?? otherwise, 0, 'start');
  return {
    base: path.resolve(String(base).startsWith('file:') ? fileURLToPath(base) : String(base)),
    instances,
    ready,
    install,
    workDir,
    shared: strings('shared', options.shared),
    args: strings('args', options.args),
    nodeArgs: nodeArgs.filter((flag) => !inspectFlag.test(flag)),
    env: { ...options.env },
    inspect: debuggerAddress(options.inspect ?? (flagged ? (flagged[1] ?? true) : undefined)),
    canaryKey: keyRule(options.canaryKey),
    startAhead: options.startAhead === true,
    output: options.output ?? (process as Output),
    readyAfterMs: ms('readyAfterMs', 1000),
    minUptimeMs: ms('minUptimeMs', 20),
    drainTimeoutMs: ms('drainTimeoutMs', 30_000),
    stopTimeoutMs: ms('stopTimeoutMs', 10_000),
    shutdownTimeoutMs: ms('shutdownTimeoutMs', Math.min(5000, ms('drainTimeoutMs', 30_000))),
    startTimeoutMs: ms('startTimeoutMs', 60_000),
  };
}
