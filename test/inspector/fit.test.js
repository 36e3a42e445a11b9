// The page must fit.
import { PassThrough } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { processEngine } from 'rootswap/process';
import { failureOf, versioned, versionOn } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { poll, skipChromium, visit } from './browser.js';
import { fleet, follow, proxied, watched } from './support.js';

/** Waits until all of an element is on the screen, with no scrolling parent cutting it off. */
const inSight = (locator) =>
  poll(
    () =>
      locator.first().evaluate(
        (element) =>
          new Promise((resolve) => {
            const observer = new globalThis.IntersectionObserver(([{ intersectionRatio }]) => {
              observer.disconnect();
              resolve(intersectionRatio);
            });
            observer.observe(element);
          }),
      ),
    String(locator),
  ).toBeGreaterThan(0.95);

/** The texts of the headers, rows and dialogs whose contents are wider or taller than they are. */
const spilling = (page) =>
  page.locator('html, main, dialog, .verdict, .timeline, .panel > header, .row').evaluateAll((all) =>
    all
      .filter((each) => {
        const wide = (box) => box.scrollWidth > box.clientWidth + 1;
        const squeezed =
          each.matches('header') &&
          [...each.querySelectorAll(':scope > :not(.clip, select, input)')].some(wide);
        return wide(each) || squeezed || (each.matches('.row') && each.scrollHeight > each.clientHeight + 1);
      })
      .map(({ textContent }) => textContent.slice(0, 80)),
  );

/** Generations 1 and 2 with a pin on the first, then a push that the last of five targets refuses. */
async function troubled() {
  const tab = await watched();
  const { registry, join, a } = tab;
  for (const name of ['c', 'd']) await join(name);
  let prepared = 0;
  registry.on('progress', ({ generation, step }) => generation === 3 && step === 'prepared' && prepared++);
  // The refusal is the last answer: no other target is asked before the first has prepared.
  const othersPrepared = () => expect.poll(() => prepared % 4).toBe(0);
  await join('checkout-service-7d9f8b6c5d-x2k4q', { originals: { 'test:host': { othersPrepared } } });
  a.pin({ label: 'GET /orders/stream' });
  await registry.push(await versioned(2), { minTargets: 5 });
  const why = 'The price list has no entry for this region. '.repeat(8);
  const code = `const found = await import('test:host').catch(() => {});
const why = '${why}';
await found?.othersPrepared();
if (found) throw new Error(why);
// One
// Two
`;
  await failureOf(
    registry.push(await versioned(3, { 'prices.js': code }), { message: 'Price by region\n\nOne\nTwo' }),
  );
  await tab.text('Summary').toContain('The last push was refused');
  return tab;
}

