// Canaries of unchanged apps under `rootswap supervise`, with the real judge.
import http from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { failureOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { alive, appProject } from './support.js';

const connections = 4;

/** Each takes the statements that its handler runs first, and has them on line 3. */
const frameworks = {
  Express: (version, first) => `const app = require('express')();
    app.get('/', async (request, response) => {
      ${first}
      response.send('${version} ' + process.pid);
    });
    app.listen(process.env.PORT, '127.0.0.1');`,
  Fastify: (version, first) => `const app = require('fastify')();
    app.get('/', async (request) => {
      ${first}
      return '${version} ' + process.pid;
    });
    app.listen({ port: process.env.PORT, host: '127.0.0.1' });`,
};

/** The app's good version under load from a few kept-alive connections. `tryOut` pushes another as a canary. */
async function underLoad(source, { flags = [], headers = () => ({}) } = {}) {
  const { registry, url, token } = await fleet();
  const app = await appProject({ 'app.js': source('old', '') });
  const push = (code, options) =>
    registry.push(folder({ 'package.json': '{}', 'app.js': code }), { app: 'app.js', ...options });
  await push(source('old', ''), { minTargets: 0 });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop', NODE_ENV: 'production' };
  await app.start(['supervise', 'app.js', ...flags], env).printed(/generation 1/i, { timeout: 90_000 });
  await expect.poll(app.get).toMatch(/^old/);

  const agent = new http.Agent({ keepAlive: true, maxSockets: connections });
  const answers = [];
  const ask = (sent) =>
    new Promise((resolve, reject) => {
      const read = async (response) => [response.statusCode, (await response.toArray()).join('')];
      http.get(app.url, { agent, headers: sent }, (response) => resolve(read(response))).on('error', reject);
    }).then(
      ([status, text]) => ({
        sent,
        failed: status !== 200,
        version: text.split(' ')[0],
        pid: +text.split(' ')[1],
      }),
      () => ({ sent, failed: true }),
    );
  let running = true;
  const clients = Array.from({ length: connections }, async () => {
    while (running) {
      const after = answers.length;
      answers.push({ ...(await ask(headers(after))), after });
    }
  });
  const stop = async () => {
    running = false;
    await Promise.all(clients);
    agent.destroy();
  };
  onTestFinished(stop);
  const more = (count) => {
    const wanted = answers.length + count;
    return expect.poll(() => answers.length).toBeGreaterThan(wanted);
  };
  await more(200);
  return {
    ...{ registry, answers, more, ask },
    tryOut: (first, canary = true) => push(source('new', first), { canary }),
    /** Stops the load once `version` has had it alone for a while, and counts the failed calls. */
    async settlesOn(version) {
      await more(100);
      // The other version finishes the calls that it has, however many faster ones overtake them.
      const others = answers.filter((answer) => !answer.failed && answer.version !== version);
      for (const pid of new Set(others.map(({ pid }) => pid)))
        await expect.poll(() => alive(pid)).toBe(false);
      const from = answers.length;
      await more(100);
      await stop();
      // A call that a blocked process holds fails only when that process is ended.
      const last = answers.filter(({ after, failed }) => after > from && !failed);
      expect(new Set(last.map((answer) => answer.version))).toEqual(new Set([version]));
      return answers.filter(({ failed }) => failed).length;
    },
  };
}

/** A limit that a busy test machine does not reach, for tests that are not about time. */
const patient = { slowMs: 5000, maxStallMs: 10_000 };

describe.each(Object.entries(frameworks))('%s', (_, source) => {
  test('code that always throws costs at most 20 calls, and is named by file and line', async () => {
    const app = await underLoad(source);
    const error = await failureOf(app.tryOut("throw new Error('no price');"));
    expect(error).toMatchObject({ code: 'canary-failed', location: { file: 'app.js', line: 3 } });
    expect(error.message).toContain('no price');
    const failed = await app.settlesOn('old');
    expect(failed).toBeGreaterThan(0);
    expect(failed).toBeLessThanOrEqual(20 + connections);
  });

  test('good code is committed with no failed call', async () => {
    const app = await underLoad(source);
    const result = await app.tryOut('', { stepMs: 300, ...patient });
    expect(result.generation).toBe(2);
    expect(await app.settlesOn('new')).toBe(0);
    const firstNew = app.answers.findIndex(({ version }) => version === 'new');
    const lastOld = app.answers.findLastIndex(({ version }) => version === 'old');
    expect(lastOld - firstNew).toBeGreaterThan(100);
  });
});

test('code that fails one call in ten is thrown out, and its process ends', async () => {
  const app = await underLoad(frameworks.Express);
  const first = "if ((globalThis.calls = (globalThis.calls ?? 0) + 1) % 10 === 0) throw new Error('tenth');";
  const error = await failureOf(app.tryOut(first, patient));
  expect(error).toMatchObject({ code: 'canary-failed', message: expect.stringContaining('tenth') });
  expect(await app.settlesOn('old')).toBeGreaterThan(0);
  const { pid } = app.answers.find(({ version }) => version === 'new');
  await expect.poll(() => alive(pid)).toBe(false);
});

test('code that is 50 ms slower is thrown out, with no failed call', async () => {
  const app = await underLoad(frameworks.Fastify);
  const error = await failureOf(app.tryOut('await new Promise((go) => setTimeout(go, 50));'));
  expect(error).toMatchObject({ code: 'canary-failed', message: expect.stringMatching(/slow/) });
  expect(await app.settlesOn('old')).toBe(0);
});

test.each([
  ['kills its process', 'process.exit(3);', /exited with code 3/],
  ['blocks its event loop', 'for (;;);', /event loop/],
])('code that %s is thrown out, and loses only the calls that it had', async (_, first, said) => {
  const app = await underLoad(frameworks.Express);
  const error = await failureOf(app.tryOut(first, { slowMs: 60_000 }));
  expect(error).toMatchObject({ code: 'canary-failed', message: expect.stringMatching(said) });
  const failed = await app.settlesOn('old');
  expect(failed).toBeLessThanOrEqual(connections);
  expect(app.registry.status().targets).toMatchObject([{ generation: 1 }]);
});

test('--canary-key keeps each user on one side, the secret reaches the candidate, and an abort fails no call', async () => {
  const app = await underLoad(frameworks.Express, {
    flags: ['--canary-key', 'cookie:user'],
    headers: (index) => ({ cookie: `user=${index % 60}` }),
  });
  const refused = failureOf(app.tryOut('', { steps: [50], manual: true, ...patient }));
  await expect.poll(() => app.answers.some(({ version }) => version === 'new')).toBe(true);
  const from = app.answers.length + 2 * connections;
  await app.more(600);
  const during = app.answers.slice(from);
  const users = new Set(during.map(({ sent }) => sent.cookie));
  expect(new Set(during.map(({ sent, version }) => `${sent.cookie} ${version}`)).size).toBe(users.size);
  const { sent } = during.find(({ version }) => version === 'old');
  const secret = await app.registry.canary.secret();
  expect(await app.ask({ ...sent, 'rootswap-canary': secret })).toMatchObject({ version: 'new' });
  await app.registry.canary.abort();
  expect(await refused).toMatchObject({ code: 'canary-aborted' });
  expect(await app.settlesOn('old')).toBe(0);
});

test('a bad --canary-key is refused before the app starts', async () => {
  const app = await appProject({ 'app.js': "console.log('started');" });
  const { code, text } = await app.rootswap(['supervise', 'app.js', '--canary-key', 'ip']);
  expect(code).toBe(2);
  expect(text).toContain('--canary-key must be address, cookie:NAME or header:NAME');
  expect(text).not.toContain('started');
});
