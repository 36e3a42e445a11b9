// A process started ahead has booted Node, and waits to be told its directory and entry.
import { fileURLToPath } from 'node:url';
import type { ProcessSettings } from './options.js';

export interface Assignment {
  directory: string;
  entry: string;
  env: Record<string, string | undefined>;
  /** What `process.execArgv` would have been. */
  execArgv: string[];
  /** The files that its `--require` flags name. */
  preloads: string[];
}

/** Flags that read no file. Any other may depend on the directory, or run the app's code too early. */
const harmless = /^--(max[-_]|no-|trace-|enable-source-maps$|disable-warning=|unhandled-rejections=)/;

export function mayStartAhead({ startAhead, inspect, nodeArgs, env }: ProcessSettings): boolean {
  const inherited = (env.NODE_OPTIONS ?? process.env.NODE_OPTIONS ?? '').split(/\s+/).filter(Boolean);
  return startAhead && !inspect && [...nodeArgs, ...inherited].every((flag) => harmless.test(flag));
}

/** Parts a generation's flags into those that Node needs as it boots, and the preloads that can wait. */
export function splitFlags(nodeArgs: readonly string[]): { flags: string[]; preloads: string[] } {
  const isPreload = (_: string, index: number): boolean => nodeArgs[index - 1] === '--require';
  const early = nodeArgs.filter((flag, index) => flag !== '--require' && !isPreload(flag, index));
  const waiting = `--require=${fileURLToPath(new URL('./ahead-preload.js', import.meta.url))}`;
  return { flags: [...early, waiting], preloads: nodeArgs.filter(isPreload) };
}
