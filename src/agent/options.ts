import { existsSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { threadId } from 'node:worker_threads';
import type { Engine } from '../engines/engine.js';
import { type Clock, type Random, systemClock, systemRandom } from '../model/clock.js';
import { checkLogger, type Logger } from '../model/logger.js';
import { checkFiles, type FilesSource, isFiles } from '../model/files.js';
import { checkName } from '../model/names.js';
import { checkNumber, checkOptions, invalidOption } from '../model/options.js';
import type { Dial } from '../protocol/socket.js';
import { parseToken, type Token } from '../protocol/token.js';
import { type DialTls, parseAddresses, websocketDial } from '../protocol/websocket.js';
import type { InspectionEvent } from 'xstate';
import { type DiskCode, diskCode } from './disk.js';
import type { Worker } from './orders/runner.js';

export interface ConnectOptions {
  /** The orchestrator's address, or several. Default: `ROOTSWAP_URL`. */
  url?: string | readonly string[] | undefined;
  /** A token with the role `agent`. Default: `ROOTSWAP_TOKEN`. */
  token?: string | undefined;
  /** Default: `ROOTSWAP_REGISTRY`, or `default`. */
  registry?: string | undefined;
  /** Unique among the registry's targets. Default: `ROOTSWAP_NAME`, or the host's name and process id; in a worker, with its thread id. */
  name?: string | undefined;
  /** Where the folder would lie: originals resolve from there. Default: `ROOTSWAP_BASE`, or `fallback`, or the working directory. */
  base?: string | URL | undefined;
  /** Keeps the last generation, to start on while no orchestrator answers. Default: `ROOTSWAP_CACHE_DIR`, or none. */
  cacheDir?: string | URL | undefined;
  /**
   * A folder or `{ files }` to serve, until there is a generation, if no orchestrator is configured, the registry is empty, or
   * none answers and nothing is cached. Default: none.
   */
  fallback?: string | URL | FilesSource | undefined;
  /** The host's own objects, by the specifier that swapped code imports them with. Default: none. */
  originals?: Readonly<Record<string, unknown>> | undefined;
  /** With `false`, every push runs every module again, so that generations share no instance. Default: true. */
  keepInstances?: boolean | undefined;
  /** Default: the Node engine, which `base`, `originals` and `keepInstances` are for. */
  engine?: Engine | undefined;
  /** `hold` queues operations while the lease has run out. Default: `ROOTSWAP_ON_LEASE_LOST`, or `serve`. */
  onLeaseLost?: 'serve' | 'hold' | undefined;
  /** How long `connect()` tries. Default: `ROOTSWAP_CONNECT_TIMEOUT_MS`, or 30,000. */
  connectTimeoutMs?: number | undefined;
  /** Operations that may wait for a first generation or through a hold. Default 10,000. */
  maxQueued?: number | undefined;
  /** How long each may wait. Default 60,000. */
  queueTimeoutMs?: number | undefined;
  /** How long `close()` lets running operations end; halfway, it fires their signals. Default 5,000. */
  closeTimeoutMs?: number | undefined;
  /** Default: Node's own authorities. */
  tls?: DialTls | undefined;
  /** A pino logger. Default: none. */
  logger?: Logger | undefined;
  /** Observes the statecharts of the agent and of its orders' leases. Default: none. */
  inspect?: ((event: InspectionEvent) => void) | undefined;
  /** @internal */
  dial?: Dial | undefined;
  /** @internal */
  clock?: Clock | undefined;
  /** @internal */
  random?: Random | undefined;
}

export interface AgentSettings extends Pick<
  ConnectOptions,
  'originals' | 'keepInstances' | 'engine' | 'inspect'
> {
  addresses: string[];
  /** None for an agent with no addresses, which only serves its fallback. */
  token: Token | undefined;
  registry: string;
  name: string;
  base: string;
  cacheDir: string | undefined;
  fallback: DiskCode | undefined;
  holdsWithoutLease: boolean;
  connectTimeoutMs: number;
  maxQueued: number;
  queueTimeoutMs: number;
  closeTimeoutMs: number;
  /** Stands in for the operating system's process groups in the simulator. */
  adoptWorker?: (pid: number) => Promise<Worker>;
  logger: Logger;
  dial: Dial;
  clock: Clock;
  random: Random;
}

const known =
  `url token registry name base cacheDir fallback originals engine onLeaseLost connectTimeoutMs maxQueued
  queueTimeoutMs closeTimeoutMs keepInstances tls logger inspect dial clock random`.split(/\s+/);

/** The count of agents with a default name. It is global, since a thread may load several copies of this package. */
const unnamed = Symbol.for('rootswap.unnamedAgents');

/** Worker threads share their process's id, and inherit its `ROOTSWAP_NAME`. */
const inThread = (name: string): string => (threadId > 0 ? `${name}-t${threadId}` : name);

/** Two agents in one process must not displace each other. */
function defaultName(inherited: string | undefined): string {
  if (inherited !== undefined) return inThread(inherited);
  const counts = globalThis as { [unnamed]?: number };
  const count = (counts[unnamed] = (counts[unnamed] ?? 0) + 1);
  return inThread(`${hostname()}-${process.pid}`) + (count > 1 ? `-${count}` : '');
}

function directory(option: string, value: unknown): string {
  if (value instanceof URL || (typeof value === 'string' && value.startsWith('file:'))) {
    return path.resolve(fileURLToPath(value));
  }
  if (typeof value === 'string' && value !== '') return path.resolve(value);
  throw invalidOption(`${option} must be a path or a file: URL.`, 'connect');
}

/** A mistake in the path would otherwise show only in an outage, when the folder is first needed. */
function fallbackOf({ fallback, engine }: ConnectOptions): DiskCode | undefined {
  if (fallback === undefined) return undefined;
  if (engine && engine.name !== 'node')
    throw invalidOption(`fallback is for the Node engine, and this target runs "${engine.name}".`, 'connect');
  if (isFiles(fallback)) return diskCode({ files: checkFiles(fallback) });
  const dir = directory('fallback', fallback);
  if (!existsSync(dir) || !statSync(dir).isDirectory())
    throw invalidOption(`fallback must be a folder, and ${dir} is none.`, 'connect');
  return diskCode(dir);
}

/** Returns why the code on disk serves, for a target that has no orchestrator's address. */
export function checkMayRunAlone({ onLeaseLost }: Pick<ConnectOptions, 'onLeaseLost'>): string {
  if (onLeaseLost !== 'hold') return 'No orchestrator is configured.';
  const message =
    'A target that holds without a lease serves only what an orchestrator gives it, and none is configured. Set ROOTSWAP_URL.';
  throw invalidOption(message, 'connect');
}

export function resolveOptions(options: ConnectOptions): AgentSettings {
  checkOptions('connect', options, known, 'connect');
  const env = (name: string): string | undefined => process.env[`ROOTSWAP_${name}`] || undefined;
  const number = (option: string, value: unknown): number => checkNumber(option, value, 0, 'connect');

  const onLeaseLost = options.onLeaseLost ?? env('ON_LEASE_LOST') ?? 'serve';
  if (onLeaseLost !== 'serve' && onLeaseLost !== 'hold') {
    throw invalidOption("onLeaseLost must be 'serve' or 'hold'.", 'connect');
  }
  const { engine, originals, keepInstances, inspect } = options;
  if (engine !== undefined && keepInstances !== undefined) {
    throw invalidOption('With engine, pass keepInstances to nodeEngine() instead.', 'connect');
  }
  if (engine !== undefined && typeof engine?.prepare !== 'function') {
    throw invalidOption('engine must be an engine, such as the result of bslEngine().', 'connect');
  }
  const fallback = fallbackOf(options);
  const url = options.url ?? env('URL');
  const alone = fallback !== undefined && !url;
  if (alone) checkMayRunAlone({ onLeaseLost });
  const addresses = alone ? [] : parseAddresses(url ?? []);
  const registry = checkName('registry', options.registry ?? env('REGISTRY') ?? 'default', 'connect');
  const name = checkName('name', options.name ?? defaultName(env('NAME')), 'connect');
  const cacheDir = options.cacheDir ?? env('CACHE_DIR');
  return {
    addresses,
    token: alone ? undefined : parseToken(options.token ?? env('TOKEN')),
    registry,
    name,
    base: directory(
      'base',
      options.base ?? env('BASE') ?? (isFiles(options.fallback) ? '.' : (fallback?.dir ?? '.')),
    ),
    fallback,
    cacheDir: cacheDir === undefined ? undefined : directory('cacheDir', cacheDir),
    engine,
    originals,
    keepInstances,
    inspect,
    holdsWithoutLease: onLeaseLost === 'hold',
    connectTimeoutMs: number(
      'connectTimeoutMs',
      options.connectTimeoutMs ?? Number(env('CONNECT_TIMEOUT_MS') ?? 30_000),
    ),
    maxQueued: number('maxQueued', options.maxQueued ?? 10_000),
    queueTimeoutMs: number('queueTimeoutMs', options.queueTimeoutMs ?? 60_000),
    closeTimeoutMs: number('closeTimeoutMs', options.closeTimeoutMs ?? 5000),
    logger: checkLogger(options.logger, 'connect').child({ registry, target: name }),
    dial: options.dial ?? websocketDial({ tls: options.tls }),
    clock: options.clock ?? systemClock,
    random: options.random ?? systemRandom,
  };
}
