// The projects that the loader and TypeScript are tested on, each pushed from a folder and then patched.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { applyPatch, build } from '../../src/build/index.ts';
import { projects } from '../loader/projects.js';
import { folder, writeFiles } from '../support/folder.js';
import { finish, project as checkout } from '../support/launch.js';
import { corpus } from '../typescript/corpus.js';
import { project } from '../typescript/support.js';

/** `same`: a patch that touches every module of code gives what that edit to the folder does. */
async function patchAll(top) {
  const dir = path.join(top, 'logic');
  const { manifest, artifacts, inputs } = await build(dir);
  const names = manifest.modules.map(({ name }) => name).filter((name) => /\.[cm]?[jt]sx?$/.test(name));
  const edits = names.map((name) => [
    name,
    Buffer.from(`${fs.readFileSync(path.join(dir, name))}\n// edited`),
  ]);
  const base = { manifest, inputs, artifactOf: (entry) => artifacts.get(entry.artifact) };
  expect((await applyPatch('test', base, new Map())).manifest).toEqual(manifest);
  const patched = await applyPatch('test', base, new Map(edits));
  writeFiles(dir, Object.fromEntries(edits));
  const same = patched.manifest.digest === (await build(dir)).manifest.digest;
  return { same, warned: patched.warnings.some(({ message }) => message.includes('compiled differently')) };
}

test("a patch gives the folder's digest, and warns if only a package's types could have told", async () => {
  for (const [name, files] of Object.entries(projects))
    expect(await patchAll(folder(files)), name).toEqual({ same: true, warned: false });
  for (const [name, one] of Object.entries(corpus)) {
    const { same, warned } = await patchAll(project(one.files, { ...one, typescript: 6 }));
    const hasPackages = Object.keys(one.files).some((file) => file.startsWith('node_modules/'));
    expect([same, warned], name).toEqual(same || !hasPackages ? [true, false] : [false, true]);
  }
});

test('an orchestrator with no TypeScript takes only a patch that needs none', async () => {
  const main = "import data from './data.json'; import { b } from './b'; export const all = [data, b];";
  const files = { 'logic/main.ts': main, 'logic/b.ts': 'export const b = 1;', 'logic/data.json': '1' };
  const logic = path.join(project(files, { typescript: 6 }), 'logic');
  const script = `
    import { createOrchestrator } from './dist/src/index.js';
    const orchestrator = await createOrchestrator({ store: 'memory' });
    const push = (source) => orchestrator.registry('shop').push(source, { minTargets: 0 }).catch(String);
    await push(${JSON.stringify(logic)});
    console.log(JSON.stringify([
      await push({ patch: { 'data.json': '2' } }),
      await push({ patch: { 'main.ts': ${JSON.stringify(`${main}\n`)} } }),
    ]));
    await orchestrator.close();`;
  const manifest = fs.readFileSync(path.join(checkout, 'package.json'));
  const cwd = folder({ 'package.json': manifest, 'main.js': script });
  fs.cpSync(path.join(checkout, 'dist'), path.join(cwd, 'dist'), { recursive: true });
  for (const name of Object.keys(JSON.parse(manifest).dependencies)) {
    const link = path.join(cwd, 'node_modules', name);
    fs.mkdirSync(path.dirname(link), { recursive: true });
    fs.symlinkSync(path.join(checkout, 'node_modules', name), link, 'junction');
  }
  expect((await finish(['main.js'], { cwd, env: { NODE_PATH: '' } })).json()).toMatchObject([
    { changes: { changed: ['data.json'] }, warnings: [] },
    expect.stringContaining('main.ts must be compiled by TypeScript'),
  ]);
});
