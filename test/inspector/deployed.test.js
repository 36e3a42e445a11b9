// The page stays open while what is behind it changes.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createOrchestrator } from '../../src/index.ts';
import { versioned, versionOn } from '../support/fleet.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { skipChromium, visit } from './browser.js';
import { fleetBehind, reverseProxy, signIn, unhurried } from './support.js';

describe.skipIf(skipChromium)('the page behind a reverse proxy, in Chromium', () => {
  test('opens from the printed address, shows source, and outlasts the proxy', async () => {
    const proxy = await reverseProxy();
    const { orchestrator, registry, join } = await fleetBehind(proxy);
    await join('a');
    await registry.push(await versioned(1));
    const { page, view, text, texts, lit } = await visit(orchestrator.inspectorUrl);
    await lit('registry').toEqual(['ready']);
    expect(page.url()).toBe(`${proxy.page}#registry=shop`);

    proxy.cut();
    await texts('.verdict h2').toEqual(['The orchestrator cannot be reached']);
    await registry.push(await versioned(2));
    proxy.down = false;
    await text('Summary').toContain('All is well Generation 2');
    await view('Generations');
    await texts('.line.plus code').toEqual(['export const version = () => 2;']);
  });

  describe.skipIf(skipPostgres)('on PostgreSQL', () => {
    let postgres;
    beforeAll(async () => void (postgres = await startPostgres()));
    afterAll(() => postgres?.close());

    /** The target `a` on generation 3, and an operator's page on the leader. `standbys` are the target's other addresses. */
    async function serve(proxy, leader, standbys = []) {
      const a = await leader.join('a', { url: [leader.url, ...standbys] });
      for (const version of [1, 2, 3]) await leader.registry.push(await versioned(version));
      const tab = await signIn(proxy.page, await leader.orchestrator.createToken({ role: 'operator' }));
      await tab.text('Summary').toContain('All is well Generation 3');
      return { ...tab, a };
    }

    test('follows a failover, and rolls back once', async () => {
      const proxy = await reverseProxy();
      const store = await postgres.createDatabase();
      const first = await fleetBehind(proxy, { store });
      const second = await createOrchestrator({ ...unhurried, store, publicUrl: proxy.publicUrl, port: 0 });
      onTestFinished(() => second.close());
      const { a, button, confirm, text, texts, told } = await serve(proxy, first, [second.url]);
      await text('Summary').toContain('Epoch 1');

      // The leader commits the rollback, and is gone before its answer gets through.
      await button('Roll back…').click();
      proxy.deaf = true;
      await confirm('Roll back');
      await expect.poll(() => versionOn(a)).toBe(2);
      await first.orchestrator.close();
      proxy.cut();
      Object.assign(proxy, { upstream: second.url, down: false });
      await told().toEqual([expect.stringContaining('Generation 4 of shop restored generation 2')]);
      await text('Summary').toMatch(/All is well Generation 4 .* Epoch 2/);
      await texts('.push-list b').toEqual(['4', '3', '2', '1']);
    });

    test('follows a crash of the database, and rolls back afterwards', async () => {
      const proxy = await reverseProxy();
      // An idle leader notices the crash when it renews its lease.
      const leader = await fleetBehind(proxy, { store: await postgres.createDatabase(), leaseMs: 10_000 });
      const { a, button, confirm, text } = await serve(proxy, leader);
      await postgres.kill();
      await text('Summary').toMatch(/does not lead|cannot be reached/);
      await postgres.start();
      await text('Summary').toContain('All is well Generation 3');
      await button('Roll back…').click();
      await confirm('Roll back');
      await expect.poll(() => versionOn(a)).toBe(2);
    });
  });
});
