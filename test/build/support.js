import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { build, watchFolder } from '../../src/build/index.js';
import { openArtifact } from '../../src/model/artifact.js';
import { findModule } from '../../src/model/manifest.js';

export const namesOf = (bundle) => bundle.manifest.modules.map((entry) => entry.name);

export function sourceOf(bundle, name) {
  const entry = findModule(bundle.manifest, name);
  return entry && openArtifact(bundle.artifacts.get(entry.artifact)).source.toString();
}

/** A module's dependencies, with originals marked `original:`. */
export function wiringOf(bundle, name) {
  return findModule(bundle.manifest, name).dependencies.map(({ name, wiring }) =>
    wiring === 'original' ? `original:${name}` : name,
  );
}

export function refusal(dir, options) {
  return build(dir, options).then(
    () => expect.unreachable('the build should be refused'),
    (error) => error,
  );
}

/** Watches `dir` until the test ends, keeping all that the sink is told. */
export async function watched(dir, { push = async () => {}, ...options } = {}) {
  const bundles = [];
  const failures = [];
  const watcher = await watchFolder(dir, options, {
    push: (bundle) => (bundles.push(bundle), push(bundle)),
    failed: (error) => failures.push(error),
  });
  onTestFinished(() => watcher.close());
  return {
    bundles,
    failures,
    watcher,
    pushed: (name, source) =>
      expect.poll(() => bundles.length && sourceOf(bundles.at(-1), name)).toBe(source),
    failed: (text) => expect.poll(() => failures.at(-1)?.message).toContain(text),
  };
}

const url = (file) => JSON.stringify(new URL(file, import.meta.url).href);

/** Runs a script against the compiled package, where worker threads can start, and gives what it prints. */
export async function inProcess(script, flags = []) {
  const head = `
    import fs from 'node:fs';
    import { build, watchFolder } from ${url('../../dist/src/build/index.js')};
    import * as workload from ${url('../support/workload.mjs')};
  `;
  const args = [...flags, '--input-type=module', '-e', head + script];
  return JSON.parse((await promisify(execFile)(process.execPath, args, { timeout: 110_000 })).stdout);
}
