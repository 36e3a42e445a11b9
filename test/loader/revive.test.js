import { describe, expect, test } from 'vitest';
import { hot, target } from './support.js';

const list = (revive, { init = '() => [1]', more = '' } = {}) =>
  hot(
    `export const list = state('list', ${init}, { revive: ${revive}, dispose: (list) => log.push(list) }); ${more}`,
  );
const grow = '(old) => [...old, 2]';

/** A push as an agent makes it. */
async function pushed({ prepare, engine, swap }, files, request) {
  const root = await prepare(files, request);
  if (root.revives) await engine.revive(root, 'swap', () => {});
  return swap(root);
}

describe('revive', () => {
  test.each([
    ['(old) => { old.push(2); throw new Error("no"); }', /a\.js:2:\d+: Reviving state "list" failed: no/],
    ['(old) => (old.push(2), old)', /revive changed its argument/],
    ['() => {}', /revive returned nothing/],
    ['async (old) => old', /revive returned a promise/],
    ['async () => { throw new Error("no"); }', /revive returned a promise/],
    ['(old) => (log.timer = setInterval(() => {}, 9), old)', /start timers in onActivate/],
  ])('refuses %s, even if the module catches that, and leaves the state whole', async (revive, message) => {
    const { push, refusal, log } = target();
    const root = await push({ 'a.js': list(grow) });
    const error = await refusal({
      'a.js': hot(`try { state('list', () => [], { revive: ${revive} }); } catch {}`),
    });
    expect(error).toMatchObject({ code: 'migration-failed', message: expect.stringMatching(message) });
    expect([root.module('a').list, [...log], log.timer?._destroyed ?? true]).toEqual([[1], [], true]);
  });

  test('must be a function, at the top level', async () => {
    const { push, refusal } = target();
    expect((await refusal({ 'a.js': list('true') })).message).toMatch(/revive must be a function/);
    const root = await push({
      'a.js': hot(`export const late = () => state('list', () => [], { revive: ${grow} });`),
    });
    expect(root.module('a').late).toThrow(/at the top level/);
  });

  test('gets what an async init resolved to, and may be async then', async () => {
    const parts = target();
    const init = 'async () => [1]';
    await parts.push({ 'a.js': list(grow, { init }) });
    const root = await pushed(parts, { 'a.js': list(`async ${grow}`, { init }) });
    expect(await root.module('a').list).toEqual([1, 2]);
    for (const revive of ['async () => {}', 'async () => { throw 1; }'])
      expect((await parts.refusal({ 'a.js': list(revive, { init }) })).message).toContain(
        '--reset-state list',
      );
  });

  test('disposes only of the last value, and activates only the last instance', async () => {
    const parts = target();
    await parts.push({ 'a.js': list(grow) });
    await parts.engine.dispose(await parts.prepare({ 'a.js': list('() => [9]') }));
    const more = "onActivate(() => void log.push('start')); onDispose(() => log.push('end'));";
    await pushed(parts, { 'a.js': list(grow, { more }) });
    expect(parts.log).toEqual(['start', 'end']);
    await parts.engine.close();
    expect(parts.log).toEqual(['start', 'end', 'end', [1, 2]]);
  });

  test.each([[[]], [['new']]])(
    'hands on a state that the rehearsal made (resetState: %j)',
    async (resetState) => {
      const parts = target();
      await parts.push({ 'a.js': list(grow) });
      const more = `class Box {} const box = state('new', () => new Box(), { revive: () => new Box(), dispose: () => log.push('box') });
      export const isNew = box instanceof Box;`;
      const root = await pushed(parts, { 'a.js': list(grow, { more }) }, { resetState });
      expect([root.module('a').isNew, parts.log]).toEqual([true, []]);
      await parts.engine.close();
      expect(parts.log).toEqual(['box', [1, 2]]);
    },
  );

  test('gives every user of the key the new value, or refuses', async () => {
    const parts = target();
    const lazy = hot("export const get = () => state('list', () => []);");
    (await parts.push({ 'a.js': list(grow), 'b.js': list(grow), 'lazy.js': lazy })).module('lazy').get();
    const root = await pushed(parts, { 'b.js': list(grow, { more: ';' }) });
    expect(root.module('a').list).toEqual([1, 2]);
    expect(new Set([root.module('a').list, root.module('b').list, root.module('lazy').get()]).size).toBe(1);
    const early = {
      'a.js': hot("state('list', () => []);"),
      'b.js': list(grow, { more: "import './a.js';" }),
    };
    expect((await parts.refusal(early)).message).toMatch(
      /a\.js:2.*is revived at b\.js:2.*would keep the old value/,
    );
  });
});
