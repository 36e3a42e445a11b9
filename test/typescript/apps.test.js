import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { nodeArgsFor } from '../../dist/src/engines/process/typescript/index.js';
import { build } from '../../src/build/index.js';
import { openApp } from '../../src/model/app.js';
import { refusal, watched } from '../build/support.js';
import { folder, writeFiles } from '../support/folder.js';
import { project } from './support.js';

const app = 'logic/main.ts';
const open = ({ manifest, artifacts }) => openApp(manifest, (digest) => artifacts.get(digest));

/** Builds the app, runs it from a directory of its own, and gives what it prints. */
async function run(dir) {
  const { description, files } = open(await build(dir, { app }));
  const cwd = folder(Object.fromEntries(files.map(({ name, bytes }) => [name, bytes])));
  fs.symlinkSync(path.join(dir, 'node_modules'), path.join(cwd, 'node_modules'));
  const args = [...nodeArgsFor(description, cwd), description.entry];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { cwd });
  expect(stderr).toBe('');
  return stdout.trim();
}

describe.each([
  ['commonjs', 6],
  ['commonjs', undefined],
  ['module', 5],
  ['module', undefined],
])('a %s app with TypeScript %s', (type, typescript) => {
  const here = type === 'module' ? 'import.meta.dirname' : '__dirname';
  const options = { module: type === 'module' ? 'esnext' : 'commonjs', paths: { '@/*': ['./logic/*'] } };
  const make = (files, more) => project(files, { typescript, manifest: { type }, options, ...more });

  test.each(['js', 'ts'])(
    'loads imports, a scan for .%s and workers, and traces to the source',
    async (end) => {
      const dir = make({
        [app]: `import fs from 'node:fs';
        import * as threads from 'node:worker_threads';
        import { one } from './lib';
        import { one as two } from './lib/index.js';
        import { one as three, trace } from '@/lib';
        import { n } from './whole';
        async function main(): Promise<void> {
          const found: string[] = [];
          for (const file of fs.readdirSync(${here} + '/routes').filter((name) => name.endsWith('.${end}')))
            found.push((await import(${here} + '/routes/' + file)).route);
          for (const file of ['worker.ts', 'worker.js'])
            found.push(await new Promise((done) => new threads.Worker(${here} + '/' + file).on('message', done)));
          console.log(one === two && two === three, n, found.join(), trace());
        }
        main();`,
        'logic/whole.ts': 'export const n: number = 7;',
        'logic/lib/index.ts': `interface Gone {}\n\nexport enum Kind { A }\nexport const one = {};
        export const trace = (): string => /\\w+\\.\\w+:\\d+/.exec(new Error().stack!)![0];`,
        'logic/lib/index.js': 'throw new Error("an old output");',
        'logic/routes/a.ts': "export const route: string = 'a';",
        'logic/worker.ts': `import { parentPort } from 'node:worker_threads';
        import { Kind } from '@/lib';
        parentPort!.postMessage(Kind[0]);`,
        'logic/unused.ts': 'let let let',
      });
      expect(await run(dir)).toBe('true 7 a,A,A index.ts:5');
    },
  );

  test('has decorator metadata', async () => {
    const files = {
      [app]: `import 'reflect-metadata';
        import { Service } from './service.js';
        const mark = (_: unknown) => {};
        @mark class Controller { constructor(readonly service: Service, n: number) {} }
        console.log(Reflect.getMetadata('design:paramtypes', Controller).map((type) => type.name).join());`,
      'logic/service.ts': 'export class Service {}',
    };
    const decorators = { ...options, experimentalDecorators: true, emitDecoratorMetadata: true };
    expect(await run(make(files, { options: decorators, uses: ['reflect-metadata'] }))).toBe(
      'Service,Number',
    );
  });
});

test('an app with no tsconfig or package.json may await at its top level and import JSON', async () => {
  const dir = folder({
    [app]: "import { a } from './a.ts';\nimport b from './b.json';\nconsole.log(await a(), b.n);",
    'logic/a.ts': 'export const a = async (): Promise<string> => await typeof __dirname;',
    'logic/b.json': '{"n":1}',
  });
  expect(await run(dir)).toBe('string 1');
});

test('a syntax error in a file that the entry reaches refuses the build', async () => {
  const dir = project({ [app]: "import './a';", 'logic/a.ts': '\nlet = = 1' }, { typescript: 6 });
  expect((await refusal(dir, { app })).location).toMatchObject({ file: 'logic/a.ts', line: 2 });
});

test('a save recompiles the files whose output depends on its types', async () => {
  const files = {
    [app]: "import { Id } from './id';\n@mark class A { constructor(id: Id) {} }",
    'logic/id.ts': 'export type Id = string;',
  };
  const options = { experimentalDecorators: true, emitDecoratorMetadata: true };
  const dir = project(files, { typescript: 6, options });
  const { bundles } = await watched(dir, { app });
  const main = () => String(open(bundles.at(-1)).files.find(({ name }) => name === 'logic/main.js').bytes);
  expect(main()).toContain('[String]');
  writeFiles(dir, { 'logic/id.ts': 'export type Id = number;' });
  await expect.poll(main).toContain('[Number]');
});

test.each([
  ['./made/client', 'imports logic/made/client.ts, which is ignored'],
  ['../../shared', 'imports ../shared/index.ts, which lies outside the folder'],
])('TypeScript that is imported as %s and not bundled refuses the build', async (specifier, why) => {
  const top = folder({
    [`app/${app}`]: `import '${specifier}';`,
    'app/.gitignore': 'made',
    'app/logic/made/client.ts': '',
    'shared/index.ts': '',
  });
  expect((await refusal(path.join(top, 'app'), { app })).message).toContain(why);
});

test.each([
  ["scan('dist/**/*.entity{.ts,.js}')", 'finds an old build or nothing'],
  ["import './a'; scan('*.js')", 'logic/main.ts will not find them'],
])('%s, which would miss the compiled files, is warned of', async (text, why) => {
  const { warnings } = await build(folder({ [app]: text, 'logic/a.ts': "scan('*.ts')" }), { app });
  expect(warnings.map(({ message }) => message).join()).toContain(why);
});
