import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { bslBundle, bslFolder, isBslFolder } from '../../src/bsl.js';
import { folder } from '../support/folder.js';
import { refusal } from './support.js';

const bytes = Buffer.from([255, 0, 1]);
const one = (more) => ({ name: 'Расчет', bytes, exports: ['Сумма'], ...more });

describe('bslBundle', () => {
  test('wires what it holds, in any case, and leaves the rest to the configuration', async () => {
    const dependencies = ['НАЛОГИ', 'ОбщегоНазначения', { name: 'Расчет', wiring: 'original' }];
    const { manifest } = await bslBundle([
      one({ dependencies, exports: ['Расчет.Сумма'] }),
      one({ name: 'Налоги' }),
    ]);
    expect(manifest.engine).toBe('bsl');
    expect(manifest.modules[1]).toMatchObject({
      name: 'Расчет',
      exports: ['Сумма'],
      dependencies: [
        { name: 'Налоги', wiring: 'overloaded' },
        { name: 'ОбщегоНазначения', wiring: 'original' },
        { name: 'Расчет', wiring: 'original' },
      ],
    });
  });

  test('has a digest that follows bytes and revision, not order', async () => {
    const digest = async (...modules) => (await bslBundle(modules)).manifest.digest;
    const other = one({ name: 'Б' });
    const first = await digest(one(), other);
    expect(await digest(other, one())).toBe(first);
    expect(await digest(one({ revision: 2 }), other)).not.toBe(first);
    expect(await digest(one({ bytes: Buffer.of(1) }), other)).not.toBe(first);
  });

  test.each([
    [[], 'at least one module'],
    [one(), 'takes a list'],
    [[null], 'Module 1 takes an object'],
    [[one({ name: '1С' })], 'cannot be "1С"'],
    [[one({ name: 'А"); Б("' })], 'a BSL name is'],
    [[one({ name: 'Їжак' })], 'a BSL name is'],
    [[one({ name: 'А\n' })], 'a BSL name is'],
    [[one({ name: 'КОНЕЦЕСЛИ' })], 'a BSL keyword'],
    [[one(), one({ name: 'РАСЧЕТ' })], 'Расчет and РАСЧЕТ have one name'],
    [[one({ name: 'м42514' }), one({ name: 'м65955' })], 'registration names of м42514 and м65955 collide'],
    [[one({ bytes: Buffer.of() })], 'is empty'],
    [[one({ bytes: 'Расчет.epf' })], 'bytes must be'],
    [[one({ exports: [] })], 'exports nothing'],
    [[one({ exports: 'Сумма' })], 'exports must be a list'],
    [[one({ exports: ['Сумма', 'сумма'] })], 'which are one name'],
    [[one({ exports: ['Другой.Сумма'] })], 'An export of Расчет cannot be'],
    [[one({ dependencies: ['А', 'а'] })], 'would reach both А and а'],
    [[one({ dependencies: ['Справочники.Товары'] })], 'A dependency of Расчет cannot be'],
    [[one({ dependencies: ['результат'] })], 'the instructions use that name'],
    [[one({ dependencies: ['Контекст'] })], 'the instructions use that name'],
    [[one({ dependencies: ['ExternalDataProcessors'] })], 'the instructions use that name'],
    [[one({ dependencies: [{ name: 'Нет', wiring: 'overloaded' }] })], 'not in the bundle'],
    [[one({ dependencies: [{ name: 'Нет', wirin: 'overloaded' }] })], 'Did you mean wiring?'],
    [[one({ procedures: ['Записать'] })], 'Записать is not among its exports'],
    [[one({ revision: 1.5 })], 'revision must be'],
    [[one({ sourceMap: {} })], 'not a version 3 source map'],
    [[one({ export: ['Сумма'] })], 'Did you mean exports?'],
  ])('refuses malformed modules (%#)', async (modules, message) => {
    const error = await refusal(bslBundle(modules));
    expect(error).toMatchObject({ name: 'RootswapError', phase: 'build' });
    expect(error.message).toContain(message);
  });
});

describe('bslFolder', () => {
  const described = (...modules) => JSON.stringify({ version: 1, modules });
  const entry = { name: 'Расчет', exports: ['Сумма'] };

  test('gives the bundle that bslBundle does, from a description saved on Windows too', async () => {
    const dir = folder({
      'rootswap.bsl.json': `\uFEFF${described(entry, { ...entry, name: 'Б', file: 'out\\b.epf', source: 'b.bsl' })}\r\n`,
      'Расчет.epf': bytes,
      'out/b.epf': bytes,
      'b.bsl': '\uFEFF// Б',
    });
    expect([isBslFolder(dir), isBslFolder(path.join(dir, 'out'))]).toEqual([true, false]);
    expect((await bslFolder(dir)).manifest).toEqual(
      (await bslBundle([one(), one({ name: 'Б', source: '// Б' })])).manifest,
    );
  });

  test.each([
    ['{', 'it is not JSON'],
    ['null', 'a list of "modules"'],
    ['{"version":2,"modules":[]}', 'reads version 1, not 2'],
    [Buffer.from([0x7b, 0xd0, 0xe0]), 'save it as UTF-8'],
    [described({ ...entry, file: 'нет.epf' }), 'нет.epf cannot be read'],
    [described({ ...entry, file: '../a.epf' }), 'lies outside the folder'],
    [described({ ...entry, dependences: [] }), 'has no option "dependences"'],
    [described({ exports: [] }), 'The name of module 1 in rootswap.bsl.json'],
  ])('refuses %s', async (description, message) => {
    const dir = folder({ 'rootswap.bsl.json': description, 'Расчет.epf': bytes });
    await expect(bslFolder(dir)).rejects.toThrow(message);
  });

  test('says which file a folder lacks', async () => {
    await expect(bslFolder(folder())).rejects.toThrow('There is no rootswap.bsl.json in');
  });
});

test('bslFolder makes the same of files in memory', async () => {
  const description = JSON.stringify({
    modules: [{ name: 'Расчет', file: 'build\\a.epf', exports: ['Сумма'] }],
  });
  const files = { 'rootswap.bsl.json': description, 'build/a.epf': bytes };
  expect((await bslFolder({ files })).manifest).toEqual((await bslFolder(folder(files))).manifest);
  await expect(bslFolder({ files: { 'rootswap.bsl.json': description } })).rejects.toThrow(
    'not among the files given',
  );
});
