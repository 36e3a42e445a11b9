// The page must never mislead.
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { exportStore, importStore } from '../../src/store/transfer.ts';
import { jobs } from '../orders/support.js';
import { failureOf, versioned, versionOn } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { skipChromium, visit } from './browser.js';
import { fleet, fleetBehind, follow, proxied, reverseProxy, signIn, watched, workshop } from './support.js';

const hooked = (body) => ({
  'hook.js': `import { onActivate } from 'rootswap/hot';\nonActivate(${body});`,
});

/** Stops the page's clock, so that its wait for a pin to end lasts until the test calls `waitOut`. */
async function askingToStop(shop) {
  await shop.registry.push(await jobs(2));
  const tab = await visit(`${shop.orchestrator.inspectorUrl}&view=generations&generation=1`);
  // The fake clock cannot clear the real timer that watches a handshake.
  await tab.region('Pins').waitFor();
  let now = Date.now();
  await tab.page.clock.setFixedTime(now);
  return {
    ...tab,
    ask: (label) => tab.region('Pins').locator('.row', { hasText: label }).getByRole('button').click(),
    asked: () => tab.texts('.notice.busy').toEqual([expect.stringContaining('Waiting for a to report')]),
    waitOut: () => tab.page.clock.setFixedTime((now += 5000)),
  };
}

