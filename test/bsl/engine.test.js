import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { bslBinding, bslBundle, bslEngine } from '../../src/bsl.js';
import { sealArtifact } from '../../src/model/artifact.js';
import { sealManifest } from '../../src/model/manifest.js';
import { Platform } from './platform/index.js';
import { echo, module, refusal, returning, target, version } from './support.js';

const sha = (data) => createHash('sha256').update(data).digest('hex');
const rate = 'Функция Ставка() Экспорт Возврат 20; КонецФункции';

describe('the root in 1C', () => {
  test('has the documented shape and hash, and serves code inside 1C', async () => {
    const { platform, push } = await target({ platform: new Platform({ originals: { Налоги: rate } }) });
    const alpha = returning('Альфа', '@Налоги.Ставка()', { revision: 7 });
    await push(bslBundle([alpha]));

    const epf = sha(alpha.bytes);
    const registration = `OnecRuntime_fe7d03c9_${epf.slice(0, 16)}`;
    expect([...platform.registered.keys()]).toEqual([registration]);
    const manifest =
      '{"exports":[{"method":"сумма","public_path":"альфа.сумма","receiver_module":"альфа"}],"generation":1,' +
      `"modules":[{"artifact_sha256":"${epf}","logical_name":"альфа","registration_name":"${registration}","revision":7}],` +
      '"schema":"onec-worker-universe-manifest-v1",' +
      `"wiring":[{"export_variable":"__onecdependency_${sha('налоги').slice(0, 12)}","source_module":"альфа","target_kind":"original","target_module":"налоги"}]}`;
    const { active } = platform;
    expect(active.type).toBe('ФиксированнаяСтруктура');
    expect(active.get('ManifestSha256')).toBe(sha(manifest));
    expect(active.get('RootKey')).toBe('generation-1');
    expect(active.get('Modules').type).toBe('ФиксированноеСоответствие');
    expect(active.get('Exports').get('Kind')).toBe('OnecWorkerExportsV1');
    expect(active.get('Exports').get('Items')).toMatchObject({
      type: 'ФиксированныйМассив',
      items: ['Альфа.Сумма'],
    });
    expect(
      platform.run('Результат = Контекст.RuntimeWorkerActiveGeneration.Modules.Получить("Альфа").Сумма()'),
    ).toBe(20);
  });

  test('stays held while pinned, and leaves no key behind once retired or discarded', async () => {
    const { platform, engine, push, prepare, swap } = await target();
    await push(version(1));
    const pinned = await swap(await prepare(await version(2)));
    const discarded = await prepare(await version(3));
    expect(platform.roots).toEqual(['generation-1', 'generation-2', 'generation-3']);
    expect(platform.leftovers).toEqual([expect.stringMatching(/^__OnecWorkerPrepared_[0-9a-f]{32}$/)]);

    await engine.dispose(discarded, 'discarded');
    const begun = pinned.module('Расчет').Сумма();
    await engine.dispose(pinned, 'retired');
    expect(await begun).toBe(1);
    expect(platform.roots).toEqual(['generation-2']);
    expect(platform.leftovers).toEqual([]);
    await expect(pinned.module('Расчет').Сумма()).rejects.toMatchObject({ code: 'stale-root' });
  });

  test.each([0, 1234, -5])('is swapped when the clock moves by %i ms', async (tickMs) => {
    const { platform, push } = await target({ platform: new Platform({ tickMs }) });
    await push(version(1));
    expect(platform.sent('swap')).toHaveLength(1);
    expect(platform.activeKey).toBe('generation-1');
  });

  test('lives in a context of any name', async () => {
    const context = 'e1cRuntimeКонтекст';
    const { push } = await target({ platform: new Platform({ context }), context });
    expect(await (await push(version(1))).module('Расчет').Сумма()).toBe(1);
  });
});

