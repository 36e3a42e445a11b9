import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { build } from '../../src/build/index.js';
import { nodeEngine } from '../../src/engines/node/index.js';
import { findModule } from '../../src/model/manifest.js';
import { inProcess, refusal, watched } from '../build/support.js';
import { drive } from '../loader/drive.js';
import { failureOf, fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, launch } from '../support/launch.js';
import { project } from './support.js';

function target(files, settings) {
  const dir = project(files, { typescript: 5, ...settings });
  const base = path.join(dir, 'logic');
  const engine = nodeEngine({ base });
  onTestFinished(() => engine.close());
  const driver = drive(engine);
  const main = async (bundle) => (await driver.push(bundle ?? (await build(base)))).module('main');
  return { dir, base, main };
}

describe('a file is compiled again when types that it sees change', () => {
  const files = {
    'typings/level.d.ts': 'declare const enum Level { High = 1 }',
    'node_modules/modes/index.d.ts': 'export const enum Mode { Up = 1 }',
    'logic/size.ts': 'export const enum Size { Big = 1 }',
    'logic/all.ts': `export * from './size';`,
    'logic/main.ts': `import { Size } from './all'; import { Mode } from 'modes';
      export const values = [Size.Big, Level.High, Mode.Up];`,
  };
  const edits = [
    [{ 'logic/size.ts': 'export const enum Size { Big = 2 }' }, [2, 1, 1]],
    [{ 'typings/level.d.ts': 'declare const enum Level { High = 2 }' }, [2, 2, 1]],
    [{ 'typings/level.d.ts': '\n', 'logic/new.d.ts': 'declare const enum Level { High = 3 }' }, [2, 3, 1]],
    [{ 'logic/new.d.ts': 'declare const enum Level { High = 4 }' }, [2, 4, 1]],
  ];

  test('by build', async () => {
    const { dir, main } = target(files);
    expect((await main()).values).toEqual([1, 1, 1]);
    const upgrade = [{ 'node_modules/modes/index.d.ts': 'export const enum Mode { Up = 2 }' }, [2, 4, 2]];
    for (const [edit, values] of [...edits, upgrade]) {
      writeFiles(dir, edit);
      expect((await main()).values).toEqual(values);
    }
  });

  test('by a watcher', async () => {
    const { dir, base, main } = target(files);
    const { bundles } = await watched(base);
    for (const [edit, values] of edits) {
      writeFiles(dir, edit);
      await expect.poll(() => main(bundles.at(-1)).then((exports) => exports.values, String)).toEqual(values);
    }
  });
});

test('a change of tsconfig or of the installed TypeScript takes effect', async () => {
  const source = 'class Row { title!: string } export const keys = Object.keys(new Row());';
  const { dir, main } = target({ 'logic/main.ts': source }, { options: { target: undefined } });
  expect((await main()).keys).toEqual([]);
  const link = path.join(dir, 'node_modules/typescript');
  const six = fs.realpathSync(link).replace(/-5$/, '');
  fs.unlinkSync(link);
  fs.symlinkSync(six, link, 'junction');
  expect((await main()).keys).toEqual(['title']);
  writeFiles(dir, { 'tsconfig.json': '{ "compilerOptions": { "module": "commonjs", "target": "es2020" } }' });
  expect((await main()).keys).toEqual([]);
});

describe("tsc's CommonJS output", () => {
  test('has the exports of its source, for the host, a catalog and JavaScript beside it', async () => {
    const { base, main } = target({
      'logic/one.ts': 'export default 1;',
      'logic/two.js': `import one from './one'; export const two = one + 1;`,
      'logic/main.ts': `export { two } from './two'; export let n = 0; export default () => ++n;`,
    });
    const exports = await main();
    expect([exports.default(), exports.n, exports.two]).toEqual([1, 1, 2]);
    expect(findModule((await build(base)).manifest, 'main.ts').exports).toEqual(['default', 'n', 'two']);
  });

  test.each([
    [`import { gone } from './other';`, '"./other" has no export named "gone"'],
    [`import gone from './other';`, '"./other" has no export named "default"'],
    [`import { gone } from 'node:path';`, '"node:path" has no export named "gone"'],
  ])('is refused for a missing name: %s', async (statement, why) => {
    const { main } = target(
      {
        'logic/other.ts': 'export const here = 1;',
        'logic/main.ts': `${statement}\nexport const f = () => gone;`,
      },
      { options: { esModuleInterop: true } },
    );
    expect(await failureOf(main())).toMatchObject({ code: 'link-failed', message: `main.ts:2:24: ${why}.` });
  });

  test('gives the places of the source in stack traces and syntax errors', async () => {
    const { dir, base, main } = target({
      'logic/main.ts':
        'interface A {\r\n}\r\n\r\nexport function fail(): never {\r\n  throw new Error("no");\r\n}',
    });
    expect((await main()).fail).toThrow(
      expect.objectContaining({ stack: expect.stringContaining('main.ts:5:9') }),
    );
    writeFiles(dir, { 'logic/main.ts': 'type A = 1;\nexport const a = ;' });
    expect((await refusal(base)).message).toBe('main.ts:2:18: Expression expected.');
  });

  test('gives way where top-level await, import.meta or a text import needs an ES module', async () => {
    const { dir, main } = target({
      'logic/slow.ts': 'export const slow: number = 1;',
      'logic/middle.ts': `import { slow } from './slow'; export default slow + Level.High;`,
      'logic/level.d.ts': 'declare const enum Level { High = 10 }',
      'logic/meta.ts': `export const file = import.meta.url.split('/').pop();`,
      'logic/bytes.ts': `import bytes from './a.txt' with { type: 'bytes' }; export const first = bytes[0];`,
      'logic/a.txt': 'A',
      'logic/text.ts': `import text from './a.txt'; export const lower = text.toLowerCase();`,
      'logic/main.ts': `import sum from './middle'; import { file } from './meta'; import { first } from './bytes';
        export const all = [sum, file, first];`,
    });
    expect((await main()).all).toEqual([11, 'meta.ts', 65]);
    writeFiles(dir, { 'logic/slow.ts': 'export const slow: number = await Promise.resolve(2);' });
    expect((await main()).all).toEqual([12, 'meta.ts', 65]);
  });

  test('keeps state, and follows paths into the folder', async () => {
    const source = (word) => `import { state } from 'rootswap/hot'; import { step } from '@/step';
      const count = state('count', () => ({ n: 0 })); export const next = () => '${word}' + (count.n += step);`;
    const { dir, main } = target(
      { 'logic/step.ts': 'export const step = 1;', 'logic/main.ts': source('a') },
      { options: { paths: { '@/*': ['./logic/*'] } } },
    );
    expect((await main()).next()).toBe('a1');
    writeFiles(dir, { 'logic/main.ts': source('b') });
    expect((await main()).next()).toBe('b2');
  });
});

