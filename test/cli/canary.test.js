import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connectClient } from '../../src/client/index.ts';
import { failureOf, fleet, versioned } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, launch, project } from '../support/launch.js';
import { failing, onTrial, patient, serving } from '../support/traffic.js';
import { freePort } from './support.js';

const good = 'export const version = () => 2;';
const manual = ['--canary', '10,50', '--canary-manual', ...patient.flags];

/** A target under load on generation 1, and a CLI whose folder `logic` holds `source`. */
async function deploying(source = good) {
  const parts = await serving();
  const cwd = folder({ 'logic/app.js': source });
  const as = async (role) => {
    const token = await parts.orchestrator.createToken({ role, name: role });
    const env = { ROOTSWAP_URL: parts.url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
    return {
      token,
      rootswap: (...args) => finish([cli, ...args], { cwd, env }),
      start: (...args) => launch([cli, ...args], { cwd, env }),
    };
  };
  return { ...parts, ...(await as('operator')), as };
}

async function scrape(url) {
  const text = await (await fetch(`${url.replace('ws', 'http')}/metrics`)).text();
  return Object.fromEntries([...text.matchAll(/^rootswap_(.*) (\S+)$/gm)].map(([, name, n]) => [name, +n]));
}

test('good code shows both sides at each step, and is committed', async () => {
  const { rootswap, registry } = await deploying();
  const { code, text } = await rootswap(
    'push',
    '--canary',
    'logic',
    '--canary-step-ms',
    '1',
    ...patient.flags,
  );
  expect(text).toMatch(/step 1 of 3, 5%.*: candidate \d+ calls?.*; active \d+[^]*step 3 of 3, 50%/);
  expect(text).toMatch(/trial of generation 2 passed at 50%[^]*generation 2 is live on 1 target/);
  expect([code, registry.status().generation]).toEqual([0, 2]);
  expect((await rootswap('history')).text).toMatch(
    /push, canary +committed .* passed at 50%: 0 of \d+ calls/,
  );
});

test('bad code exits with 1 and names its line, as do history and status afterwards', async () => {
  const { rootswap, registry } = await deploying(failing('no \\x1b[31m stock'));
  const { code, text } = await rootswap('push', 'logic', '--canary', ...patient.flags);
  expect(text).toMatch(
    /failed on errors at 5%[^]*active +1 +\d+ +0[^]*candidate +2[^]*app\.js:3 +.*no .* stock/,
  );
  expect(text).not.toContain('\x1b');
  expect([code, registry.status().generation]).toEqual([1, 1]);
  expect((await rootswap('history')).text).toMatch(/refused .*failed on errors at 5%.*app\.js:3/);
  expect((await rootswap('canary', 'status')).text).toMatch(/^No canary is running[^]*failed on errors/);

  const again = await rootswap('push', 'logic', '--canary', '--json', ...patient.flags);
  expect(again.json()).toMatchObject({
    error: { code: 'canary-failed' },
    canary: { cause: 'errors', errors: [{ location: { file: 'app.js', line: 3 } }] },
  });
});

test('a trial outlives its terminal, and is watched, steered and promoted from another', async () => {
  const { rootswap, start, registry } = await deploying();
  const pushing = start('push', 'logic', ...manual);
  await pushing.printed(/step 1 of 2, 10%/, patient.wait);
  pushing.signal('SIGINT');
  expect(await pushing.exited).toBe(3);
  await pushing.printed(/rootswap canary status --watch/);

  expect((await rootswap('canary', 'status')).text).toMatch(/2 is on trial: step 1 of 2, 10% on web, manual/);
  expect((await rootswap('status')).text).toMatch(/2 is on trial[^]*active +1 [^]*candidate +2 /);
  const watching = start('canary', 'status', '--watch');
  await watching.printed(/10%/);
  expect((await rootswap('canary', 'set', '30%')).text).toContain('now gets 30%');
  await watching.printed(/30%/);
  expect((await rootswap('canary', 'status', '--json')).json()).toMatchObject({ share: 30, generation: 2 });
  expect((await rootswap('canary', 'promote')).text).toMatch(/was promoted[^]*generation 2 is live/);
  expect([await watching.exited, registry.status().generation]).toEqual([0, 2]);
});

test('a share that is set before there is traffic is said to come later', async () => {
  const { orchestrator, registry, join, url } = await fleet();
  await join('web');
  await registry.push(await versioned(1));
  registry.push(await versioned(2), { canary: true }).catch(() => {});
  await onTrial(registry, 0);
  const token = await orchestrator.createToken({ role: 'operator' });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  expect((await finish([cli, 'canary', 'set', '30'], { env })).text).toContain('will get 30%');
});

test('a viewer can only watch, and an abort refuses the push', async () => {
  const { rootswap, start, registry, as } = await deploying();
  const viewer = await as('viewer');
  const pushing = start('push', 'logic', ...manual);
  await onTrial(registry, 10);
  const { value: secret } = (await rootswap('canary', 'header', '--json')).json();
  const watching = viewer.start('canary', 'status', '--watch', '--json');
  await watching.printed(/"share":10/);
  for (const args of [['set', '50'], ['promote'], ['abort'], ['header']])
    expect([args, (await viewer.rootswap('canary', ...args)).code]).toEqual([args, 5]);
  expect(registry.status().candidate.canary.share).toBe(10);

  expect((await rootswap('canary', 'abort')).text).toMatch(/Generation 1 goes on serving/);
  expect([await pushing.exited, await watching.exited]).toEqual([1, 1]);
  await pushing.printed(/was aborted[^]*canary-aborted/);
  expect(JSON.parse(watching.out.at(-1)).error.code).toBe('canary-aborted');
  expect(watching.lines.join()).not.toContain(secret);
  expect((await rootswap('canary', 'promote', '--json')).json().error.code).toBe('no-canary');
});

test('the remote client follows and steers a trial', async () => {
  const { url, token, registry } = await deploying();
  const client = await connectClient({ url, token });
  onTestFinished(() => client.close());
  const remote = client.registry('shop');
  expect(await failureOf(remote.canary.abort())).toMatchObject({ code: 'no-canary' });
  const shares = new Set();
  const onProgress = ({ type, data }) => type === 'canary' && shares.add(data.share);
  const pushed = remote.push(await versioned(2), {
    canary: { ...patient.options, manual: true },
    onProgress,
  });
  await onTrial(registry, 5);
  expect(await failureOf(remote.canary.set(NaN))).toMatchObject({ code: 'invalid-option' });
  await remote.canary.set(12.5);
  await expect.poll(() => shares).toContain(12.5);
  await remote.canary.promote();
  expect(await pushed).toMatchObject({ generation: 2, canary: { verdict: 'promoted', share: 12.5 } });
});

test('metrics count each call once, and time both sides of a trial', async () => {
  const { url, registry, agent, load } = await serving();
  const pushed = registry.push(await versioned(2), {
    canary: { ...patient.options, steps: [50], manual: true },
  });
  await onTrial(registry, 50);
  await expect.poll(() => registry.status().candidate.canary.candidate.calls).toBeGreaterThan(20);
  const [one, two] = [1, 2].map((generation) => `registry="shop",generation="${generation}"`);
  expect(await scrape(url)).toMatchObject({ [`canary_share{${two}}`]: 0.5 });
  const answers = await load.stop();
  await expect.poll(() => registry.status().candidate.canary.candidate.calls).toBe(answers[2]);
  await registry.canary.promote();
  await pushed;
  agent.module('app').version();
  await expect
    .poll(() => scrape(url))
    .toMatchObject({
      [`calls_total{${one}}`]: answers[1],
      [`calls_total{${two}}`]: answers[2] + 1,
      [`call_duration_seconds_count{${two}}`]: answers[2],
      [`call_duration_seconds_bucket{${two},le="32.768"}`]: answers[2],
    });
  const after = await scrape(url);
  expect(after[`call_duration_seconds_count{${one}}`]).toBeGreaterThan(0);
  expect(after[`call_duration_seconds_sum{${two}}`]).toBeGreaterThan(0);
  expect(after).not.toHaveProperty([`canary_share{${two}}`]);
});

test('a trial ends with its orchestrator, and the push that waits does not start another', async () => {
  const cwd = folder({ 'logic/app.js': 'export default (request, response) => response.end("one");' });
  const rootswap = (...args) => finish([cli, ...args], { cwd });
  const serve = [cli, 'serve', '--port', String(await freePort())];
  const first = launch(serve, { cwd });
  await first.printed(/Orchestrator +ws:/);
  const target = launch([cli, 'run', 'app', '--port', '0'], { cwd });
  await rootswap('push', 'logic');
  const address = await target.address();
  const get = async (headers) => (await fetch(address, { headers })).text();
  writeFiles(cwd, { 'logic/app.js': 'export default (request, response) => response.end("two");' });
  const pushing = launch([cli, 'push', 'logic', '--canary', '90', '--canary-manual', ...patient.flags], {
    cwd,
  });
  await expect.poll(get, patient.wait).toBe('two');
  await pushing.printed(/90%/);
  const watching = launch([cli, 'canary', 'status', '--watch'], { cwd });
  await watching.printed(/90%/);

  first.signal('SIGKILL');
  await first.exited;
  launch(serve, { cwd });
  for (const { exited, printed } of [pushing, watching]) {
    expect(await exited).toBe(1);
    await printed(/canary-aborted/);
  }
  expect((await rootswap('status', '--json')).json()).toMatchObject({ generation: 1, candidate: null });
  for (let n = 0; n < 10; n++) expect(await get()).toBe('one');
});

test.each([
  ['push logic --canary 50,5', /must rise, but 5 follows 50/],
  ['push logic --canary 5,100', /below 100.*The commit is the step to 100/],
  ['push logic --canary 5,lots', /percentages with commas/],
  ['push logic --canary 0', /only with manual/],
  ['push logic --canary --canary-step-ms 20m', /could never pass/],
  ['push logic --canary --barrier', /barrier/],
  ['push logic --canary-manual', /--canary-manual needs --canary/],
  ['canary set 100', /promote it/],
  ['canary set half', /must be a percentage/],
])('`%s` exits with 2 before it looks for an orchestrator', async (line, said) => {
  const { code, text } = await finish([cli, ...line.split(' ')], { cwd: folder({ 'logic/app.js': good }) });
  expect([code, text]).toEqual([2, expect.stringMatching(said)]);
});

test('the example in the guide prints what it says', async () => {
  const page = fs.readFileSync(path.join(project, 'docs/canary.md'), 'utf8');
  const files = Object.fromEntries(
    [...page.matchAll(/```js\n\/\/ (\S+)\n([^]*?)```/g)].map((match) => match.slice(1)),
  );
  const cwd = folder({ ...files, 'package.json': '{ "type": "module" }' });
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'), 'junction');
  const [, promised] = /console\.log.*\/\/ (.*)/.exec(files['main.js']);
  const { code, text } = await finish(['main.js'], { cwd });
  expect([code, text.split('\n').at(-1)]).toEqual([0, promised]);
});
