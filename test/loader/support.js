import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import v8 from 'node:v8';
import { expect, onTestFinished } from 'vitest';
import { build } from '../../src/build/index.js';
import { nodeEngine } from '../../src/engines/node/index.js';
import { folder, writeFiles } from '../support/folder.js';
import { drive } from './drive.js';

/** An engine over a folder of its own. Swapped code can import `log` from 'host' to say what it does. */
export function target({ originals, ...options } = {}) {
  const base = path.join(folder(), 'logic');
  const log = [];
  const engine = nodeEngine({ base, originals: { host: { log }, ...originals }, ...options });
  const driver = drive(engine);
  onTestFinished(() => engine.close());
  /** Writes files, or removes those given as null, and builds the folder. */
  const built = (files, buildOptions) => {
    for (const [name, text] of Object.entries(files)) {
      if (text === null) fs.rmSync(path.join(base, name));
      else writeFiles(base, { [name]: text });
    }
    return build(base, buildOptions);
  };
  const prepare = async (files, request = {}) => driver.prepare(await built(files, request.build), request);
  return {
    ...driver,
    ...{ base, log, engine, prepare },
    push: async (files, request) => driver.swap(await prepare(files, request)),
    refusal: (files, request) =>
      prepare(files, request).then(
        () => expect.unreachable('the push should be refused'),
        (error) => error,
      ),
  };
}

/** The exports of `main` in a folder of `files`. */
export async function load(files, request) {
  return (await target().push(files, request)).module('main');
}

const url = (file) => JSON.stringify(new URL(file, import.meta.url).href);

/** Runs a script in a process of its own, with the compiled package, and gives the JSON that it prints. */
export async function inProcess(script, flags = []) {
  const head = `
    import { build } from ${url('../../dist/src/build/index.js')};
    import { nodeEngine } from ${url('../../dist/src/engines/node/index.js')};
    import { drive } from ${url('./drive.js')};
    import * as workload from ${url('../support/workload.mjs')};
  `;
  const file = path.join(folder({ 'script.mjs': head + script }), 'script.mjs');
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, file], { timeout: 110_000 });
  return JSON.parse(stdout);
}

/**
 * Runs a script as a host in `dir`, with no compiler. It can call `push(i)` to load `bundles[i]` at `dir`/logic,
 * and `print` its result.
 */
export async function hosted(dir, bundles, script) {
  const data = bundles.map(({ manifest, artifacts }) => ({ manifest, artifacts: new Map(artifacts) }));
  const head = `
    import { nodeEngine } from ${url('../../dist/src/engines/node/index.js')};
    import { drive } from ${url('./drive.js')};
    const bundles = process.getBuiltinModule('v8').deserialize(process.getBuiltinModule('fs').readFileSync('bundles'));
    const driver = drive(nodeEngine({ base: 'logic' }));
    const push = (index) => driver.push(bundles[index]);
    const print = (result) => console.log(JSON.stringify(result));
  `;
  writeFiles(dir, { 'host.mjs': head + script, bundles: v8.serialize(data) });
  return JSON.parse((await promisify(execFile)(process.execPath, ['host.mjs'], { cwd: dir })).stdout);
}

/** Source whose first line is taken up by the imports of `rootswap/hot` and of the host's `log`. */
export const hot = (source) =>
  `import { generation, onActivate, onDispose, probe, signal, state } from 'rootswap/hot'; import { log } from 'host';\n${source}`;
