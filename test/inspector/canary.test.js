import { describe, expect, test } from 'vitest';
import { bundleOf, failureOf, versioned } from '../support/fleet.js';
import { failing, onTrial, patient, serving } from '../support/traffic.js';
import { poll, skipChromium, visit } from './browser.js';
import { signIn } from './support.js';

/** Generation 2 held at 10%, and a page on its trial, signed in with `role`. */
async function watched(role = 'operator') {
  const parts = await serving();
  const { orchestrator, registry } = parts;
  const url = `${orchestrator.inspectorUrl.split('#')[0]}#view=canary`;
  const tab = await signIn(url, await orchestrator.createToken({ role }));
  await tab.texts('main').toEqual([expect.stringContaining('No trial in the recent pushes')]);
  const canary = { ...patient.options, steps: [10, 50], manual: true };
  const ended = registry.push(await versioned(2), { canary }).catch((error) => error);
  await onTrial(registry, 10);
  await tab.text('Trial').toContain('Generation 2 is on trial It takes 10% on 1 target');
  return { ...parts, ...tab, ended };
}

describe.skipIf(skipChromium)('the canary view, in Chromium', () => {
  test('shows both sides as they grow', async () => {
    const { page, region, text, texts } = await watched();
    await text('Both sides').toMatch(
      /Active 1 Candidate 2 Calls [1-9][\d,]* [1-9][\d,]* Failed 0 \(0%\) 0 \(0%\)/,
    );
    await texts('[aria-current=step]').toEqual([expect.stringMatching(/^10% .*until told/)]);
    const passing = page.getByRole('meter', { name: 'Errors: pass' });
    await poll(() => passing.getAttribute('aria-valuenow')).toBe('100');
    for (const plot of ['Error share', 'Latency, p95'])
      await poll(() => region(plot).locator('svg .of-candidate').count()).toBeGreaterThan(0);
  });

  test('shows the header to try the candidate, and sets the share', async () => {
    const { registry, page, button, confirm, text, texts } = await watched();
    await button('Try it…').click();
    await texts('.secret').toEqual([`rootswap-canary: ${await registry.canary.secret()}`]);
    await page.keyboard.press('Escape');

    await button('Set share…').click();
    await page.getByLabel('Share in percent').fill('100');
    expect(await button('Set share').isDisabled()).toBe(true);
    await page.getByLabel('Share in percent').fill('30');
    await confirm('Set share');
    await onTrial(registry, 30);
    await text('Trial').toContain('It takes 30%');
  });

  test('promotes', async () => {
    const { ended, button, confirm, text } = await watched();
    await button('Promote…').click();
    await confirm('Promote');
    expect(await ended).toMatchObject({ generation: 2, canary: { verdict: 'promoted' } });
    await text('Trial').toMatch(/generation 2 was promoted .* It was committed/);
    expect(await button('Abort…').count()).toBe(0);
  });

  test('aborts, also on a phone', async () => {
    const { ended, page, button, confirm, text } = await watched();
    await page.setViewportSize({ width: 390, height: 844 });
    await poll(() => page.locator('html').evaluate(({ scrollWidth }) => scrollWidth)).toBe(390);
    await button('Abort…').click();
    await confirm('Abort');
    expect(await ended).toMatchObject({ code: 'canary-aborted' });
    await text('Trial').toMatch(/was aborted .* Generation 1 stayed active/);
  });

  test('lets a viewer watch to the end, and offers no control', async () => {
    const { registry, region, text } = await watched('viewer');
    expect(await region('Trial').getByRole('button').count()).toBe(0);
    await registry.canary.set(40);
    await text('Trial').toContain('It takes 40%');
    await registry.canary.abort();
    await text('Trial').toContain('was aborted');
  });

  test("shows a failed trial's errors as text, with their source, to a page opened later", async () => {
    const { orchestrator, registry } = await serving();
    const markup = '<img src=x onerror=alert(1)>';
    const bundle = await bundleOf({ 'app.js': failing(markup, 2) });
    await failureOf(registry.push(bundle, { canary: patient.options }));
    const { page, region, text, texts } = await visit(`${orchestrator.inspectorUrl}&view=canary`);
    await text('Trial').toContain('generation 2 failed It failed more often than the active code');
    await text('Commonest errors').toContain(markup);
    await region('Commonest errors').getByRole('link', { name: 'app.js:3' }).click();
    await texts('.fault').toEqual([expect.stringContaining(`throw new Error('${markup}')`)]);
    expect(await page.locator('main img').count()).toBe(0);
  });
});
