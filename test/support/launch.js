import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished } from 'vitest';

export const project = path.resolve(import.meta.dirname, '../..');
export const cli = path.join(project, 'dist/src/cli/main.js');

const inherited = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(ROOTSWAP_|FORCE_COLOR|npm_(?!config_))/.test(name)),
);

/** A program in a process group of its own, which is ended with the test. `lines` holds both of its streams. */
export function launch(args, { program = process.execPath, cwd = project, env } = {}) {
  const child = spawn(program, args, { cwd, env: { ...inherited, ...env }, detached: true });
  const [lines, out] = [[], []];
  createInterface(child.stdout).on('line', (line) => (lines.push(line), out.push(line)));
  createInterface(child.stderr).on('line', (line) => lines.push(line));
  let running = true;
  const exited = once(child, 'close').then(([code]) => ((running = false), code));
  /** As a terminal does: to every process of the group. */
  const signal = (name) => void (running && process.kill(-child.pid, name));
  onTestFinished(() => {
    try {
      signal('SIGKILL');
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
    return exited;
  });
  const printed = async (pattern, options) => {
    await expect.poll(() => lines.join('\n'), options).toMatch(pattern);
    return pattern.exec(lines.join('\n')).at(-1);
  };
  return { child, lines, out, exited, signal, printed, address: () => printed(/http:\/\/[\d.:]+/) };
}

/** Runs a program to its end. `text` is all that it printed, and `json()` reads its standard output. */
export async function finish(args, options) {
  const { exited, lines, out } = launch(args, options);
  return { code: await exited, text: lines.join('\n'), json: () => JSON.parse(out.join('\n')) };
}
