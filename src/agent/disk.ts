import type { FallbackReason } from '../../machines/agent.js';
import { type Failure, toFailure } from '../model/errors.js';
import type { FilesSource } from '../model/files.js';
import type { Bundle } from '../model/manifest.js';

/** The code that `connect({ fallback })` names. */
export interface DiskCode {
  /** `in memory` for files that were given as values. */
  dir: string;
  build(): Promise<Bundle>;
}

export interface FallbackStatus {
  dir: string;
  /** No orchestrator is configured, its registry is empty, or none answered and nothing is cached. */
  reason: FallbackReason;
}

interface DiskParts {
  settings: { fallback: DiskCode | undefined; addresses: string[]; registry: string };
  slot: { startOnDisk(bundle: Bundle, signal: AbortSignal): Promise<void> };
  roots: { readonly active: { generation: number } | undefined };
  warnings: { log(failure: Failure): void; emit(failure: Failure): void };
}

/** In a variable, so that a bundler does not pull the native compilers into a host. */
const builder = 'rootswap';

const inMemory = 'in memory';

export function diskCode(source: string | FilesSource): DiskCode {
  return {
    dir: typeof source === 'string' ? source : inMemory,
    async build() {
      const { build } = (await import(/* webpackIgnore: true */ /* @vite-ignore */ builder)) as {
        build(source: string | FilesSource): Promise<Bundle>;
      };
      return build(source);
    },
  };
}

/** Starts the code on disk as generation 0, which no registry has, and says that it serves. */
export class Disk {
  /** Why it could not start. */
  failure: Failure | undefined;
  readonly #parts: DiskParts;
  #reason: FallbackReason = 'unconfigured';

  constructor(parts: DiskParts) {
    this.#parts = parts;
  }

  /** Null unless the code on disk is active. */
  get status(): FallbackStatus | null {
    const { roots, settings } = this.#parts;
    return roots.active?.generation === 0 ? { dir: settings.fallback!.dir, reason: this.#reason } : null;
  }

  /** The same in words, for the log and the orchestrator's status. */
  get notice(): Failure | undefined {
    const { status } = this;
    if (!status) return undefined;
    const { addresses, registry } = this.#parts.settings;
    const why = {
      unconfigured: 'no orchestrator is configured. Set ROOTSWAP_URL to take pushes',
      empty: `the registry ${registry} was empty`,
      unreachable: `no orchestrator answered at ${addresses.join(', ')}, and no generation is cached`,
    }[status.reason];
    const what = status.dir === inMemory ? 'the fallback from memory' : `${status.dir} from disk`;
    return { code: 'no-generation', phase: 'start', message: `Serving ${what}: ${why}.` };
  }

  async start(reason: FallbackReason, signal: AbortSignal): Promise<void> {
    const { settings, slot, warnings } = this.#parts;
    const fallback = settings.fallback!;
    const tell = (failure: Failure): void => {
      warnings.log(failure);
      warnings.emit(failure);
    };
    this.#reason = reason;
    try {
      const bundle = await fallback.build();
      signal.throwIfAborted();
      await slot.startOnDisk(bundle, signal);
    } catch (error) {
      const cause = toFailure(error, 'engine-failed', 'start');
      this.failure = { ...cause, message: `The fallback ${fallback.dir} cannot start: ${cause.message}` };
      if (!signal.aborted) tell(this.failure);
      throw error;
    }
    if (this.notice) tell(this.notice);
  }
}
