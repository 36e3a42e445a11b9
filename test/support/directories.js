import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { onTestFinished } from 'vitest';
import { build } from '../../dist/src/build/index.js';
import { Directories } from '../../dist/src/engines/process/directories/index.js';
import { folder, writeFiles } from './folder.js';

export const app = { 'package.json': '{}', 'app.js': '' };
export const read = (dir, name) => fs.readFileSync(path.join(dir.path ?? dir, name), 'utf8');
export const has = (dir, name) => fs.existsSync(path.join(dir.path ?? dir, name));
export const write = (dir, files) => writeFiles(dir.path, files);

export async function requestFor(source, generation = 1) {
  const dir = typeof source === 'string' ? source : folder({ ...app, ...source });
  const { manifest, artifacts } = await build(dir, { app: 'app.js' });
  return { generation, manifest, artifact: (digest) => artifacts.get(digest) };
}

/** Calls Directories in the order that the engine does. A source is a folder, or the files of one. */
export function supervisor(base, options = {}) {
  const directories = new Directories({ base, ...options });
  onTestFinished(() => directories.close());
  let generation = 0;
  const self = {
    directories,
    active: undefined,
    close: () => directories.close(),
    remove: (directory) => directories.remove(directory),
    prepare: async (source = {}, request = {}) =>
      directories.create({ ...(await requestFor(source, ++generation)), ...request }, self.active),
    swap(next) {
      directories.swap(next, self.active);
      return (self.active = next);
    },
    async push(source) {
      const old = self.active;
      self.swap(await self.prepare(source));
      if (old) await self.remove(old);
      return self.active;
    },
  };
  return self;
}

/** A Node process in `cwd` that evaluates what it is told, and answers with the result. */
export function processIn(cwd) {
  const program = `
    const lines = require('node:readline').createInterface({ input: process.stdin });
    lines.on('line', async (line) => console.log(JSON.stringify((await eval(JSON.parse(line))) ?? null)));`;
  const child = spawn(process.execPath, ['-e', program], { cwd, stdio: ['pipe', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const kill = () => (child.kill('SIGKILL'), exited);
  onTestFinished(kill);
  async function run(code) {
    child.stdin.write(`${JSON.stringify(code)}\n`);
    return JSON.parse((await answers.next()).value);
  }
  return { run, kill };
}