test('an old build whose source is gone is refused', async () => {
  const { base } = target(
    { 'dist/gone.js': 'export default 1;', 'logic/main.ts': `export { default } from '#app/gone.js';` },
    { manifest: { type: 'module', imports: { '#app/*': './dist/*' } } },
  );
  expect((await refusal(base)).message).toMatch(/Cannot find "#app\/gone.js".*outDir/);
});

test('simple ES modules do not load TypeScript', async () => {
  const { base } = target(
    {
      'logic/kind.ts':
        'export enum Kind { A } export class Row { constructor(public id: number) {} static of() {} }',
      'logic/main.ts': `import fs from 'node:fs'; import { Kind, Row } from './kind.js';
        /** @param timer See README.md */
        export const f = (timer: NodeJS.Timeout) => [Row.of(), Kind.A, Math.PI, fs.constants.R_OK, 'a@b.c'];`,
      'logic/rows.ts': `import { z } from 'zod'; import { f } from './main.js'; export const text = z.string();
        export const g = (row: { id: number }, { a: other }: any, ...rest: any[]) =>
          [row.id, other.b, rest.length, f.name, process.env.PORT, rest.map((one) => one.id), \`SELECT u.id\`];`,
    },
    { manifest: { type: 'module' }, options: { module: 'nodenext' } },
  );
  const loaded = await inProcess(`await build(${JSON.stringify(base)});
    const { cache } = (await import('node:module')).createRequire(${JSON.stringify(base)});
    console.log(JSON.stringify(Object.keys(cache).filter((file) => file.endsWith('typescript.js'))));`);
  expect(loaded).toEqual([]);
});

test('with no tsconfig, only a file that tsc may compile otherwise is warned of', async () => {
  const dir = folder({
    'a.ts': 'const n = 4; export enum Kind { A = n, B }',
    'main.ts': `import { Size } from './all'; const { Ids } = JSON.parse('{}');
      export class Row { size = Size.Big; id = Ids.next; }`,
    'size.ts': 'export const enum Size { Big }',
    'all.ts': `export * from './size';`,
  });
  expect((await build(dir)).warnings).toMatchObject([
    { message: expect.stringMatching(/no tsconfig\.json, so a\.ts may .* enum members that are computed/) },
  ]);
});

describe('without TypeScript, the warning', () => {
  const files = { 'logic/a.ts': 'export const a = 1;', 'logic/main.ts': `export { a } from './a';` };
  const warning = /no TypeScript 5 or 6 installed, so main\.ts may behave differently/;

  test('is in the result of a push, embedded or from the CLI', async () => {
    const cwd = project(files);
    const { registry, orchestrator, url } = await fleet();
    await registry.attach();
    expect((await registry.push(path.join(cwd, 'logic'))).warnings).toMatchObject([
      { phase: 'build', module: 'main.ts', message: expect.stringMatching(warning) },
    ]);
    writeFiles(cwd, { 'logic/a.ts': 'export const a = 2;' });
    const token = await orchestrator.createToken({ role: 'operator' });
    const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
    expect((await finish([cli, 'push', 'logic'], { cwd, env })).text).toMatch(warning);
  });

  test('is printed by rootswap dev', async () => {
    await launch([cli, 'dev', 'logic', '--port', '0'], { cwd: project(files) }).printed(warning);
  });
});
