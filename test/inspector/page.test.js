import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Log } from '../../src/feed/log.ts';
import { formatRecording } from '../../src/feed/recording.ts';
import { createFleet, scriptedBundle, scriptedEngine } from '../../src/testing/index.ts';
import { jobs } from '../orders/support.js';
import { bundleOf, failureOf, versioned, versionOn } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';
import { poll, skipChromium, visit } from './browser.js';
import { choose, fleet, fleetBehind, openFile, reverseProxy, signIn, watched, workshop } from './support.js';

/** Pairs of labels in the drawings that overlap. */
const overlaps = (page) =>
  page.locator('main svg text').evaluateAll((texts) => {
    const boxes = texts.map((text) => [text.textContent, text.getBoundingClientRect()]);
    const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]) > 3;
    const meet = (a, b) => shared(a, b, 'left', 'right') && shared(a, b, 'top', 'bottom');
    return boxes.flatMap(([name, a], index) =>
      boxes.slice(0, index).flatMap(([other, b]) => (meet(a, b) ? [`${name} / ${other}`] : [])),
    );
  });

/** Labels are measured for a font that may still be loading. */
const noOverlaps = (page) => poll(() => overlaps(page)).toEqual([]);

const neighbours = { 'user.js': "import 'node:os';\nexport * from './app.js';", 'other.js': 'export {};' };