describe.skipIf(skipChromium)('the page, in Chromium', () => {
  test("fits the candidate's chart at 1440×900, and unfolds a state that is current or asked for", async () => {
    const { registry, join, page, button, lit, fired } = await watched();
    const chart = page.getByRole('group', { name: 'Statechart of the candidate' });
    const inner = () => chart.locator('[data-state^="preparing."]').count();
    let load;
    const loaded = new Promise((resolve) => (load = resolve));
    await join('slow', { originals: { 'test:host': { loaded } } });
    const waits = "await (await import('test:host').catch(() => ({}))).loaded;";
    const pushed = registry.push(await versioned(2, { 'waits.js': waits }), { minTargets: 3 });
    await lit('candidate').toEqual(['preparing', expect.stringMatching(/^preparing\./)]);
    load();
    await pushed;
    await lit('candidate').toEqual(['confirmed']);
    await poll(inner).toBe(0);
    await fired('candidate').toEqual(
      expect.arrayContaining([
        'candidate.staging>candidate.preparing',
        'candidate.preparing>candidate.committing',
      ]),
    );
    await inSight(chart.locator('svg'));
    const hidden = (box) => [box.scrollWidth - box.clientWidth, box.scrollHeight - box.clientHeight];
    await poll(() => chart.evaluate(hidden)).toEqual([0, 0]);
    await button('Expand').click();
    await poll(inner).toBeGreaterThan(0);
  });

  test('keeps the current state and the faulty line in sight on a small laptop', async () => {
    const { page } = await troubled();
    await page.setViewportSize({ width: 1366, height: 650 });
    await inSight(page.locator('[data-state=discarded][aria-current=true]'));
    await inSight(page.locator('.last .fault span'));
    await inSight(page.locator('.last .message'));
    await follow(page, 'target=a');
    await inSight(page.locator('[data-state="code.ready"]'));
  });

  test("keeps a push's refusal and faulty line in sight on a small laptop", async () => {
    const { page, view } = await troubled();
    await page.setViewportSize({ width: 1366, height: 650 });
    await view('Pushes');
    await inSight(page.locator('.message.bad text', { hasText: 'refused' }));
    await inSight(page.locator('.lanes .lane').last());
    await inSight(page.locator('.details .fault span'));
  });

  test.skipIf(process.platform === 'win32')(
    "keeps the error in a crashed app's output in sight",
    async () => {
      const { orchestrator, registry, join } = await fleet();
      await join('web-1', {
        engine: processEngine({
          base: folder(),
          output: { stdout: new PassThrough().resume(), stderr: new PassThrough().resume() },
        }),
      });
      const main =
        "for (let n = 0; n < 12; n++) console.error('starting', n);\nthrow new TypeError('no database at '.repeat(6) + 'all');";
      await failureOf(registry.push(folder({ 'main.js': main }), { app: 'main.js' }));
      const { page, texts } = await visit(orchestrator.inspectorUrl);
      await page.setViewportSize({ width: 1366, height: 650 });
      await texts('.last .fault').toEqual([`TypeError: ${'no database at '.repeat(6)}all`]);
      await inSight(page.locator('.last .fault span'));
      await follow(page, 'view=pushes');
      await inSight(page.locator('.details .fault span'));
      const clipped = (box) => box.scrollHeight - box.clientHeight;
      await poll(() => page.locator('.details .message').evaluate(clipped)).toBe(0);
    },
  );

  test('shows each view within the width of a phone', async () => {
    const { page, region, text } = await troubled();
    await page.setViewportSize({ width: 390, height: 844 });
    await inSight(region('Summary'));
    await inSight(page.locator('.last .fault span'));
    const views = {
      'target=a': 'Pins',
      'view=pushes': 'Sequence',
      'view=generations&generation=1': 'Source',
      'view=events': 'Event log',
      'view=overview': 'Fleet',
    };
    for (const [hash, name] of Object.entries(views)) {
      await follow(page, hash);
      await text(name).not.toBe('');
      await poll(() => spilling(page), hash).toEqual([]);
    }
  });

  test("cuts no digits off a sequence's times on a phone", async () => {
    const { registry, page, view, drawn } = await proxied(1);
    await page.setViewportSize({ width: 390, height: 844 });
    await failureOf(registry.push(await versioned(2, { 'bad.js': 'throw 1' })));
    await view('Pushes');
    await drawn('.message.bad text:not(.time)').toContain('refused');
    const cut = (times) =>
      times.filter((time) => {
        const edge = time.closest('.scroll').getBoundingClientRect().left;
        const { left, right } = time.getBoundingClientRect();
        return left < edge && right > edge;
      }).length;
    await poll(() => page.locator('.message .time').evaluateAll(cut)).toBe(0);
  });

  test('rolls back on a phone', async () => {
    const { registry, a, page, button, confirm } = await troubled();
    await page.setViewportSize({ width: 390, height: 844 });
    await button('Roll back…').click();
    await inSight(page.getByRole('dialog'));
    await poll(() => spilling(page)).toEqual([]);
    // A rollback that waits keeps its notice for as long as the test needs.
    const undecided = await registry.prepare(await versioned(4));
    await confirm('Roll back');
    await inSight(page.locator('.notice'));
    await registry.discard(undecided);
    await expect.poll(() => versionOn(a)).toBe(1);
  });
});
