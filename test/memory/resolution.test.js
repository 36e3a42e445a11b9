// The disk's resolver is native, and reads only the disk. These tests hold the one for memory to its answers.
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { diskVolume } from '../../src/build/disk-volume.ts';
import { MemoryVolume } from '../../src/build/memory/volume.ts';
import { folder, writeFiles } from '../support/folder.js';

const code =
  `a.ts a.js a.json a.d.ts b.tsx b.mts b.cjs c.d.ts c/index.ts c/index.js c/main.js d.js/index.js e e.sql
  src/a.ts src/a.js src/b.jsx src/lib/a.ts src/lib/index.ts src/x.y.ts gen/g.ts gen/lib/g.ts index.ts out/a.js`.split(
    /\s+/,
  );
const specifiers =
  `./a ./a.js ./a.ts ./a.json ./b ./b.js ./b.mjs ./b.cjs ./c ./c/ ./c.js ./d.js ./e ./e.sql . ./ .. ../a
  ./lib ./lib/a.js ./x.y ./g ./lib/g ../src/a a c src/a src/lib @/a @/lib @/lib/a.js @/g exact one/a.end pkg
  #a #p/a #dep #fs #by #none #dir shop shop/a shop/p/a shop/none`.split(/\s+/);
const importers = ['main.ts', 'main.js', 'src/main.ts', 'src/main.js', 'src/lib/main.ts'];

const some = (model) => fc.record(model, { requiredKeys: [] });
const oneOf = (...values) => fc.constantFrom(...values);
const tsconfig = some({
  extends: oneOf('./base.json', '../base', './gone.json', 'shared', 'shared/strict', [
    './base.json',
    'shared',
  ]),
  files: oneOf([], ['main.ts']),
  include: oneOf(['src'], ['**/*'], ['*.ts'], ['lib/**/*.ts'], ['${configDir}/src']),
  exclude: oneOf(['src'], ['**/lib']),
  references: oneOf([{ path: './src' }], [{ path: './base.json' }], [{ path: './gone' }]),
  compilerOptions: some({
    baseUrl: oneOf('.', 'src'),
    rootDirs: oneOf(['src', 'gen']),
    outDir: oneOf('out', 'src/lib'),
    allowJs: fc.boolean(),
    target: oneOf('es2020', 'ES5', null),
    paths: oneOf(
      { '@/*': ['./src/*', './gen/*'], '@/lib/*': ['./*'] },
      { exact: ['./gone', './c'], 'one/*.end': ['${configDir}/src/*'] },
      { '*': ['./gen/*'], '#a': ['./b.tsx'] },
    ),
  }),
});
const manifest = some({
  name: oneOf('shop'),
  main: oneOf('./main.js', 'gone.js', 'lib'),
  exports: oneOf(
    './a.js',
    { './a': './a.js', './p/*': './src/*.js' },
    { require: './b.cjs', default: './a.ts' },
  ),
  imports: oneOf({
    ...{ '#a': './a.js', '#p/*': './src/*.js', '#dep': 'pkg', '#fs': 'fs', '#dir': './c' },
    '#by': { require: './b.cjs', import: './a.ts' },
  }),
});
const configs = some({
  ...Object.fromEntries(
    ['tsconfig', 'base', 'src/tsconfig', 'src/jsconfig'].map((name) => [`${name}.json`, tsconfig]),
  ),
  'node_modules/shared/tsconfig.json': oneOf({ compilerOptions: { target: 'es2017' } }),
  'node_modules/shared/strict.json': oneOf({ compilerOptions: { target: 'es2018' } }),
  ...Object.fromEntries(['', 'c/', 'src/'].map((at) => [`${at}package.json`, manifest])),
});

function answers(volume, root) {
  const shown = (file) => file && path.relative(root, file);
  const all = {};
  volume.refresh();
  for (const importer of importers) {
    const from = path.join(root, importer);
    const found = volume.findTsconfig(from);
    all[importer] = found && [
      shown(found.files[0]),
      found.options.target ?? undefined,
      shown(found.options.outDir),
    ];
    const condition = importer.endsWith('.js') ? 'require' : 'import';
    for (const flavour of importer.endsWith('.js')
      ? ['javascript', 'node']
      : ['typescript', 'declarations']) {
      for (const specifier of specifiers) {
        const { path: file, toPackage } = volume.resolve(flavour, from, specifier, condition);
        const inside = file && !shown(file).startsWith('..') ? shown(file) : undefined;
        all[`${importer} ${flavour} ${specifier}`] = inside ?? (specifier.startsWith('#') && !!toPackage);
      }
    }
  }
  return all;
}

test('random projects resolve alike on the disk and in memory', () => {
  const dir = path.join(folder(), 'project');
  const property = fc.property(fc.subarray(code, { minLength: 8 }), configs, (names, settings) => {
    const texts = [...names, ...importers].map((name) => [name, '']);
    for (const [name, value] of Object.entries(settings)) texts.push([name, JSON.stringify(value)]);
    fs.rmSync(dir, { recursive: true, force: true });
    writeFiles(dir, Object.fromEntries(texts));
    const files = new Map(texts.map(([name, text]) => [name, Buffer.from(text)]));
    const memory = new MemoryVolume({ place: '', files });
    const [found, wanted] = [answers(memory, memory.realFolder()), answers(diskVolume, dir)];
    const wrong = Object.keys(wanted).filter((asked) => String(found[asked]) !== String(wanted[asked]));
    expect(wrong.slice(0, 5).map((asked) => `${asked}: ${found[asked]}, not ${wanted[asked]}`)).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});
