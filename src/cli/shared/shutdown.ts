// What `run` and `supervise` have in common at SIGTERM.
import { InvalidArgumentError, type Option } from 'commander';
import { maxDelayMs } from '../../model/clock.js';
import { setting } from './connect.js';
import { exitCodes } from './exit.js';
import { warn } from './output.js';
import { milliseconds } from './values.js';

/** Kubernetes kills a pod 30 s after SIGTERM, and the app's own clean-up needs some of them. */
export const defaultShutdownMs = 20_000;

export const shutdownOption = (): Option =>
  setting(
    '--shutdown-timeout-ms <ms>',
    `how long running requests may finish after SIGTERM (default: ${defaultShutdownMs})`,
  ).argParser((text) => {
    const ms = milliseconds(text);
    if (ms > maxDelayMs) throw new InvalidArgumentError(`It must be at most ${maxDelayMs} ms.`);
    return ms;
  });

export function reportCut(count: number, timeoutMs: number): void {
  if (count === 0) return;
  const what = count === 1 ? '1 request was' : `${count} requests were`;
  warn(`${what} cut off, still running ${timeoutMs} ms after the signal to stop (--shutdown-timeout-ms).`);
  process.exitCode = exitCodes.cut;
}