describe('registrations', () => {
  test('go in batches of ten under one transaction', async () => {
    const { platform, push } = await target();
    await push(bslBundle(Array.from({ length: 23 }, (_, index) => returning(`М${index}`, index))));
    const batches = platform.sent('stage');
    expect(batches.map((text) => text.split('.Подключить(').length - 1)).toEqual([10, 10, 3]);
    expect(new Set(batches.map((text) => /receipt", 2, "([^"]+)"/.exec(text)[1])).size).toBe(1);
  });

  test('are reused after a refusal, a rollback and a change of exports', async () => {
    const { platform, push } = await target();
    const kept = returning('Расчет', 1);
    await refusal(push(bslBundle([kept, returning('Сбой', '+')])));
    await push(bslBundle([kept]));
    await push(version(2));
    await push(bslBundle([{ ...kept, revision: 2, exports: ['Сумма', 'Другая'] }]));
    expect(platform.connects).toBe(3);
  });

  test('are refused when a truncated name stands for something else in the session', async () => {
    const first = await target();
    const { platform } = first;
    await first.push(version(1));
    await first.engine.close();
    const { map } = platform.context.get('__RootswapSession').get('Registrations');
    for (const name of map.keys()) map.set(name, `${sha('other')}:${sha('other')}`);
    const error = await refusal((await target({ platform })).push(version(1)));
    expect(error).toMatchObject({ code: 'invalid-bundle', phase: 'stage', module: 'Расчет' });
    expect(platform.connects).toBe(1);
  });
});

describe('names', () => {
  test('are found in any case', async () => {
    const { push } = await target();
    const root = await push(bslBundle([returning('Счёт', '@ЁЖИК.СУММА() + 1'), returning('Ёжик', 1)]));
    expect(await root.module('СЧЁТ').сУММА()).toBe(2);
    expect(Object.keys(root.module('счёт'))).toEqual(['Сумма']);
    expect(root.module('Счёт').toString).toBeUndefined();
  });

  test('of originals are not hidden by the variables of an instruction', async () => {
    const originals = { rs_Modules: rate, RS1_TARGET: rate };
    const { push } = await target({ platform: new Platform({ originals }) });
    const root = await push(bslBundle([returning('А', '@rs_Modules.Ставка() + @RS1_TARGET.Ставка()')]));
    expect(await root.module('А').Сумма()).toBe(40);
  });

  test('in a bundle made by hand are checked before anything is sent', async () => {
    const { platform, prepare } = await target();
    const { artifact, entry } = sealArtifact({
      engine: 'bsl',
      name: 'А',
      exports: ['Сумма'],
      dependencies: [{ name: 'Контекст.Удалить("К")', wiring: 'original' }],
      meta: { format: 1, revision: 1, procedures: [] },
      code: 'x',
    });
    const artifacts = new Map([[artifact.digest, artifact]]);
    const error = await refusal(prepare({ manifest: sealManifest('bsl', [entry]), artifacts }));
    expect(error.code).toBe('invalid-name');
    expect(platform.log.filter(({ kind }) => kind !== 'settle')).toEqual([]);
  });
});

describe('a refusal', () => {
  test('names a misspelt original, and nothing is registered', async () => {
    const { platform, push } = await target({ platform: new Platform({ originals: { Налоги: rate } }) });
    const error = await refusal(push(bslBundle([returning('А', '@Налоги.Ставка() + @Нологи.Ставка()')])));
    expect(error).toMatchObject({ code: 'link-failed', phase: 'prepare', module: 'А' });
    expect(error.message).toContain('А depends on Нологи, which is neither in the bundle nor');
    expect(platform.connects).toBe(0);
  });

  test('names the variable that a module has not declared', async () => {
    const { push } = await target();
    const error = await refusal(
      push(bslBundle([returning('Б', 1, { dependencies: ['А'] }), returning('А', 1)])),
    );
    expect(error).toMatchObject({ code: 'link-failed', module: 'Б' });
    expect(error.message).toContain(`"Перем ${bslBinding('А')} Экспорт;"`);
  });

  test('gives the line and column of a compile error, without the stack that follows', async () => {
    const { push } = await target();
    const error = await refusal(push(bslBundle([returning('А', 1), returning('Расчет', '1 + Нечто')])));
    expect(error.toJSON()).toMatchObject({
      code: 'evaluation-failed',
      module: 'Расчет',
      location: { file: 'Расчет', line: 2, column: 15 },
      message:
        'Расчет does not compile at Расчет:2:15: Ошибка инициализации модуля: Переменная не определена (Нечто)',
      frame: expect.stringContaining('> 2 |   Возврат 1 + Нечто;'),
    });
  });

  test('follows a source map', async () => {
    const { push } = await target();
    const sourceMap = {
      version: 3,
      sources: ['src/Расчет.bsl'],
      sourcesContent: ['1\n2\n3\n4\n  сбой\n'],
      names: [],
      mappings: ';EAIE',
    };
    const root = await push(bslBundle([returning('Расчет', '1 / 0', { sourceMap })]));
    expect((await refusal(root.module('Расчет').Сумма())).toJSON()).toMatchObject({
      code: 'call-failed',
      module: 'Расчет',
      message: 'Расчет.Сумма failed at src/Расчет.bsl:5:3: Деление на 0',
      frame: expect.stringContaining('> 5 |   сбой'),
    });
  });

  test.each([
    ['a file that it does not list', { sources: [] }, 'Расчет'],
    ['a file with no name', { sources: [null] }, 'Расчет'],
    ['a line before the first', { mappings: 'AAFA' }, 'Расчет'],
    ['a column before the first', { mappings: 'AAAF' }, 'Расчет'],
    ['contents that are not text', { sourcesContent: [5] }, 'a.bsl'],
  ])('has a place though its source map points at %s', async (_, fault, file) => {
    const { push } = await target();
    const sourceMap = { version: 3, sources: ['a.bsl'], names: [], mappings: 'AAAA', ...fault };
    const text = 'Функция Сумма() Экспорт Возврат Нечто; КонецФункции';
    const error = await refusal(push(bslBundle([module('Расчет', text, { sourceMap })])));
    expect(error).toMatchObject({ code: 'evaluation-failed', location: { file, line: 1 } });
    expect(error.location.column).toBeGreaterThan(0);
  });

  test('is not misled by a module that raises a marker', async () => {
    const driver = await target();
    const raise = 'ВызватьИсключение "rootswap-session=new" + Символы.ПС + "x";';
    const method = `Функция Сумма() Экспорт ${raise} КонецФункции`;
    expect((await refusal(driver.push(bslBundle([module('А', `${method} ${raise}`)])))).code).toBe(
      'evaluation-failed',
    );
    const root = await driver.push(bslBundle([module('А', method)]));
    expect((await refusal(root.module('А').Сумма())).code).toBe('call-failed');
    expect(driver.losses).toBe(0);
  });
});

describe('a call', () => {
  test('carries any plain value there and back', async () => {
    const { Вернуть } = (await (await target()).push(bslBundle([echo]))).module('Эхо');
    const awkward = [
      '"',
      '""); Контекст.Удалить("К"); //',
      '\\',
      '\n|',
      '\r\n',
      '\0',
      '\u2028',
      '😀',
      '',
      'Если',
    ];
    const string = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.constantFrom(...awkward, 'ключ', 'КЛЮЧ', '__proto__'),
    );
    const number = fc.oneof(fc.maxSafeInteger(), fc.constantFrom(1e21, 1e-7, -0.5, 1234.5678, 0.1 + 0.2));
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.oneof(string, number, fc.boolean(), fc.constant(null)),
        fc.array(tie('value'), { maxLength: 4 }),
        fc.dictionary(string, tie('value'), { maxKeys: 4, noNullPrototype: true }),
      ),
    }));
    await fc.assert(
      fc.asyncProperty(value, async (given) => void expect(await Вернуть(given)).toEqual(given)),
      { seed: 1, numRuns: 200, examples: [['a\n'.repeat(2000)], [{ ключ: 1, КЛЮЧ: 2 }]] },
    );
  });

  test('makes a structure of an object whose keys are names', async () => {
    const order = module(
      'Заказ',
      'Функция Итог(А, Б) Экспорт Возврат А.цена * Б.Получить("a b"); КонецФункции',
    );
    const root = await (await target()).push(bslBundle([order]));
    expect(await root.module('Заказ').Итог({ Цена: 3 }, { 'a b': 4 })).toBe(12);
  });

  test.each([[NaN], [1e300], [1e-60], ['\ud800'], [new Map()], [() => {}]])(
    'refuses %o unsent',
    async (value) => {
      const { platform, push } = await target();
      const root = await push(bslBundle([echo]));
      expect((await refusal(root.module('Эхо').Вернуть(value))).code).toBe('invalid-option');
      expect(platform.sent('call')).toEqual([]);
    },
  );

  test('runs a procedure, and gives null', async () => {
    const text = `Перем Итог;
      Процедура Записать(Значение) Экспорт Итог = Значение; КонецПроцедуры
      Функция Прочитать() Экспорт Возврат Итог; КонецФункции`;
    const root = await (await target()).push(bslBundle([module('А', text, { procedures: ['записать'] })]));
    expect(await root.module('А').Записать(7)).toBe(null);
    expect(await root.module('А').Прочитать()).toBe(7);
  });

  test('keeps its arguments off the line that a diagnostic would quote', async () => {
    const { platform, push } = await target();
    await (await push(bslBundle([echo]))).module('Эхо').Вернуть('secret');
    expect(/.*\.Вернуть\(.*/.exec(platform.sent('call')[0])[0]).not.toContain('secret');
  });

  test('says that it ran when its result is not plain', async () => {
    const root = await (await target()).push(bslBundle([returning('А', '@А')]));
    await expect(root.module('А').Сумма()).rejects.toThrow(
      'А.Сумма ran, but its result is not a plain value',
    );
  });

  test('is refused when too many wait', async () => {
    const root = await (await target()).push(version(1));
    const calls = await Promise.allSettled(Array.from({ length: 1001 }, () => root.module('Расчет').Сумма()));
    expect(calls[0].value).toBe(1);
    expect(calls.at(-1).reason.code).toBe('limit-exceeded');
  });
});

test.each([
  [{}, 'needs `execute`'],
  [{ execute() {}, context: 'А; Б' }, 'context cannot be "А; Б"'],
  [{ execute() {}, context: 'результат' }, 'the instructions use that name'],
  [{ execute() {}, checkMs: 0 }, 'checkMs must be'],
  [{ execute() {}, timeout: 5 }, 'Did you mean timeoutMs?'],
])('bslEngine refuses %o', (options, message) => {
  expect(() => bslEngine(options)).toThrow(message);
});
