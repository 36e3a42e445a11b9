// The page must not drop things silently.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parseRecording } from '../../src/feed/recording.ts';
import { bundleOf, failureOf, versioned } from '../support/fleet.js';
import { poll, skipChromium, visit } from './browser.js';
import { fleet, follow, openFile, proxied, saved, watched } from './support.js';

describe.skipIf(skipChromium)('the page, in Chromium', () => {
  test("finds a target's warnings and its refusal's reason, in one push, after it has left", async () => {
    const { registry, join, page, view, text, texts } = await watched();
    const odd = await join('odd-one', { originals: { 'test:host': { odd: true } } });
    const host =
      "import { onActivate } from 'rootswap/hot';\nconst host = await import('test:host').catch(() => ({}));\n";
    const push = async (version, code) =>
      registry.push(await versioned(version, { 'x.js': host + code }), { minTargets: 3 });
    await push(2, "onActivate(() => { if (host.odd) throw new Error('port taken'); });");
    await failureOf(push(3, "if (host.odd) throw new Error('out of ink');"));
    await odd.close();
    await text('Fleet').not.toContain('odd-one');

    await page.setViewportSize({ width: 1440, height: 1400 });
    await view('Events');
    await page.getByLabel('Search events').fill('odd-one');
    await text('Event log').toMatch(/target odd-one warning \S+ onActivate failed: port taken/);
    await page.getByLabel('Search events').fill('');
    await page.getByLabel('Filter by actor').selectOption('target odd-one');
    await text('Event log').toContain('Only target odd-one.');
    await text('Event log').toMatch(/warning .*port taken.* target odd-one refused \S+ .*out of ink/);
    await page.getByLabel('Filter by push').selectOption('Generation 3, refused');
    await text('Event log').not.toMatch(/port taken|target a /);
    await texts('.log button.row').toContainEqual(
      expect.stringMatching(/target odd-one refused .*out of ink/),
    );
  });

  test('finds a warning under each target that gave it', async () => {
    const { registry, page, text } = await watched();
    const hook =
      "import { onActivate } from 'rootswap/hot';\nonActivate(() => { throw new Error('port taken'); });";
    await registry.push(await versioned(2, { 'hook.js': hook }));
    for (const name of ['a', 'b']) {
      await follow(page, `view=events&actor=target+${name}`);
      await text('Event log').toMatch(
        new RegExp(`Only target ${name}.* swapped [^→]* 1 warning: [^→]*port taken`),
      );
    }
  });

  test('saves what came during a pause, and says what a recording lacks', async () => {
    const tab = await proxied(1);
    const { registry, proxy, page, button, text, texts } = tab;
    await button('Pause').click();
    await texts('.banner').toEqual([expect.stringContaining('Paused')]);
    await registry.push(await versioned(2));
    const read = async () => parseRecording(await saved(tab), 'a.json');
    await poll(async () => (await read()).modules.length).toBe(2);
    expect((await read()).lacks).toBeUndefined();

    await page.keyboard.press('p');
    proxy.cut();
    await text('Summary').toContain('cannot be reached');
    const file = await saved(tab);
    await texts('.notice.warn').toEqual([expect.stringContaining('lacks the source of generations 2, 1')]);
    const replay = await openFile(file);
    await replay
      .texts('.banner')
      .toEqual([expect.stringMatching(/incomplete.*out of reach.*lacks the source/)]);
    await replay.view('Generations');
    await replay.text('Modules').toContain('The recording does not hold the code');
  });

  test("draws each view of the release's recording", async () => {
    const file = new URL('../store/fixtures/recording-1', import.meta.url);
    const { view, text, texts } = await openFile(fs.readFileSync(file, 'utf8'));
    await text('Fleet').toContain('web ready 1');
    await view('Pushes');
    await texts('.push-list .mark').toEqual(expect.arrayContaining(['committed', 'refused']));
    await view('Generations');
    await texts('.split .row').toEqual(['app added', 'shared added']);
    await view('Events');
    await text('Event log').toContain('push refused');
  });

  test('compares only with what it has, from old to new, and shows changes that are hard to see', async () => {
    const { orchestrator, registry } = await fleet({ keep: 4 });
    const versions = [
      'let a;\n',
      'let b;\nlet c;\n',
      'let b;\r\nlet c;\r\n',
      'let b; \r\nlet c;\r\n',
      'let d;\r\n',
    ];
    for (const code of versions)
      await registry.push(await bundleOf({ 'a.js': code, 'b.js': '' }), { minTargets: 0 });
    const { page, text, texts } = await visit(`${orchestrator.inspectorUrl}&view=generations&generation=2`);
    await text('Generation 2').toContain('no longer retained, so there is no diff. Its push changed a.js.');
    await texts('.graph .key').toEqual(['? 2 not compared']);
    await page.getByLabel('Compare with').selectOption('5');
    await text('Modules').toContain('From generation 2 to 5');
    await texts('.line.plus code').toEqual(['let d;']);

    await follow(page, 'view=generations&generation=3');
    await text('Modules').toContain('From generation 2 to 3');
    await text('Source').toContain('Its line ends changed from LF to CRLF. Nothing else did.');
    await texts('.line.plus').toEqual([]);
    await follow(page, 'view=generations&generation=4');
    await texts('.line:is(.minus, .plus) code').toEqual(['let·b;', 'let·b;·']);
  });

  test('says how much of a large graph is drawn, and searches its modules', async () => {
    const { orchestrator, registry } = await fleet();
    const names = Array.from({ length: 70 }, (_, n) => `m${String(n).padStart(2, '0')}.js`);
    const importing = (n) =>
      names
        .slice(n + 1, n + 6)
        .map((name) => `import './${name}';\n`)
        .join('');
    const files = Object.fromEntries(names.map((name, n) => [name, `${importing(n)}export default ${n};`]));
    await registry.push(await bundleOf(files), { minTargets: 0 });
    const { page, text, texts } = await visit(`${orchestrator.inspectorUrl}&view=generations`);
    await text('Modules').toContain('Only 60 of 70 modules and 240 of 335 imports are drawn');
    await page.getByLabel('Search modules').fill('M67');
    await texts('.split .row').toEqual(['m67.js added']);
    await page.getByText('Imports 2, imported by 5').click();
    await text('Source').toMatch(/Imports: m68\.js, m69\.js .* export default 67/);
  });
});
