import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';

/** Runs a script of children/, collecting the lines that it prints. It ends with the test at the latest. */
export function start(script, ...args) {
  const file = fileURLToPath(new URL(`children/${script}.js`, import.meta.url));
  const child = spawn(process.execPath, [file, ...args.map(String)], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const lines = [];
  createInterface(child.stdout).on('line', (line) => lines.push(line));
  const exited = once(child, 'close').then(([code, signal]) => code ?? signal);
  onTestFinished(() => (child.kill('SIGKILL'), exited));
  const printed = (count) => expect.poll(() => lines.length, { interval: 2 }).toBeGreaterThanOrEqual(count);
  return { pid: child.pid, lines, exited, printed, kill: (signal = 'SIGKILL') => child.kill(signal) };
}
