import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { folder } from '../support/folder.js';
import { finish } from '../support/launch.js';
import { queryAt, skipPostgres, startPostgres } from '../support/postgres.js';
import { described, logic } from './logic.js';
import { current, release } from './versions.js';

/** All that a store is asked, to compare the answers of two versions. */
async function contents(version, env) {
  const questions = ['history', 'order show job', 'token list', 'status'];
  const [history, order, tokens, { generation, digest, generations }] = await Promise.all(
    questions.map((line) => version.run(line.split(' '), { env })),
  );
  return { history, order, tokens, generation, digest, generations };
}

/** Has the release store two generations, a work order, its tokens and its agent's cache, and then stop. */
async function storedByRelease(flags) {
  const [dataDir, cacheDir] = [folder({}), folder({})];
  const { operator: env, agent, stop } = await release.serve(dataDir, flags);
  const cached = { ...agent, ROOTSWAP_CACHE_DIR: cacheDir };
  const worker = await release.startAgent(cached);
  await release.push(logic(1), [], { env });
  await release.push(logic(2), [], { env });
  await release.run('order dispatch app count 2 --id job --wait'.split(' '), { env });
  const before = await contents(release, env);
  expect(before).toMatchObject({ generation: 2, history: { length: 2 }, order: { state: 'done' } });
  worker.signal('SIGTERM');
  await worker.exited;
  await stop();
  return { dataDir, operator: env, agent, cached, before };
}

/** The release's tokens must still open it, and its artifacts must run, the older generation's too. */
async function expectWhole({ operator, agent, before }, dataDir, flags = []) {
  const served = await current.serve(dataDir, flags);
  const { ROOTSWAP_URL } = served.operator;
  const env = { ...operator, ROOTSWAP_URL };
  const [{ tokens, ...after }, worker] = await Promise.all([
    contents(current, env),
    current.startAgent({ ...agent, ROOTSWAP_URL }, 'release'),
  ]);
  const { tokens: earlierTokens, ...earlier } = before;
  expect(after).toMatchObject(earlier);
  expect(tokens).toEqual(expect.arrayContaining(earlierTokens));
  expect(JSON.parse(await worker.printed(/^serves (.*)/m))).toEqual(described(2));
  expect(await current.run(['rollback', '1'], { env })).toMatchObject({
    generation: 3,
    targets: ['release'],
  });
  expect(await current.run(['call', 'app', 'describe'], { env })).toEqual(described(1));
  await served.stop();
}

const refusal = /has format 2, and this rootswap knows formats up to 1\. Upgrade rootswap\./;

async function expectRefusal(args) {
  const { code, text } = await finish([path.join(release.root, 'dist/src/cli/main.js'), ...args], {
    cwd: folder({}),
  });
  expect({ code, text }).toEqual({ code: 1, text: expect.stringMatching(refusal) });
}

/** An address at which no orchestrator answers. */
async function deadEnd() {
  const server = net.createServer((socket) => socket.destroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `ws://127.0.0.1:${server.address().port}`;
}

test("the release's SQLite store, export and agent cache open whole", async () => {
  const stored = await storedByRelease([]);
  const [backup, restored] = [path.join(folder({}), 'backup'), folder({})];
  await release.run(['store', 'export', backup, '--data-dir', stored.dataDir]);
  await current.run(['store', 'import', backup, '--data-dir', restored]);
  await Promise.all([expectWhole(stored, stored.dataDir), expectWhole(stored, restored)]);

  const worker = await current.startAgent({ ...stored.cached, ROOTSWAP_URL: await deadEnd() });
  expect(JSON.parse(await worker.printed(/^serves (.*)/m))).toEqual(described(2));
});

test.skipIf(skipPostgres)("the release's PostgreSQL store opens whole", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const flags = ['--store', await postgres.createDatabase()];
  await expectWhole(await storedByRelease(flags), folder({}), flags);
});

test('the release refuses a newer store and its export, and imports a backup made before the upgrade', async () => {
  const stored = await storedByRelease([]);
  const { dataDir } = stored;
  const [before, after] = ['before', 'after'].map((name) => path.join(folder({}), name));
  await current.run(['store', 'export', before, '--data-dir', dataDir]);
  await (await current.serve(dataDir)).stop();
  await current.run(['store', 'export', after, '--data-dir', dataDir]);

  const file = () => fs.readFileSync(path.join(dataDir, 'store.db'));
  const [upgraded, restored] = [file(), folder({})];
  await expectRefusal(['serve', '--port', '0', '--data-dir', dataDir]);
  await expectRefusal(['store', 'import', after, '--data-dir', restored]);
  expect(file().equals(upgraded)).toBe(true);

  await release.run(['store', 'import', before, '--data-dir', restored]);
  const { operator: env } = await release.serve(restored);
  expect(await release.run(['order', 'show', 'job'], { env })).toEqual(stored.before.order);
});

test.skipIf(skipPostgres)(
  "the release's leader and standby give way to an upgrade of their PostgreSQL store, and never lead again",
  async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.close());
    const store = await postgres.createDatabase();
    const flags = ['--store', store];
    const stored = await storedByRelease(flags);
    const serve = ['serve', '--port', '0', '--data-dir', folder({}), ...flags];
    const old = [await release.start([...serve, '--json']), await release.start([...serve, '--json'])];

    const upgraded = await current.start([...serve, '--json']);
    await upgraded.printed(/leading/, { timeout: 60_000 });
    upgraded.signal('SIGTERM');
    await upgraded.exited;
    const lease = () => queryAt(store, 'select format, epoch, holder from rootswap.store');
    const free = await lease();
    for (const { printed } of old) await printed(refusal);
    await expectRefusal(serve);
    expect(await lease()).toEqual(free);
    await expectWhole(stored, folder({}), flags);
  },
);