describe.skipIf(skipChromium)('the page, in Chromium', () => {
  test('follows a good push through the statecharts', async () => {
    const { registry, page, region, view, texts, lit, fired } = await watched();
    await lit('registry').toEqual(['ready']);
    await texts('.push-list .row').toEqual([expect.stringMatching(/^1 committed app\.js/)]);
    expect(page.url()).not.toContain('ticket');

    const candidate = await registry.prepare(await versioned(2));
    await lit('registry').toEqual(['preparing']);
    await lit('candidate').toEqual(['prepared']);
    await noOverlaps(page);
    await region('Fleet').getByText('b', { exact: true }).click();
    await lit('target').toEqual([
      'code',
      'code.preparing',
      'code.preparing.pushed',
      'code.preparing.pushed.prepared',
      'link',
      'link.connected',
    ]);
    await noOverlaps(page);
    await view('Overview');
    await registry.commit(candidate);
    await lit('candidate').toEqual(['confirmed']);
    await fired('candidate').toContain('candidate.swapping>candidate.confirmed');
    await texts('.fleet a.row').toEqual(['a ready 2 0 –', 'b ready 2 0 –']);
  });

  test("shows a good push's sequence, phases and diff", async () => {
    const { registry, page, view, text, texts, drawn } = await watched();
    await view('Pushes');
    for (const version of [1, 2]) await registry.push(await versioned(version, neighbours));
    await text('Push, generation 3').toContain('committed');
    await drawn('.message text:not(.time)').toEqual(
      'reserve reserved prepare prepared prepare prepared commit committed swap swap swapped swapped'.split(
        ' ',
      ),
    );
    await drawn('.commit text').toEqual(['commit point']);
    await text('Phases').toMatch(/begin .* stage .* prepare .* commit .* swap /);
    await noOverlaps(page);

    await page.getByText('See the changes').click();
    await drawn('.module title').toEqual([
      'app.js: changed',
      'user.js: re-instantiated',
      'other.js: unchanged',
      'node:os: original',
    ]);
    await texts('.line.minus code').toEqual(['export const version = () => 1;']);
    await texts('.line.plus code').toEqual(['export const version = () => 2;']);
  });

  test('says why a push was refused, and keeps markup as text', async () => {
    const { registry, join, a, page, region, view, text, texts, drawn, lit } = await watched();
    const markup = '<img src=x onerror=alert(1)>';
    const name = `${markup}.js`;
    await failureOf(registry.push(await versioned(2, { [name]: `\nthrow new Error('${markup}');` })));
    await lit('candidate').toEqual(['discarded']);
    await text('Summary').toContain('The last push was refused');
    await text('Last failure').toContain(`${markup} Target a Source ${name}:2:7`);
    await texts('.fault').toEqual([`> 2 | throw new Error('${markup}');`]);
    const images = () => page.locator('img:not(.brand img)').count();
    expect(await images()).toBe(0);
    await page.getByText('Open push').click();
    await drawn('.message.bad text:not(.time)').toEqual(['refused', 'discard']);
    expect(await page.locator('.commit').count()).toBe(0);

    await join(markup);
    a.pin({ label: markup });
    await registry.push(await versioned(3, { [name]: `export default '${markup}';` }));
    await view('Pushes');
    await drawn('.lane title').toContain(markup);
    expect(await images()).toBe(0);
    await view('Generations');
    await drawn('.module title').toContain(`${name}: added`);
    expect(await images()).toBe(0);
    await region('Generations').getByText('draining').click();
    await text('Pins').toContain(`${markup} a 1`);
    expect(await images()).toBe(0);
    await view('Overview');
    await text('Fleet').toContain(`${markup} ready 3`);
    expect(await images()).toBe(0);
    await view('Events');
    await text('Event log').toContain(`target ${markup}`);
    expect(await images()).toBe(0);
  });

  test("shows the end of a long name, and a refusal despite a broken target's warnings", async () => {
    const { orchestrator, registry, join } = await fleet();
    const name = 'checkout-service-7d9f8b6c5d-x2k4q-4711';
    await join('a', { originals: { 'test:host': {} } });
    await registry.push(await bundleOf({ 'main.js': "import 'test:host';" }));
    const { page, text } = await visit(orchestrator.inspectorUrl);
    await text('Summary').toContain('All is well');
    await failureOf(registry.push(await bundleOf({ 'main.js': "throw new Error('out of ink');" })));
    await join(name);
    await text('Fleet').toContain(`${name} broken: failed`);
    await text('Last failure').toContain('out of ink');
    const cell = await page.locator('.fleet').getByTitle(name).boundingBox();
    const whole = await page.locator('.fleet').getByText(name).boundingBox();
    expect(whole.width).toBeGreaterThan(cell.width);
    expect(whole.x + whole.width).toBeCloseTo(cell.x + cell.width, 0);
  });

  test('shows broken and the way back, and travels through it in time', async () => {
    const { registry, link, page, button, view, text, texts, lit, fired } = await watched();
    link.cutAt.add('swap');
    await registry.push(await versioned(2));
    await lit('registry').toEqual(['broken']);
    await text('Summary').toContain('The registry is broken No receipt from b.');
    await texts('.fleet a.row').toEqual(['b broken: in doubt behind 1 0 –', 'a ready 2 0 –']);
    await view('Generations');
    await text('Generations').toContain('quarantined');
    await view('Overview');
    link.down = false;
    await text('Summary').toContain('All is well Generation 2');

    await page.keyboard.press('p');
    await registry.push(await versioned(3));
    await page.getByLabel('Filter by actor').selectOption('registry');
    await view('Events');
    await page.getByRole('button', { name: 'mark-broken' }).click();
    await page.keyboard.press('1');
    await lit('registry').toEqual(['broken']);
    await text('Fleet').toContain('b broken: in doubt');
    expect(await button('Roll back…').count()).toBe(0);
    await page.keyboard.press(',');
    await lit('registry').toEqual(['preparing']);
    await fired('registry').toEqual(['registry.ready>registry.preparing']);
    await texts('.fleet a.row').toEqual(['a ready 1 0 –', 'b ready 1 0 –']);
    await button('Step forward (.)').click();
    await lit('registry').toEqual(['broken']);
    await page.getByRole('slider').press('End');
    await text('Summary').toContain('All is well Generation 2');
    await page.getByRole('slider').press('Home');
    await text('Summary').toContain('All is well Generation 1');
    await button('Go live').click();
    await text('Summary').toContain('All is well Generation 3');
  });

  test('lets an operator roll back and stop a pin, after a confirmation', async () => {
    const { registry, a, page, region, button, confirm, text, texts, told } = await watched();
    const pin = a.pin({ label: 'match 17' });
    await registry.push(await versioned(2));
    await region('Summary').getByText('1 pin').click();
    await text('Pins').toMatch(/match 17 a 1 [\d.]+ m?s/);
    await button('Ask to stop…').click();
    await confirm('Ask to stop');
    await expect.poll(() => pin.signal.aborted).toBe(true);

    await page.keyboard.press('1');
    await button('Roll back…').click();
    // Cancel has the focus.
    await page.keyboard.press('Enter');
    await texts('dialog').toEqual([]);
    expect(registry.status().generation).toBe(2);
    await button('Roll back…').click();
    await confirm('Roll back');
    await told().toContain('good: Generation 3 of shop restored generation 1 on 2 targets.');
    expect(await versionOn(a)).toBe(1);
    expect((await registry.history())[0]).toMatchObject({ kind: 'rollback', by: 'inspector' });
    await page.reload();
    await text('Summary').toContain('Generation 3 runs on 2 targets');
  });

  test('forces a rollback past a target that refuses, and counts a restarted app as up to date', async () => {
    const { orchestrator, registry, join } = await fleet();
    let host;
    let refuses = false;
    const [a, b] = [scriptedEngine(), scriptedEngine()];
    const prepare = (request) =>
      refuses ? Promise.reject(new Error('No such package.')) : b.prepare(request);
    await join('a', { engine: { ...a, open: (given) => void (host = given) } });
    await join('b', { engine: { ...b, prepare } });
    for (const version of [1, 2]) await registry.push(scriptedBundle({ version }));
    const { page, button, confirm, text, texts } = await visit(orchestrator.inspectorUrl);
    host.setTrouble({ code: 'engine-failed', phase: 'swap', message: 'Restarted once.' });
    await text('Summary').toMatch(/1 target needs attention.*Up to date 2 \/ 2/);

    refuses = true;
    await button('Roll back…').click();
    await page.getByLabel('Force').check();
    await confirm('Roll back');
    await texts('.notice').toEqual([
      'Generation 3 of shop restored generation 1 on 1 target. Left behind: b. Its push has 1 warning.',
    ]);
    await text('Summary').toContain('Up to date 1 / 2');
  });

  test('needs a token, offers a viewer no rollback, and signs out when the token is revoked', async () => {
    const { orchestrator, registry, token: agentToken } = await fleet();
    const token = await orchestrator.createToken({ role: 'viewer', name: 'guest' });
    for (const version of [1, 2]) await registry.push(await versioned(version), { minTargets: 0 });
    const { page, button, text, texts } = await visit(orchestrator.inspectorUrl.split('#')[0]);
    const enter = async (given) => {
      await page.getByLabel('Token').fill(given);
      await button('Sign in').click();
    };
    await enter('rs1.short');
    await texts('[role=alert]').toEqual([expect.stringContaining('not a whole rootswap token')]);
    await enter(agentToken);
    await texts('[role=alert]').toEqual([expect.stringContaining('can only connect a target')]);
    await enter(token);
    await text('Summary').toContain('Generation 2 is active');
    expect(await button('Roll back…').count()).toBe(0);

    await orchestrator.revokeToken('guest');
    await texts('[role=alert]').toEqual(['The token was revoked.']);
    await texts('.push-list').toEqual([]);
  });

  test('shows the truth after a restart, and a registry that came since', async () => {
    const proxy = await reverseProxy();
    const first = await fleetBehind(proxy);
    const token = await first.orchestrator.createToken({ role: 'viewer' });
    for (const version of [1, 2]) await first.registry.push(await versioned(version), { minTargets: 0 });
    const { page, text, texts } = await signIn(proxy.page, token);
    await text('Summary').toContain('Generation 2 is active');

    proxy.down = true;
    await first.orchestrator.close();
    await texts('.banner').toEqual([expect.stringContaining('may be out of date')]);
    const { dataDir } = first;
    const unseen = await fleet({ dataDir });
    await unseen.registry.push(await versioned(3), { minTargets: 0 });
    await unseen.orchestrator.close();
    const { orchestrator } = await fleetBehind(proxy, { dataDir });
    await text('Summary').toMatch(/Generation 3 is active.* Epoch 3/);
    await texts('.push-list b').toEqual(['3', '2', '1']);

    await orchestrator.registry('tax').push(await bundleOf({ 'vat.js': '' }), { minTargets: 0 });
    await page.getByLabel('Registry', { exact: true }).selectOption('tax');
    await texts('.push-list .row').toEqual([expect.stringContaining('1 committed vat.js')]);
  });

  test('saves a recording that rootswap inspect opens with no orchestrator', async () => {
    const { orchestrator, registry, page, button, text } = await watched();
    await registry.push(await versioned(2));
    await text('Recent pushes').toContain('2 committed');
    const [download] = await Promise.all([page.waitForEvent('download'), button('Save recording').click()]);
    const file = path.join(folder(), download.suggestedFilename());
    await download.saveAs(file);
    await orchestrator.close();
    expect(fs.readFileSync(file, 'utf8')).not.toContain('rs1.');

    const replay = await visit(await launch([cli, 'inspect', file]).printed(/http:\S+/));
    await replay.text('Summary').toContain('Generation 2 runs on 2 targets');
    expect(await replay.button('Roll back…').count()).toBe(0);
    await replay.view('Generations');
    await replay.texts('.line.plus code').toEqual(['export const version = () => 2;']);
    await replay.button('To start').click();
    await replay.texts('.cards b').toEqual(['1']);
  });

  test('stays usable with 1,000 targets', async () => {
    const { registry, join } = await fleet();
    await join('a');
    await registry.push(await versioned(1));
    const status = registry.status();
    const targets = Array.from({ length: 1000 }, (_, n) => ({
      ...status.targets[0],
      name: `web-${n}`,
      link: n === 777 ? 'lost' : 'connected',
    }));
    const log = new Log();
    log.add([
      { type: 'rootswap.sync', at: Date.now(), status: { ...status, targets }, orders: [], dropped: 0 },
    ]);
    const { page, text, texts } = await openFile(
      formatRecording({ title: 'large', log, modules: [], sources: {} }),
    );
    await text('Fleet').toMatch(/^Fleet 1,000 .* web-777 lost 1 0 – web-0 ready/);
    expect(await page.locator('.fleet a.row').count()).toBeLessThan(50);
    await page.locator('.fleet .scroll').evaluate((list) => list.scrollTo(0, list.scrollHeight));
    await text('Fleet').toContain('web-999 ready');
    await page.keyboard.press('/');
    await page.keyboard.type('web-123');
    await texts('.fleet a.row').toEqual(['web-123 ready 1 0 –']);
  });

  test("opens the simulator's recording, and says what is wrong with another file", async () => {
    const simulated = await createFleet({ seed: 7, record: true });
    onTestFinished(() => simulated.close());
    await simulated.join('a');
    await simulated.push(await versioned(1));
    const { page, button, view, texts, drawn, lit } = await openFile(simulated.recording());
    await texts('h1').toEqual(['seed 7']);
    await lit('candidate').toEqual(['confirmed']);
    await view('Pushes');
    await drawn('.lane title').toEqual(['store', 'orchestrator', 'a']);
    await button('Close the recording').click();
    await choose(page, '{}');
    await texts('.notice').toEqual(['a.json is not a rootswap recording.']);
  });

  test("works under a path of the embedder's own server", async () => {
    const server = createServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const { orchestrator } = await fleet({ server, port: undefined, path: '/ops/code' });
    const { page, drawn, lit } = await visit(orchestrator.inspectorUrl);
    await lit('registry').toEqual(['empty']);
    await drawn('.label text').toContain('[not hasDoubts]');
    expect(new URL(page.url()).pathname).toBe('/ops/code/');
  });

  test('shows an order with its progress and its holds, and rebinds it', async () => {
    const shop = await workshop();
    await shop.begin('count', [4]);
    shop.world.allow(1);
    const { page, view, button, confirm, text, lit } = await visit(shop.orchestrator.inspectorUrl);
    await view('Orders');
    await text('Order job').toMatch(/running .* 1 \/ 4/);
    await lit('order').toContain('leased.reported.running');
    await noOverlaps(page);
    await shop.hold();
    await text('Order job').toMatch(/held by operator .* 2 \/ 4/);
    await shop.registry.push(await jobs(2));
    await button('Rebind…').click();
    await confirm('Rebind');
    await text('Order job').toMatch(/running .* Generation 2 Lease 2/);
    shop.world.allow();
    await text('Orders').toContain('0 open job done');
    await lit('order').toEqual(['done']);
  });

  test.skipIf(process.platform === 'win32')('warns that a held process will start again', async () => {
    const { orchestrator, registry, join } = await fleet();
    await join('a');
    await registry.push(await bundleOf({ 'jobs.js': 'export const wait = () => new Promise(() => {});' }));
    await registry.dispatch({ id: 'job', module: 'jobs', export: 'wait', isolation: 'process' });
    const { view, button, confirm, texts } = await visit(orchestrator.inspectorUrl);
    await view('Orders');
    await button('Hold…').click();
    await texts('dialog p').toEqual([expect.stringContaining('stop where they are')]);
    await confirm('Hold');
    await button('Rebind…').click();
    await texts('dialog p').toEqual([expect.stringContaining('All its work is repeated')]);
  });
});