describe.skipIf(skipChromium)('the page, in Chromium', () => {
  test('walks back as the command does, and marks what was undone or copied', async () => {
    const { registry, a, page, view, button, confirm, text, texts, drawn } = await watched();
    for (const version of [2, 3, 4]) await registry.push(await versioned(version));
    await text('Summary').toContain('Generation 4 runs');
    for (const [step, version] of [3, 2, 1].entries()) {
      await button('Roll back…').click();
      await confirm('Roll back');
      await text('Summary').toContain(`Generation ${5 + step} runs`);
      expect(await versionOn(a)).toBe(version);
    }
    await button('Roll back…').click();
    await texts('dialog .warn').toEqual([expect.stringContaining('Generation 7 has none before it')]);
    expect(await button('Roll back').isDisabled()).toBe(true);
    await drawn('dialog option').toContainEqual(
      expect.stringMatching(/^Generation 5 · copy of 3 · undone by 6/),
    );
    await page.keyboard.press('Escape');
    await view('Generations');
    await text('Generations').toMatch(/ 4 retained \S+ undone by 5/);
  });

  test('restores what was chosen, though a push lands while the dialog is open', async () => {
    const { registry, a, page, button, confirm, texts } = await proxied(3);
    await button('Roll back…').click();
    await page.getByLabel('Restore').selectOption('1');
    await registry.push(await versioned(4));
    await texts('dialog .warn').toEqual(['Generation 4 became active while this was open.']);
    await confirm('Roll back');
    await expect.poll(() => versionOn(a)).toBe(1);
  });

  test('learns how a rollback ended, across a lost link', async () => {
    const { registry, proxy, a, button, confirm, text, texts, told } = await proxied(3);
    await button('Roll back…').click();
    proxy.deaf = true;
    await confirm('Roll back');
    await expect.poll(() => versionOn(a)).toBe(2);
    proxy.cut();
    await text('Summary').toContain('The orchestrator cannot be reached');
    await texts('.notice.busy').toEqual([expect.stringContaining('Do not repeat the rollback')]);
    proxy.down = false;
    await told().toEqual(['good: Generation 4 of shop restored generation 2 on 1 target.']);
    expect(registry.status().generation).toBe(4);
  });

  test('shows a rollback as under way until it has ended, across a switch of registry', async () => {
    const { orchestrator, registry, page, button, confirm, text, texts, told } = await proxied(2);
    orchestrator.registry('tax');
    const undecided = await registry.prepare(await versioned(3));
    await page.clock.install();
    await button('Roll back…').click();
    await confirm('Roll back');
    await text('Waiting pushes').toContain('A rollback waits');
    await page.getByLabel('Registry', { exact: true }).selectOption('tax');
    await text('Summary').toContain('Waiting for the first push');
    await page.clock.fastForward(20_000);
    await page.keyboard.press('Escape');
    await texts('.notice.busy').toEqual(['Roll back shop: under way…']);
    await registry.discard(undecided);
    await told().toEqual(['good: Generation 4 of shop restored generation 1 on 1 target.']);
    await page.clock.fastForward(8000);
    await texts('.notice').toEqual([]);

    await page.goBack();
    await text('Summary').toContain('Generation 4 runs');
  });

  test('does not begin a rollback that was asked for long ago', async () => {
    const { registry, proxy, page, button, confirm, texts } = await proxied(2);
    await page.clock.install();
    await button('Roll back…').click();
    proxy.mute = true;
    await confirm('Roll back');
    proxy.cut();
    await texts('.notice.busy').toEqual([expect.stringContaining('Do not repeat')]);
    await page.clock.fastForward(120_000);
    proxy.down = false;
    await texts('.notice.bad').toEqual([expect.stringContaining('It did not happen')]);
    expect(registry.status().generation).toBe(2);
  });

  test('keeps a failed hook in the banner for as long as its generation, also after a reload', async () => {
    const { registry, page, view, text, texts } = await watched();
    await registry.push(await versioned(2, hooked("() => { throw new Error('port taken'); }")));
    await text('Summary').toMatch(/A hook failed in generation 2 [ab], and perhaps [ab]: .*port taken/);
    await texts('.last.standing .message').toEqual([expect.stringContaining('port taken')]);

    // This one fails after its push has ended, so history does not have it.
    const late = '() => new Promise((_, reject) => (globalThis.failHooks ??= []).push(reject))';
    await registry.push(await versioned(3, hooked(late)));
    await text('Summary').toContain('All is well Generation 3');
    await texts('.last:not(.standing)').toEqual([expect.stringMatching(/in generation 2.*port taken/)]);
    for (const reject of globalThis.failHooks.splice(0)) reject(new Error('no queue'));
    await text('Summary').toMatch(/(a, b|b, a): .*no queue/);
    await page.reload();
    await text('Summary').toMatch(/A hook failed in generation 3 .*no queue/);
    await view('Pushes');
    await page.getByRole('link', { name: /^2 committed 1 warning/ }).click();
    await text('Warnings').toContain('port taken');
  });

  test('drops a failed hook from the banner once no target that may have had it is left', async () => {
    const { registry, join, a, b, text, texts } = await watched();
    const once = "() => { if (!globalThis.portIsFree) throw new Error('port taken'); }";
    await registry.push(await versioned(2, hooked(once)));
    await text('Summary').toContain('A hook failed in generation 2');
    globalThis.portIsFree = true;
    onTestFinished(() => delete globalThis.portIsFree);
    await join('c');
    const { target } = (await registry.history())[0].warnings[0];
    const [named, other] = target === 'a' ? [a, b] : [b, a];
    await named.close();
    await text('Summary').toContain(`${named.name}, which has left, and perhaps ${other.name}: `);
    await other.close();
    await text('Summary').toContain('All is well Generation 2 runs on 1 target');
    await texts('.last:not(.standing)').toEqual([expect.stringContaining('port taken')]);
  });

  test('puts the worst trouble first, and points to one in another registry', async () => {
    const { orchestrator, registry, join } = await fleet({ heartbeatMs: 100 });
    const a = await join('a');
    await registry.push(await versioned(1));
    const call = async (times, fails) => {
      for (let n = 0; n < times; n++)
        await a.run(async () => fails && Promise.reject(new Error('no'))).catch(() => {});
    };
    await call(5000, false);
    await expect.poll(() => registry.status().targets[0].counts[0]?.calls).toBe(5000);
    await call(50, true);
    orchestrator.registry('tax');
    const { page, text, texts } = await visit(`${orchestrator.inspectorUrl}&registry=tax`);
    await page.getByRole('link', { name: 'In shop: Calls fail on 1 target' }).click();
    await text('Summary').toContain('Calls fail on 1 target a (100%)');
    await texts('.fleet a.row').toEqual(['a failing 1 0 100%']);
    await call(50, false);
    await text('Summary').toContain('All is well');
    await texts('.fleet a.row').toEqual(['a ready 1 0 0%']);

    await failureOf(registry.push(await versioned(2, { 'bad.js': 'throw 1' })));
    await a.close();
    await texts('.verdict h2').toEqual(['No target is connected']);
    await texts('.also .mark').toEqual(['The last push was refused']);
  });

  test('tells of trouble on every view, for as long as it lasts', async () => {
    const { registry, link, page, view, text } = await watched();
    await view('Generations');
    link.cutAt.add('swap');
    await registry.push(await versioned(2));
    await text('Trouble').toContain('The registry is broken. No receipt from b.');
    await page.getByRole('link', { name: 'See why' }).click();
    await text('Summary').toContain('The registry is broken');
    await view('Pushes');
    await text('Trouble').toContain('The registry is broken');
    link.down = false;
    await text('Trouble').toBe('');
  });

  test('stops calling a push in doubt once it is settled', async () => {
    const { registry, link, page, view, text } = await watched();
    link.cutAt.add('swap');
    await registry.push(await versioned(2));
    await text('Recent pushes').toContain('2 in doubt');
    link.down = false;
    await text('Summary').toContain('All is well');
    await page.reload();
    await view('Pushes');
    await text('Push, generation 2').toMatch(/committed .* Settled later b/);
  });

  test('forgets the pushes that a restored backup does not have', async () => {
    const proxy = await reverseProxy();
    const first = await fleetBehind(proxy);
    const push = async ({ registry }, version) => registry.push(await versioned(version), { minTargets: 0 });
    await push(first, 1);
    const token = await first.orchestrator.createToken({ role: 'viewer' });
    const backup = path.join(folder(), 'backup');
    await exportStore(backup, { dataDir: first.dataDir });
    const { view, text, texts } = await signIn(proxy.page, token);
    await texts('.push-list b').toEqual(['1']);
    for (const version of [2, 3]) await push(first, version);
    await texts('.push-list b').toEqual(['3', '2', '1']);
    proxy.down = true;
    await first.orchestrator.close();

    const dataDir = folder();
    await importStore(backup, { dataDir });
    const unseen = await fleet({ dataDir });
    await push(unseen, 'other');
    await unseen.orchestrator.close();
    await fleetBehind(proxy, { dataDir });
    await texts('.push-list b').toEqual(['2', '1']);
    await view('Pushes');
    await text('Sequence').toContain('This push was not watched');
  });

  test('says that what a link names is not there, and lets a limited token in', async () => {
    const { orchestrator, registry } = await workshop();
    await registry.dispatch({ id: 'job', module: 'jobs', export: 'echo', args: [1] });
    orchestrator.registry('payroll');
    const token = await orchestrator.createToken({ role: 'viewer', registries: ['shop'] });
    const { page, text } = await signIn(`${orchestrator.inspectorUrl.split('#')[0]}#registry=payroll`, token);
    await text('Not found').toContain('no registry payroll');
    await page.getByRole('link', { name: 'Open shop' }).click();
    await text('Summary').toContain('All is well');
    const links = {
      'view=generations&generation=9': 'no generation 9',
      'view=orders&order=gone': 'no order gone',
      'view=pushes&push=nope': 'no push with the key nope',
      'view=canary&push=nope': 'no trial with the key nope',
      'view=nope': 'no view nope',
      'registry=nope': 'no registry nope',
    };
    for (const [hash, words] of Object.entries(links)) {
      await follow(page, hash);
      await text('Not found').toContain(words);
    }
  });

  test('stays on a revoked order', async () => {
    const shop = await workshop();
    await shop.begin('count', [4], { id: 'first' });
    await shop.begin('count', [4], { id: 'second' });
    const { button, confirm, text } = await visit(`${shop.orchestrator.inspectorUrl}&view=orders`);
    await button('Revoke…').click();
    await confirm('Revoke');
    await text('Order second').toContain('revoked');
    expect(await button('Revoke…').count()).toBe(0);
  });

  test('says why asking a pin to stop did nothing', async () => {
    const shop = await workshop();
    shop.agent.pin({ label: 'deaf export' });
    void shop.agent.module('jobs').deaf();
    const { ask, asked, waitOut, confirm, told } = await askingToStop(shop);
    const outcomes = {
      'deaf export': /^warn: deaf export on a was asked to stop, and has not been seen to end/,
      'jobs.deaf': /^warn: .*has no signal/,
    };
    for (const [label, outcome] of Object.entries(outcomes)) {
      await ask(label);
      await confirm('Ask to stop');
      await asked();
      await waitOut();
      await told().toContainEqual(expect.stringMatching(outcome));
    }
  });

  test("warns that asking an order's pin to stop fails the order", async () => {
    const shop = await workshop();
    await shop.begin('count', [4], { id: 'first' });
    const { ask, confirm, texts, told } = await askingToStop(shop);
    await ask('order first');
    await texts('dialog .bad').toEqual([expect.stringContaining('fails the order first for good')]);
    await confirm('Fail the order');
    await shop.until({ state: 'failed' }, 'first');
    await told().toEqual(['good: order first on a has ended.']);
  });

  test('does not take a replaced target for the end of its pin', async () => {
    const shop = await workshop();
    shop.agent.pin({ label: 'deaf export' });
    const { ask, asked, confirm, told } = await askingToStop(shop);
    await ask('deaf export');
    await confirm('Ask to stop');
    await asked();
    await shop.join('a');
    await told().toEqual([expect.stringContaining('warn: a has left or was replaced. deaf export')]);
  });
});
