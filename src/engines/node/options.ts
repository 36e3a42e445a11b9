import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { RootswapError } from '../../model/errors.js';

export interface NodeEngineOptions {
  /** Where the folder would lie on this target. It need not exist. Default: the working directory. */
  base?: string | URL | undefined;
  /** The host's own objects, by the specifier that swapped code imports. A path counts from `base`. */
  originals?: Readonly<Record<string, unknown>> | undefined;
  /** How long loading code may block the event loop at a stretch before it is refused, unless under `--inspect`. Default 5,000. */
  blockTimeoutMs?: number | undefined;
  /** How long a clean-up or disposer is waited for. Default 5,000. */
  cleanupTimeoutMs?: number | undefined;
  /** With `false`, every push runs every module again, so that generations share no instance. Default: true. */
  keepInstances?: boolean | undefined;
}

export interface Settings {
  base: string;
  originals: Readonly<Record<string, unknown>>;
  blockTimeoutMs: number;
  cleanupTimeoutMs: number;
  keepInstances: boolean;
}

/** Node's timers fire at once when given more. */
export const maxDelayMs = 2 ** 31 - 1;

export function checkOptions(options: NodeEngineOptions): Settings {
  const { base = '.', originals = {}, blockTimeoutMs = 5000, cleanupTimeoutMs = 5000 } = options;
  const refuse = (message: string) => new RootswapError('invalid-option', 'start', message);
  const isUrl = (base instanceof URL || typeof base === 'string') && String(base).startsWith('file:');
  if (!isUrl && typeof base !== 'string') throw refuse('base must be a path or a file: URL.');
  if (typeof originals !== 'object' || originals === null || Symbol.iterator in originals) {
    throw refuse("originals must be a plain object, such as { 'app:db': db }.");
  }
  for (const [name, value] of Object.entries({ blockTimeoutMs, cleanupTimeoutMs })) {
    if (typeof value !== 'number' || !(value >= 1 && value <= maxDelayMs)) {
      throw refuse(`${name} must be a number from 1 to ${maxDelayMs}.`);
    }
  }
  const { keepInstances = true } = options;
  if (typeof keepInstances !== 'boolean') throw refuse('keepInstances must be true or false.');
  const directory = path.resolve(isUrl ? fileURLToPath(base) : String(base));
  return { base: directory, originals, blockTimeoutMs, cleanupTimeoutMs, keepInstances };
}
