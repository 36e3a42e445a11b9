import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectClient, createOrchestrator } from '../../src/index.ts';
import { failureOf, versioned } from '../support/fleet.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { skipChromium, visit } from './browser.js';
import { fleet, unhurried } from './support.js';

const chart = (page, name) => page.getByRole('navigation', { name: 'Statecharts' }).getByText(name).click();

test("a token for one registry sees who leads, and nothing of another registry's queue", async () => {
  const { orchestrator, registry, url } = await fleet();
  const token = await orchestrator.createToken({ role: 'viewer', registries: ['shop'] });
  const client = await connectClient({ url, token });
  onTestFinished(() => client.close());
  const entries = [];
  client
    .request('feed', { registry: 'shop', events: true }, { onEvent: (batch) => entries.push(...batch) })
    .catch(() => {});
  await expect
    .poll(() => entries.find(({ actor }) => actor?.kind === 'leadership')?.snapshot)
    .toMatchObject({
      value: 'leading',
      context: { epoch: 1, leader: url },
    });

  const payroll = orchestrator.registry('payroll');
  payroll.push(await versioned(1), { key: 'pay-rise' }).catch(() => {});
  await expect.poll(() => payroll.status().queued).toBe(1);
  registry.push(await versioned(1), { key: 'new-prices' }).catch(() => {});
  await expect
    .poll(() => entries.map(({ snapshot }) => snapshot?.context['queue.0.key']))
    .toContain('new-prices');
  expect(JSON.stringify(entries)).not.toMatch(/payroll|pay-rise/);
  expect(await client.request('troubles', {})).toEqual([
    { registry: 'shop', tone: 'warn', headline: 'A push is waiting' },
  ]);
  expect((await failureOf(client.request('feed', { registry: 'payroll' }))).code).toBe('forbidden');
});

describe.skipIf(skipChromium)('the page, in Chromium', () => {
  test('says why each push waits', async () => {
    const { orchestrator, registry, join } = await fleet();
    await join('a');
    const { page, text, texts, lit } = await visit(orchestrator.inspectorUrl);
    await chart(page, 'Scheduler');
    await lit('scheduler').toEqual(['free', 'free.idle']);

    const pushed = registry.push(await versioned(1), { minTargets: 2 });
    await text('Summary').toContain('A push waits for 2 targets (minTargets), and 1 is ready.');
    await lit('scheduler').toEqual(['free', 'free.waitingForTargets']);
    await join('b');
    await pushed;

    const candidate = await registry.prepare(await versioned(2));
    const queued = registry.push(await versioned(3));
    await texts('.queue li').toEqual(['A push waits for generation 2 to be committed or discarded.']);
    await lit('scheduler').toEqual(['pushing']);
    await registry.commit(candidate);
    await queued;
    await text('Summary').toContain('Generation 3 runs on 2 targets');
    await texts('.queue li').toEqual([]);
  });

  describe.skipIf(skipPostgres)('on PostgreSQL', () => {
    let postgres;
    beforeAll(async () => void (postgres = await startPostgres()));
    afterAll(() => postgres?.close());

    test('a standby names the leader, and goes live when it takes over', async () => {
      const store = await postgres.createDatabase();
      const leader = await fleet({ store });
      await leader.registry.push(await versioned(1), { minTargets: 0 });
      const token = await leader.orchestrator.createToken({ role: 'viewer', registries: ['shop'] });
      const standby = await createOrchestrator({ ...unhurried, store, port: 0 });
      onTestFinished(() => standby.close());

      const { page, button, text, lit } = await visit(standby.inspectorUrl.split('#')[0]);
      await page.getByLabel('Token').fill(token);
      await button('Sign in').click();
      await text('Summary').toContain(`This orchestrator stands by The leader is ${leader.url}.`);
      await lit('leadership').toEqual(['standby']);
      const link = page.getByRole('link', { name: "Open the leader's inspector" });
      expect(await link.getAttribute('href')).toBe(leader.orchestrator.inspectorUrl.split('#')[0]);

      await leader.orchestrator.close();
      await chart(page, 'Leadership');
      await text('Statecharts').toContain(`This orchestrator, ${standby.url}, leads in epoch 2.`);
      await lit('leadership').toEqual(['leading']);
    });
  });
});
