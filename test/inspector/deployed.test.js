// The page stays open while what is behind it changes.
import { describe, expect, onTestFinished, test } from 'vitest';
import { createOrchestrator } from '../../src/index.ts';
import { fleet, versioned, versionOn } from '../support/fleet.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { skipChromium, visit } from './browser.js';
import { reverseProxy, signIn } from './support.js';

describe.skipIf(skipChromium)('the page behind a reverse proxy, in Chromium', () => {
  test('opens from the printed address, shows source, and outlasts the proxy', async () => {
    const proxy = await reverseProxy();
    const { orchestrator, registry, url, join } = await fleet({ publicUrl: proxy.publicUrl });
    proxy.upstream = url;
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

  test.skipIf(skipPostgres)('follows a failover and a crash of PostgreSQL, and rolls back once', async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.close());
    const proxy = await reverseProxy();
    const options = { store: await postgres.createDatabase(), publicUrl: proxy.publicUrl };
    const first = await fleet(options);
    const second = await createOrchestrator({ ...options, port: 0 });
    onTestFinished(() => second.close());
    proxy.upstream = first.url;
    const a = await first.join('a', { url: [first.url, second.url] });
    for (const version of [1, 2, 3]) await first.registry.push(await versioned(version));
    const token = await first.orchestrator.createToken({ role: 'operator' });
    const { button, confirm, text, texts } = await signIn(proxy.page, token);
    await text('Summary').toMatch(/All is well Generation 3 .* Epoch 1/);

    // The leader commits the rollback, and is gone before its answer gets through.
    await button('Roll back…').click();
    proxy.deaf = true;
    await confirm('Roll back');
    await expect.poll(() => versionOn(a)).toBe(2);
    await first.orchestrator.close();
    Object.assign(proxy, { upstream: second.url, deaf: false });
    await texts('.notice').toEqual([expect.stringContaining('Generation 4 of shop restored generation 2')]);
    await text('Summary').toMatch(/All is well Generation 4 .* Epoch 2/);
    await texts('.push-list b').toEqual(['4', '3', '2', '1']);

    await postgres.kill();
    await text('Summary').toMatch(/does not lead|cannot be reached/);
    await postgres.start();
    await text('Summary').toContain('All is well Generation 4');
    await button('Roll back…').click();
    await confirm('Roll back');
    await expect.poll(() => versionOn(a)).toBe(1);
  });
});
